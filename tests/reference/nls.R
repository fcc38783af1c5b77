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

# Self-starting models, each from its own start and then to a tight tolerance.
run <- subset(as.data.frame(DNase), Run == 1)
drug <- list(SSbiexp = subset(Indometh, Subject == 1)[c("time", "conc")],
             SSfol = subset(Theoph, Subject == 1)[c("Dose", "Time", "conc")])
for (name in names(drug)) expect(paste(name, "data"), drug[[name]])
for (text in c("density ~ SSlogis(log(conc), top, mid, scal)",
               "I(2 - density) ~ SSlogis(log(conc), top, mid, scal)",
               "density ~ SSfpl(log(conc), low, top, mid, scal)",
               "I(2 - density) ~ SSfpl(log(conc), left, right, mid, scal)",
               "density ~ SSgompertz(log(conc), top, b2, b3)",
               "density ~ SSweibull(conc, top, drop, lrc, pwr)",
               "density ~ SSmicmen(K = half, conc, top)",
               "density ~ SSasymp(conc, top, first, lrc)",
               "density ~ SSasympOff(conc, top, lrc, zero)",
               "density ~ SSasympOrig(conc, top, lrc)",
               "conc ~ SSbiexp(time, A1, lrc1, A2, lrc2)",
               "conc ~ SSfol(Dose, Time, lKe, lKa, lCl)")) {
  f <- as.formula(text)
  rows <- drug[[as.character(f[[3]][[1]])]]
  if (is.null(rows)) rows <- run
  m <- nls(f, rows, coef(nls(f, rows)), nls.control(tol = 1e-7, minFactor = 1e-9, warnOnly = TRUE))
  expect(text, coef(summary(m))[, 1:2])
}
