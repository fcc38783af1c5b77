suppressMessages({ library(car); library(lmtest) })
figures <- function(t) unname(c(t$statistic, t$parameter, t$p.value))

models <- list(
  plain = lm(mpg ~ wt + hp, mtcars),
  weighted = lm(mpg ~ poly(wt, 2) + hp, mtcars, weights = qsec),
  subset = lm(mpg ~ wt * factor(cyl), mtcars, subset = hp > 70),
  aliased = lm(mpg ~ wt + I(2 * wt) + hp, mtcars),
  no_intercept = lm(mpg ~ 0 + wt + hp, mtcars),
  missing = lm(Ozone ~ Solar.R + Wind * Temp, airquality),
  offset = lm(log(prestige) ~ education + log(income) + type + offset(women/100), Prestige))
for (name in names(models)) {
  m <- models[[name]]
  key <- function(what) paste(name, what)
  expect(key("measures"), head(influence.measures(m)$infmat))
  expect(key("marked"), colSums(influence.measures(m)$is.inf))
  expect(key("rows"), head(cbind(hatvalues(m), rstandard(m), rstandard(m, type = "predictive"),
    rstudent(m), cooks.distance(m), dffits(m), covratio(m), influence(m)$sigma, influence(m)$wt.res), 4))
  expect(key("dfbeta"), head(dfbeta(m), 4))
  expect(key("dfbetas"), head(dfbetas(m), 4))
  expect(key("outliers"), shown(outlierTest(m)))
  expect(key("all outliers"), shown(outlierTest(m, Inf, 4)))
  expect(key("ncv"), shown(ncvTest(m)))
  if (name != "aliased") expect(key("vif"), as.matrix(suppressMessages(vif(m)))[, 1])
}

# lmtest's exact p-value is good to only a few digits beyond 100 rows, so this integrates it.
imhof <- function(m) {
  statistic <- unname(dwtest(m)$statistic)
  l <- eigen(crossprod(diff(qr.Q(m$qr, TRUE)[, -seq_len(m$rank)])))$values - statistic
  f <- Vectorize(function(u) sin(sum(atan(l * u))/2)/u/prod((1 + (l * u)^2)^0.25))
  c(statistic, 0.5 - integrate(f, 0, Inf, rel.tol = 1e-12)$value/pi)
}

for (name in c("plain", "subset", "missing")) {
  m <- models[[name]]
  key <- function(what) paste(name, what)
  expect(key("bp"), shown(bptest(m)))
  expect(key("bp plain"), figures(bptest(m, studentize = FALSE)))
  expect(key("dw"), shown(dwtest(m, alternative = "two.sided")))
  expect(key("dw exact"), imhof(m))
  expect(key("dw gaussian"), figures(dwtest(m, exact = FALSE, alternative = "less")))
  expect(key("bg"), figures(bgtest(m, 2)))
  expect(key("bg F"), shown(bgtest(m, 3, type = "F")))
  expect(key("bg dropped"), figures(bgtest(m, 2, fill = NA)))
  expect(key("reset"), shown(resettest(m)))
  expect(key("reset cube"), figures(resettest(m, 3)))
  expect(key("reset regressor"), figures(resettest(m, type = "regressor")))
  expect(key("reset princomp"), figures(resettest(m, 3, type = "princomp")))
  expect(key("shapiro"), shown(shapiro.test(residuals(m))))
  expect(key("lilliefors"), shown(nortest::lillie.test(residuals(m))))
  expect(key("boxcox"), MASS::boxcox(m, -4:4/2, plotit = FALSE)$y)
}

