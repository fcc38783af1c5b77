# What R's plots draw, read back from the graphics device's record of each one.
drawn <- function(code) {
  pdf(NULL); dev.control("enable"); force(code); record <- recordPlot(); dev.off()
  calls <- lapply(record[[1]], function(entry) as.list(entry[[2]]))
  named <- function(name) Filter(function(call) identical(call[[1]]$name, name), calls)
  xy <- function(types) lapply(Filter(function(call) call[[3]] %in% types, named("C_plotXY")),
                               function(call) unname(cbind(call[[2]]$x, call[[2]]$y)))
  list(points = xy(c("p", "h")), lines = xy("l"), straight = named("C_abline"),
       labels = lapply(named("C_text"), function(call) call[[3]]))
}
finite <- function(xy) xy[is.finite(rowSums(xy)), , drop = FALSE]

few <- head(mtcars, 16)
models <- list(
  plain = lm(mpg ~ wt + hp, few),
  zero_weights = lm(mpg ~ wt, few, weights = carb - 1),
  aliased = lm(mpg ~ wt + I(2 * wt) + hp + offset(drat), few, subset = hp > 70),
  no_intercept = lm(y ~ 0 + x, d, weights = w),
  excluded = lm(Ozone ~ Wind + Temp, head(airquality, 16), na.action = na.exclude),
  balanced = lm(breaks ~ wool * tension, warpbreaks[1:54 %% 9 %in% 1:3, ]))
for (name in names(models)) for (k in 1:6) {
  # Under na.exclude R pads some panels and not others; the rows of the fit are the same.
  m <- if (name == "excluded") update(models[[name]], na.action = na.omit) else models[[name]]
  panel <- drawn(plot(m, which = k))
  key <- function(what) paste(name, k, what)
  expect(key("points"), finite(panel$points[[1]]))
  expect(key("labels"), panel$labels[[length(panel$labels)]])
  if (k %in% c(1, 3, 5, 6)) expect(key("smooth"), panel$lines[[1]])
  if (k == 2) expect(key("line"), unname(unlist(panel$straight[[1]][2:3])))
}
expect("contour", drawn(plot(models$plain, which = 5))$lines[[2]][seq(10, 100, 10), ])

weighted <- lm(mpg ~ wt + log(hp) + factor(cyl), few, weights = qsec)
pdf(NULL)
added <- car::avPlots(weighted, id = FALSE)
dev.off()
for (name in names(added)) expect(paste("added", name), unname(added[[name]]))
expect("partial", unname(residuals(weighted, "partial")))
expect("hat", unname(hatvalues(weighted)))
expect("rstudent", unname(rstudent(weighted)))
expect("cook", unname(cooks.distance(weighted)))
expect("dfbetas", unname(dfbetas(weighted)[, "wt"]))
expect("dfbeta", unname(dfbeta(weighted)[, "wt"]))
expect("sigma", unname(influence(weighted)$sigma))
expect("confint", unname(confint(weighted, level = 0.9)[-1, ]))

new <- tail(mtcars, 16)
made <- predict(weighted, new, se.fit = TRUE)
errors <- new$mpg - made$fit
expect("held out", unname(cbind(made$fit, errors)))
expect("held out standardized", unname(errors / sqrt(made$se.fit^2 + sigma(weighted)^2 / new$qsec)))

curved <- lm(log(mpg) ~ poly(hp, 2) + wt + factor(am), mtcars)
ends <- data.frame(hp = range(mtcars$hp[mtcars$am == 1]), wt = mean(mtcars$wt), am = 1)
for (kind in c("confidence", "prediction"))
  expect(paste("curve", kind), unname(predict(curved, ends, interval = kind, level = 0.9)))
