models <- list(
  plain = lm(mpg ~ wt + qsec + drat + factor(cyl), mtcars),
  weighted = lm(mpg ~ wt * hp + drat, mtcars, weights = qsec),
  aliased = lm(mpg ~ wt + qsec + I(2 * wt) + drat, mtcars),
  offset = lm(mpg ~ wt + poly(disp, 2) + offset(gear), mtcars, subset = hp > 65),
  recoded = lm(mpg ~ 0 + factor(vs) + factor(cyl) + wt + drat, mtcars))
scope <- ~ . + hp * wt + factor(am)
for (name in names(models)) {
  m <- models[[name]]
  key <- function(what) paste(name, what)
  expect(key("extract_aic"), c(extractAIC(m), extractAIC(m, 5, 3)))
  expect(key("drop1"), drop1(m, . ~ ., test = "F"))
  expect(key("drop1 text"), shown(drop1(m, test = "Chisq", scale = 5)))
  expect(key("add1"), add1(m, scope, test = "Chisq", k = 3))
  expect(key("add1 text"), shown(add1(m, scope, test = "F")))
  expect(key("backward"), coef(step(m, trace = 0)))
  expect(key("bic"), coef(step(m, scope, k = log(nobs(m)), trace = 0)))
  expect(key("path"), step(m, scope, trace = 0)$anova[-1])
  expect(key("trace"), capture.output(invisible(step(m, scope))))
  expect(key("loo"), mean(rstandard(m, type = "predictive")^2))
}

full <- lm(mpg ~ ., mtcars)
expect("forward", coef(step(lm(mpg ~ 1, mtcars), formula(full), direction = "forward", trace = 0)))
expect("lower", coef(step(full, list(lower = ~ drat + vs), trace = 0)))
expect("cp", step(full, scale = sigma(full)^2, trace = 0)$anova[-1])
expect("long trace", capture.output(invisible(step(full, steps = 1))))
expect("mallows", extractAIC(lm(mpg ~ wt + hp, mtcars), sigma(full)^2)[2])
complete <- na.omit(airquality)
expect("complete add1", add1(lm(Ozone ~ Wind, complete), ~ . + Solar.R + Temp, test = "F"))
expect("complete step", coef(step(lm(Ozone ~ Solar.R + Wind + Temp + Day, complete), k = 9, trace = 0)))

criteria <- function(...) {
  s <- summary(do.call(leaps::regsubsets, list(..., nvmax = 99)))
  unname(with(s, cbind(rss, rsq, adjr2, cp, bic)))
}
for (method in c("exhaustive", "forward", "backward"))
  expect(paste("subsets", method), criteria(mpg ~ ., mtcars, method = method))
expect("subsets nbest", criteria(mpg ~ wt + hp + qsec + factor(cyl), mtcars, nbest = 3))
expect("subsets weights", criteria(mpg ~ wt + hp + qsec + drat, mtcars, weights = mtcars$carb))
expect("subsets force", criteria(mpg ~ drat + wt + hp + qsec, mtcars, force.in = 1))
expect("subsets origin", criteria(mpg ~ drat + wt + hp + qsec, mtcars, intercept = FALSE))
found <- leaps::regsubsets(mpg ~ ., mtcars, nvmax = 10)
expect("subsets text", capture.output(summary(found))[-(1:2)])
expect("subsets coef", coef(found, 4))

held_out <- function(f, data, k) {
  out <- numeric(nrow(data))
  for (i in unique(k)) out[k == i] <- predict(lm(f, data[k != i, ]), data[k == i, ])
  out
}
expect("cv spline", held_out(mpg ~ ns(hp, 3) + wt, mtcars, 0:31 %% 4))
expect("cv missing", held_out(Ozone ~ ns(Temp, 3), airquality, 0:152 %% 5)[!is.na(airquality$Ozone)])
