models <- list(
  additive = lm(Hwt ~ Sex + Bwt, cats),
  crossed = lm(breaks ~ wool * tension, warpbreaks),
  weighted = lm(mpg ~ wt + I(hp^2), mtcars, weights = qsec),
  zero_weights = lm(mpg ~ wt, mtcars, weights = carb - 1),
  subset = lm(mpg ~ wt * factor(cyl), mtcars, subset = hp > 70),
  aliased = lm(mpg ~ wt + I(2 * wt) + hp, mtcars),
  no_intercept = lm(mpg ~ 0 + wt, mtcars),
  missing = lm(Ozone ~ Solar.R + Wind * Temp, airquality),
  offset = lm(log(prestige) ~ poly(education, 2) + type + offset(women/100), Prestige),
  few_rows = lm(y ~ x + g, d))
frames <- list(cats, warpbreaks, mtcars, mtcars, mtcars, mtcars, mtcars, airquality, Prestige, d)
for (i in seq_along(models)) {
  m <- models[[i]]
  new <- head(frames[[i]])
  key <- function(what) paste(names(models)[i], what)
  expect(key("coef"), coef(m))
  expect(key("table"), coef(summary(m)))
  expect(key("print"), shown(m))
  expect(key("summary"), shown(summary(m)))
  expect(key("short summary"), shown(summary(m), digits = 3, signif.stars = FALSE))
  expect(key("confint"), confint(m, level = 0.9))
  expect(key("vcov"), vcov(m))
  expect(key("fitted"), head(fitted(m)))
  expect(key("residuals"), head(residuals(m)))
  expect(key("pearson"), head(residuals(m, "pearson")))
  expect(key("effects"), head(unclass(effects(m)), 10))
  expect(key("matrix"), head(model.matrix(m)))
  expect(key("scalars"), c(nobs(m), df.residual(m), deviance(m), sigma(m), logLik(m),
                           logLik(m, REML = TRUE), AIC(m), BIC(m)))
  expect(key("anova"), anova(m))
  expect(key("anova text"), shown(anova(m)))
  expect(key("confidence"), predict(m, new, interval = "confidence"))
  expect(key("prediction"), predict(m, new, interval = "prediction", level = 0.8, weights = 2))
  expect(key("se"), predict(m, new, se.fit = TRUE)$se.fit)
}

nested <- list(lm(mpg ~ 1, mtcars), lm(mpg ~ wt, mtcars),
               lm(mpg ~ wt + hp + qsec + drat + disp + factor(cyl) + factor(gear) + vs + am, mtcars))
for (test in c("F", "Chisq", "Cp")) {
  expect(paste("nested", test), do.call(anova, c(nested, test = test)))
  expect(paste("nested text", test), shown(do.call(anova, c(nested, test = test))))
}
expect("saturated", shown(summary(lm(y ~ x, d[1:2, ]))))
expect("saturated anova", shown(anova(lm(y ~ x + z + w, d[1:3, ]))))
expect("empty", shown(summary(lm(y ~ 0, d))))
expect("empty print", shown(lm(y ~ 0, d)))
expect("empty anova", shown(anova(lm(y ~ 0, d))))

several <- lm(cbind(mpg, qsec) ~ wt + factor(cyl), mtcars)
expect("mlm coef", coef(several))
expect("mlm print", shown(several))
expect("mlm summary", shown(summary(several)))
expect("mlm residuals", head(residuals(several)))
expect("mlm predict", predict(several, head(mtcars)))
expect("mlm vcov", vcov(several))
expect("mlm confint", confint(several))
