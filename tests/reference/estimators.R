suppressMessages({ library(MASS); library(glmnet) })

# Robust fits. `air` has missing values; `few` has so few rows that its residuals are listed.
robust <- list(
  huber = rlm(prestige ~ education + log(income), Prestige),
  bisquare = rlm(prestige ~ education + type, Prestige, psi = psi.bisquare),
  hampel = rlm(mpg ~ wt * hp, mtcars, psi = psi.hampel, a = 1, b = 1.5, c = 5, maxit = 100),
  proposal_2 = rlm(breaks ~ wool * tension, warpbreaks, scale.est = "Huber", k2 = 1),
  weighted = rlm(mpg ~ wt + hp, mtcars, weights = carb),
  offset = rlm(mpg ~ 0 + wt + offset(qsec), mtcars),
  air = rlm(Ozone ~ Wind, airquality),
  few = rlm(y ~ x + z, d, maxit = 100))
for (name in names(robust)) {
  m <- robust[[name]]
  key <- function(what) paste("rlm", name, what)
  expect(key("table"), coef(summary(m)))
  expect(key("print"), shown(m))
  # The echoed call runs straight into the residuals, with no blank line to mark its end.
  expect(key("summary"), sub("(?s)^.*?Residuals:", "Residuals:", shown(summary(m)), perl = TRUE))
  expect(key("scale"), c(m$s, summary(m)$stddev))
  expect(key("weights"), unname(head(m$w, 8)))
  expect(key("fitted"), head(fitted(m)))
  expect(key("vcov"), vcov(m))
  expect(key("confint"), lmtest::coefci(m, level = 0.9, df = summary(m)$df[2]))
}

medians <- list(
  plain = quantreg::rq(prestige ~ education + income + type, data = Prestige),
  weighted = quantreg::rq(mpg ~ wt + hp, data = mtcars, weights = qsec),
  air = quantreg::rq(Ozone ~ 0 + Wind + Temp, data = airquality))
for (name in names(medians)) {
  expect(paste("lad", name), coef(medians[[name]]))
  expect(paste("lad", name, "print"), shown(medians[[name]]))
}

lambdas <- c(0.1, 3, 10, 200)
shrunk <- list(plain = mpg ~ ., no_intercept = mpg ~ 0 + wt + hp + qsec,
               collinear = mpg ~ wt + I(2 * wt) + factor(cyl), wide = mpg ~ .^2)
for (name in names(shrunk)) {
  m <- lm.ridge(shrunk[[name]], mtcars, lambda = lambdas)
  expect(paste("ridge", name), unname(coef(m)))
  expect(paste("ridge", name, "GCV"), unname(m$GCV))
}

# Both sides number the folds 1, 2, ..., k, 1, 2, ... down the rows.
x <- as.matrix(mtcars[, -1])
tight <- list(thresh = 1e-24, maxit = 1e8)
nets <- list(lasso = list(), mixed = list(alpha = 0.3), ridge = list(alpha = 0),
             weighted = list(weights = mtcars$carb, alpha = 0.8),
             raw = list(standardize = FALSE), no_intercept = list(intercept = FALSE, alpha = 0.5))
for (name in names(nets)) {
  given <- c(list(x, mtcars$mpg, lambda = c(2, 0.7, 0.2, 0.01), control = tight), nets[[name]])
  expect(paste("lasso", name), unname(t(as.matrix(coef(do.call(glmnet, given))))))
  for (k in c(5, 16)) {
    m <- do.call(cv.glmnet, c(given, list(foldid = rep_len(1:k, 32))))
    expect(paste("lasso", name, k), unname(c(m$cvm, m$cvsd, m$lambda.min, m$lambda.1se)))
  }
}
expect("lasso path", glmnet(x, mtcars$mpg, control = tight)$lambda)
expect("mixed path", glmnet(x, mtcars$mpg, alpha = 0.5, control = tight)$lambda)
wide <- glmnet(model.matrix(mpg ~ .^2, mtcars)[, -1], mtcars$mpg, nlambda = 12, control = tight)
expect("wide path", cbind(wide$lambda, wide$df, wide$dev.ratio, deparse.level = 0))

for (scaled in c(FALSE, TRUE)) {
  m <- pls::pcr(mpg ~ ., data = mtcars, scale = scaled, validation = "CV",
                segments = split(1:32, rep_len(1:5, 32)))
  key <- function(what) paste("pcr", scaled, what)
  expect(key("fitted"), head(fitted(m)[, 1, 3]))
  expect(key("slopes"), coef(m, ncomp = 3)[, 1, 1] / if (scaled) m$scale else 1)
  expect(key("CV"), as.vector(m$validation$PRESS) / 32)
  expect(key("X"), unname(cumsum(pls::explvar(m))) / 100)
}
