library(boot)
# Resamples from a linear congruence, which Python can repeat. They count from 1 here.
resamples <- function(b, n) {
  state <- 1
  matrix(replicate(b * n, (state <<- (16807 * state) %% 2147483647) %% n + 1), b, byrow = TRUE)
}
hc0 <- function(m) diag(sandwich::vcovHC(m, "HC0"))
as_boot <- function(t0, t, n) structure(class = "boot", boot_type = "boot", list(
  t0 = t0, t = t, R = nrow(t), sim = "ordinary", stype = "i", call = quote(boot()), strata = rep(1, n)))
limits <- function(fit, n, picks) {
  found <- as_boot(fit(1:n), t(apply(picks, 1, fit)), n)
  k <- length(found$t0) / 2
  t(sapply(1:k, function(j) {
    L <- empinf(data = 1:n, statistic = function(d, i) fit(i)[j], type = "jack", stype = "i")
    ci <- boot.ci(found, 0.9, index = c(j, k + j), L = L)
    c(ci$percent[4:5], ci$basic[4:5], ci$normal[2:3], ci$student[4:5], ci$bca[4:5])
  }))
}
cases <- list(
  crossed = list(Hwt ~ Sex * Bwt, cats),
  weighted = list(mpg ~ wt + hp, transform(mtcars, w = qsec)),
  zero_weights = list(mpg ~ wt, transform(mtcars, w = carb - 1)[mtcars$carb > 1, ]),
  offset = list(mpg ~ 0 + wt + offset(qsec), mtcars),
  missing = list(Ozone ~ Wind + Temp, airquality[!is.na(airquality$Ozone), ]))
for (name in names(cases)) {
  f <- cases[[name]][[1]]
  data <- cases[[name]][[2]]
  if (is.null(data[["w"]])) data$w <- 1
  fit <- function(i) { m <- lm(f, data[i, ], weights = w); c(coef(m), hc0(m)) }
  expect(name, limits(fit, nrow(data), resamples(250, nrow(data))))
}

members <- split(1:153, match(airquality$Day, unique(airquality$Day)))
fit <- function(i) {
  m <- lm(Temp ~ Wind, airquality[unlist(members[i]), ])
  copies <- rep(seq_along(i), lengths(members[i]))
  c(coef(m), diag(sandwich::vcovCL(m, copies, type = "HC0", cadjust = FALSE)))
}
expect("cluster", limits(fit, 31, resamples(250, 31)))

m <- lm(mpg ~ wt + hp, mtcars, weights = qsec)
e <- weighted.residuals(m) / sqrt(1 - hatvalues(m))
fit <- function(i) {
  again <- lm(fitted(m) + (e - mean(e))[i] / sqrt(qsec) ~ wt + hp, mtcars, weights = qsec)
  c(coef(again), diag(vcov(again)))
}
found <- as_boot(c(coef(m), diag(vcov(m))), t(apply(resamples(250, 32), 1, fit)), 32)
expect("residuals", t(sapply(1:3, function(j) {
  ci <- boot.ci(found, 0.9, c("perc", "stud"), c(j, 3 + j))
  c(ci$percent[4:5], ci$student[4:5])
})))

r_squared <- function(i) summary(lm(mpg ~ wt, mtcars[i, ]))$r.squared
found <- as_boot(r_squared(1:32), cbind(apply(resamples(250, 32), 1, r_squared)), 32)
L <- empinf(data = 1:32, statistic = function(d, i) r_squared(i), type = "jack", stype = "i")
expect("r squared", c(mean(found$t) - found$t0, sd(found$t), boot.ci(found, 0.8, "bca", L = L)$bca[4:5]))

m <- lm(Ozone ~ Wind + Temp, airquality)
e <- residuals(m) / sqrt(1 - hatvalues(m))
student <- MASS::fitdistr(e, function(x, df, s) dt(x / s, df) / s, list(df = 5, s = 15),
                          control = list(reltol = 1e-14))
expect("t", unname(student$estimate))
