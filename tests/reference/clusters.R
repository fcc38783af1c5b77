suppressMessages({ library(estimatr); library(sandwich); library(fixest) })
# The same frame as uneven() in tests/covariance/test_clusters.py.
k <- 1:240
uneven <- data.frame(g = floor(sqrt(k * 1.7)), x = sin(k) + cos(floor(sqrt(k * 1.7))), z = cos(k^2),
                     t = k %% 4, w = 1 + (k * 7) %% 5)
uneven <- transform(uneven, y = x + sin(g^2) + sin(k^3), treated = g %in% c(3, 17), id = k %/% 3 + 1000 * g)
formulas <- list(
  plain = y ~ x + z,
  "few treated" = y ~ treated * x,
  aliased = y ~ x + I(2 * x) + factor(t),
  "no intercept" = y ~ 0 + x,
  nested = y ~ x + z + factor(g),
  "nested deeper" = y ~ x + factor(t) + factor(id))
for (name in names(formulas)) for (weighted in c(FALSE, TRUE)) {
  fit <- lm_robust(formulas[[name]], uneven, clusters = g, weights = if (weighted) w)
  table <- na.omit(coef(summary(fit))[, c("Std. Error", "DF"), drop = FALSE])
  # Which of two equal columns is aliased differs from lm.
  some <- head(table[!grepl("2 \\* x", rownames(table)) & (name != "aliased" | rownames(table) != "x"), , drop = FALSE], 6)
  expect(paste(name, if (weighted) "weighted" else "unweighted"), some)
}
expect("each row", coef(summary(lm_robust(y ~ x + z, uneven[1:30, ], clusters = seq_len(30))))[, c(2, 7)])
expect("HC1 limits", confint(feols(y ~ x + z, uneven, cluster = ~g + t), ssc = ssc(G.df = "conventional")))
expect("Driscoll-Kraay", vcovPL(lm(y ~ x + z, uneven), cluster = ~t, order.by = uneven$g, lag = 2, adjust = FALSE))
expect("ordered by x", NeweyWest(lm(y ~ x + z, uneven), 3, order.by = uneven$x, prewhite = FALSE))
correlated <- lm(mpg ~ wt + factor(cyl) + I(2 * wt), mtcars)
text <- function(m, ...) sub(".*F-statistic", "F-statistic", shown(summary(m, correlation = TRUE), ...))
expect("correlation text", text(correlated))
expect("correlation text of two", text(lm(mpg ~ wt, mtcars)))
expect("correlation text of one", text(lm(mpg ~ 0 + wt, mtcars)))
expect("correlation text near zero", text(lm(breaks ~ wool + tension, warpbreaks)))
expect("correlation", summary(correlated, correlation = TRUE)$correlation)
