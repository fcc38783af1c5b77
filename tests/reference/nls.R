tight <- nls.control(tol = 1e-7, nDcentral = TRUE, maxiter = 500)
models <- list(
  decay = nls(mpg ~ a * exp(b * wt), mtcars, list(a = 40, b = -0.2), tight),
  weighted = nls(mpg ~ a + b/wt^k, mtcars, list(a = 1, b = 40, k = 1), tight, weights = carb - 1),
  missing = nls(Ozone ~ a * exp(b * (Temp - mean(Temp))), airquality, list(a = 30, b = 0.05), tight),
  subset = nls(log(mpg) ~ a - b * log(hp + 10), mtcars, list(a = 1, b = 1), tight, subset = cyl > 4),
  indexed = nls(Hwt ~ a[Sex] * Bwt^b, cats, list(a = c(4, 4), b = 1), tight),
  logistic = nls(prestige ~ top * plogis((income - mid)/s), Prestige,
                 list(top = 80, mid = 4000, s = 3000), tight),
  kinked = nls(mpg ~ a + b * pmax(k - disp, 0), mtcars, list(a = 15, b = 0.1, k = 180), tight,
               weights = qsec))
for (name in names(models)) {
  m <- models[[name]]
  key <- function(what) paste(name, what)
  expect(key("table"), coef(summary(m))[, 1:3])
  expect(key("vcov"), vcov(m))
  expect(key("scalars"), c(sigma(m), deviance(m), df.residual(m), nobs(m)))
  expect(key("fitted"), as.numeric(fitted(m))[1:6])
  expect(key("text"), c(shown(m), shown(summary(m))))
}
m <- models$decay
expect("criteria", c(logLik(m), AIC(m), BIC(m)))
expect("predict", predict(m, data.frame(wt = c(1, NA, 6))))
expect("pearson", as.numeric(residuals(m, "pearson"))[1:6])
for (name in c("decay", "indexed")) {
  again <- update(models[[name]], control = nls.control(tol = 1e-6, nDcentral = TRUE))
  expect(paste(name, "profile"), unname(confint(profile(again, delta.t = 0.2))))
}
# confint interpolates the profile, which costs this curved one a digit; so solve for the limits.
best <- coef(models$logistic)
wanted <- deviance(models$logistic) * (1 + qf(0.95, 1, 99) / 99)
excess <- function(value, name) {
  held <- eval(call("substitute", formula(models$logistic), setNames(list(value), name)))
  deviance(nls(eval(held), Prestige, best[names(best) != name])) - wanted
}
expect("logistic profile", t(sapply(1:3, function(j) sapply(c(0.7, 1.6), function(far)
  uniroot(excess, best[j] * c(1, far), name = names(best)[j], tol = 1e-9)$root))))
larger <- nls(mpg ~ a * exp(b * wt) + c, mtcars, list(a = 40, b = -0.4, c = 5), tight)
expect("anova", shown(anova(m, larger)))
expect("anova reversed", anova(larger, m))
bounded <- nls(mpg ~ a * exp(b * wt), mtcars, list(a = 40, b = -0.2), algorithm = "port", upper = c(45, 0))
expect("bounded", coef(summary(bounded))[, 1:2])
