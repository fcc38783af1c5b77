suppressMessages({ library(sandwich); library(lmtest); library(car) })
models <- list(
  weighted = lm(mpg ~ wt * factor(am) + hp, mtcars, weights = qsec),
  missing = lm(Ozone ~ Wind + Temp, airquality, na.action = na.exclude),
  aliased = lm(mpg ~ wt + I(2 * wt) + hp, mtcars, subset = hp > 70),
  no_intercept = lm(mpg ~ 0 + wt + offset(qsec), mtcars),
  wide = lm(Temp ~ Wind + factor(Day %% 6), airquality))
frames <- list(mtcars, airquality, mtcars, mtcars, airquality)
ways <- list(c("carb", "gear"), c("Day", "Month"), c("carb", "gear"), c("carb", "gear"), c("Day", "Month"))
for (i in seq_along(models)) {
  key <- function(what) paste(names(models)[i], what)
  m <- models[[i]]
  new <- head(frames[[i]], 3)
  expect(key("terms"), predict(m, new, type = "terms"))
  expect(key("constant"), attr(predict(m, new, type = "terms"), "constant"))
  expect(key("term errors"), predict(m, new, type = "terms", se.fit = TRUE)$se.fit)
  expect(key("term limits"), predict(m, new, type = "terms", interval = "prediction", weights = 2)$upr)
  expect(key("partial"), head(residuals(m, "partial"), 5))
  m <- update(m, na.action = na.omit)
  used <- frames[[i]][rownames(model.frame(m)), ways[[i]]]
  row <- function(v) tail(v, 1)
  for (type in paste0("HC", 0:4)) expect(key(type), row(vcovHC(m, type)))
  expect(key("one way"), row(vcovCL(m, used[[1]])))
  expect(key("two ways"), row(vcovCL(m, used, type = "HC0")))
  expect(key("lag 3"), row(NeweyWest(m, 3, prewhite = FALSE)))
  expect(key("automatic lag"), row(NeweyWest(m, prewhite = FALSE)))
}
m <- lm(mpg ~ wt + hp, mtcars)
expect("clustered HC2", vcovCL(m, ~carb, type = "HC2"))
expect("clustered HC3", vcovCL(m, ~carb + gear, type = "HC3"))

m <- models$weighted
v <- vcovHC(m)
expect("robust table", unclass(coeftest(m, v)))
expect("robust F", waldtest(m, vcov = v)$F[2])
expect("robust limits", coefci(m, vcov. = v, level = 0.9))
x <- head(model.matrix(m), 3)
expect("robust prediction", sqrt(diag(x %*% v %*% t(x))))
expect("bonferroni", unname(confint(m, c("wt", "hp"), 0.975)))
expect("scheffe", unname(coef(m) + outer(sqrt(diag(vcov(m)) * 5 * qf(0.95, 5, 27)), c(-1, 1))))
hypotheses <- c("wt = 2 hp", "(Intercept) = 30", "-wt + 0.5*factor(am)1 + 1 = 3.25 - hp")
expect("hypothesis", linearHypothesis(m, hypotheses))
expect("hypothesis text", shown(linearHypothesis(m, hypotheses)))
expect("hypothesis robust", linearHypothesis(m, hypotheses, vcov. = v, test = "Chisq"))
expect("hypothesis matrix", shown(linearHypothesis(m, c(0, 1/4, -1, 0, 3), -2, test = "Chisq")))
expression <- "exp(wt/10) / sqrt(-hp) + `wt:factor(am)1`^2"
# car's estimate and error, with t in place of the normal distribution.
by_t <- function(found, level = 0.95) {
  found[3:4] <- found[[1]] + found[[2]] * qt((1 + c(-1, 1) * level) / 2, df.residual(m))
  if (ncol(found) > 4) found[7] <- 2 * pt(-abs(found[[6]]), df.residual(m))
  setNames(found, sub("z", "t", names(found)))
}
expect("delta", by_t(deltaMethod(m, expression, rhs = 1, level = 0.9), 0.9))
expect("delta robust", by_t(deltaMethod(m, expression, vcov. = v)))
expect("delta text", shown(by_t(deltaMethod(m, "wt/hp", rhs = 1))))
expect("ellipse", unname(ellipse::ellipse(m, c("wt", "hp"), 0.9, npoints = 7)))
steps <- list(update(m, . ~ 1), update(m, . ~ wt), m)
expect("lrtest", do.call(lrtest, steps))
expect("lrtest text", shown(do.call(lrtest, steps)))
expect("lrtest alone", shown(lrtest(m)))
expect("wald steps", shown(do.call(waldtest, c(steps, vcov = vcovHC))))
expect("wald reversed", waldtest(m, steps[[2]], vcov = v, test = "Chisq"))

formulas <- list(
  crossed = prestige ~ type * I(women > 20) * education,
  nested = prestige ~ type/education + poly(women, 2) * type,
  no_intercept = prestige ~ 0 + type * I(women > 20) + education)
for (name in names(formulas)) {
  m <- lm(formulas[[name]], Prestige, weights = income)
  expect(paste("type 2", name), Anova(m))
  expect(paste("type 2 robust", name), unname(as.matrix(Anova(m, vcov. = vcovHC(m, "HC1")))))
  old <- options(contrasts = c("contr.sum", "contr.poly"))
  m <- update(m)
  options(old)
  expect(paste("type 3", name), Anova(m, type = 3))
  expect(paste("type 3 robust", name), unname(as.matrix(Anova(m, type = 3, vcov. = vcovHC(m, "HC1")))))
}
expect("type 3 text", shown(Anova(m, type = 3)))
expect("type 2 empty cell", Anova(lm(y ~ g * h, d[1:7, ])))
expect("type 2 aliased", shown(Anova(lm(mpg ~ wt + I(2 * wt) + hp, mtcars))))
expect("log limits", exp(predict(lm(log(y) ~ x, d), d[1:2, ], interval = "prediction")))