m <- models$plain
expect("bp formula", figures(bptest(m, ~ qsec + factor(cyl), data = mtcars)))
expect("bp white", figures(bptest(m, ~ fitted(m) + I(fitted(m)^2), data = mtcars)))
expect("ncv formula", shown(ncvTest(m, ~ wt + qsec)))
expect("dw ordered", figures(dwtest(m, order.by = mtcars$gear)))
expect("bg ordered", figures(bgtest(m, 2, order.by = mtcars$gear)))
expect("dw tail", figures(dwtest(lm(sin(1:20/3) ~ 1), iterations = 200)))
expect("dw few", figures(dwtest(lm(y ~ x + g + z, d), iterations = 200)))
expect("vif predictor", vif(lm(mpg ~ wt * hp + hp * qsec + drat, mtcars), "predictor")[, 1:3])
expect("vif table", vif(models$offset))
expect("eigenvalues", eigen(cor(mtcars[-1]))$values)
expect("alias", shown(alias(lm(mpg ~ wt + hp + I(wt/3 - 2 * hp + 1), mtcars))))
expect("alias cell", shown(alias(lm(y ~ g * h, d[1:7, ]))))
few <- mtcars[1:9, ]
expect("measures text", shown(influence.measures(lm(mpg ~ wt + hp, data = few))))
expect("measures summary", capture.output(summary(influence.measures(lm(mpg ~ wt + hp, data = few)))))
expect("lilliefors", sapply(c(0, .3, .6, .9, 1.2, 2), function(a)
  nortest::lillie.test(qnorm(ppoints(150)) + a * sin(1:150)^9)$p.value))
expect("shapiro", sapply(c(3:7, 11, 12, 51, 5000), function(n)
  with(shapiro.test(qnorm(ppoints(n, .5)) + sin(1:n)^9), c(1 - statistic[[1]], p.value))))
fine <- MASS::boxcox(m, seq(-1.5, 1, 1e-4), plotit = FALSE)
expect("boxcox best", with(fine, c(x[which.max(y)], range(x[y > max(y) - qchisq(.95, 1)/2]))))

# lmtest and MASS ignore or misread weights and offsets, so these use the equivalent plain model.
root <- sqrt(mtcars$qsec)
X <- model.matrix(m) * root
whitened <- lm(I(mpg * root) ~ 0 + X, mtcars)
weighted <- lm(mpg ~ wt + hp, mtcars, weights = qsec)
expect("weighted bp", figures(bptest(whitened, ~ wt + hp, data = mtcars)))
expect("weighted dw", figures(dwtest(whitened, iterations = 200)))
expect("weighted dw gaussian", figures(dwtest(whitened, exact = FALSE)))
expect("weighted bg", figures(bgtest(whitened, 2)))
expect("weighted reset", anova(weighted, update(weighted, . ~ . + poly(fitted(weighted), 3)))$F[2])
log_lik <- function(power, w = rep(1, 32), o = rep(0, 32))
  logLik(lm((mpg^power - 1)/power ~ wt + hp, mtcars, weights = w, offset = o)) +
  (power - 1) * sum(log(mtcars$mpg))
expect("weighted boxcox", diff(c(log_lik(-1, w = root^2), log_lik(0.5, w = root^2))))
expect("offset boxcox", diff(c(log_lik(-1, o = root/99), log_lik(0.5, o = root/99))))

wave <- function(n) { i <- 1:n; list(x = round(exp(sin(i * i)), 3), y = sin(i * i) ^ 2 + tan(i)/20, w = 1 + i %% 3) }
some <- function(v) v[round(seq(1, length(v), length.out = 9))]
for (n in c(12, 300, 30000)) with(wave(n), {
  expect(paste("lowess", n), some(lowess(x, y)$y))
  expect(paste("lowess narrow", n), some(lowess(x, y, f = 0.1, iter = 1, delta = 0.004)$y))
  expect(paste("lowess tied", n), some(lowess(round(x), y, f = 0.2)$y))
  y <- pmin(pmax(y, -1), 2)
  new <- c(0, 0.5, 1, 2, 4)
  describe_spline <- function(s) c(s$df, s$cv.crit, predict(s, new)$y, predict(s, new, deriv = 1)$y)
  expect(paste("spline spar", n), describe_spline(smooth.spline(x, y, w, spar = 0.7)))
  expect(paste("spline lambda", n), describe_spline(smooth.spline(x, y, w, lambda = 0.01, cv = TRUE)))
  expect(paste("spline gcv", n), smooth.spline(x, y, w)$spar)
})
expect("spline cv", with(Prestige, smooth.spline(census + 1:102/200, prestige, cv = TRUE)$df))
