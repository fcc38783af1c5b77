suppressMessages(library(emmeans))
numbers <- function(x) {
  x <- as.data.frame(x)
  unname(as.matrix(x[(match("SE", names(x)) - 1):ncol(x)]))
}
both <- function(key, x) {
  expect(key, numbers(x))
  expect(paste(key, "text"), suppressMessages(shown(x)))
}
emm_options(msg.interaction = FALSE, msg.nesting = FALSE)

models <- list(
  crossed = lm(mpg ~ factor(cyl) * am + wt, mtcars),
  weighted = lm(log(mpg) ~ factor(cyl) * wt + am + poly(hp, 2), mtcars, weights = qsec),
  zero_weights = lm(mpg ~ factor(cyl) + am + vs + log(wt), mtcars, weights = carb - 1),
  no_intercept = lm(mpg ~ 0 + factor(cyl) * am + ns(wt, 2) + offset(log(hp)), mtcars, subset = hp > 60),
  empty_cell = lm(mpg ~ factor(cyl) * factor(gear) + am + wt, mtcars, offset = wt/2))
for (name in names(models)) {
  m <- models[[name]]
  key <- function(what) paste(name, what)
  both(key("means"), emmeans(m, "cyl"))
  both(key("by"), emmeans(m, ~ cyl | am))
  expect(key("overall"), numbers(emmeans(m, ~ 1)))
  both(key("at"), emmeans(m, c("wt", "cyl"), at = list(wt = c(2, 3.5))))
  expect(key("levels"), numbers(emmeans(m, "am", at = list(cyl = c(6, 4)))))
  both(key("response"), emmeans(m, "cyl", type = "response", level = 0.9))
  both(key("pairs"), pairs(emmeans(m, ~ cyl | am, type = "response")))
  both(key("trends"), emtrends(m, "cyl", var = "wt"))
  for (w in c("proportional", "outer", "cells", "flat"))
    expect(key(w), numbers(emmeans(m, "cyl", weights = w)))
}

cells <- emmeans(lm(mpg ~ factor(cyl) * factor(gear), mtcars), ~ cyl | gear)
for (adjust in c("bonferroni", "holm", "sidak", "fdr", "BY", "hochberg", "scheffe", "none"))
  both(adjust, summary(pairs(cells, adjust = adjust), infer = TRUE))
both("tukey", pairs(cells))
expect("tukey limits", numbers(confint(pairs(cells))))
expect("all cells", numbers(pairs(cells, by = NULL)))

m <- lm(mpg ~ factor(carb) + wt, mtcars)
carb <- emmeans(m, "carb")
for (method in c("revpairwise", "trt.vs.ctrl", "trt.vs.ctrlk", "poly", "eff", "del.eff"))
  both(method, contrast(carb, method))
both("consec", contrast(carb, "consec", adjust = "sidak"))
both("control", confint(contrast(carb, "trt.vs.ctrl", ref = 3)))
both("custom", contrast(carb, list(ends = c(1, 0, 0, 0, 0, -1), sum = c(1, 1, 0, 0, 0, 0))))
both("one side", summary(carb, infer = TRUE, null = 20, side = "<", adjust = "bonferroni"))
expect("robust", numbers(pairs(emmeans(m, "carb", vcov. = sandwich::vcovHC(m, "HC1")))))
expect("covariance", unname(vcov(carb)))

m <- lm(breaks ~ wool * tension, warpbreaks)
both("interaction", contrast(emmeans(m, ~ wool * tension), interaction = c("pairwise", "poly")))
expect("two-sided formula", shown(emmeans(m, pairwise ~ tension)))
both("sqrt", emmeans(lm(sqrt(prestige) ~ type + log(income), Prestige), "type", type = "response"))
both("shifted log", emmeans(lm(log(women + 1) ~ type, Prestige), "type", type = "response"))
m <- lm(prestige ~ type * log(income) + poly(education, 3), Prestige)
both("log trend", pairs(emtrends(m, "type", var = "log(income)")))
both("curved trend", emtrends(m, "education", var = "education", at = list(education = c(8, 14))))
both("cut", emmeans(lm(mpg ~ cut(carb, 2) + factor(cyl) + I(hp > 100), mtcars), "cyl"))

nested <- transform(mtcars, s = paste0("s", cyl, gear))
m <- lm(mpg ~ factor(cyl) + s + wt, nested)
both("outer factor", emmeans(m, "cyl"))
both("inner factor", emmeans(m, "s"))

tukey <- TukeyHSD(aov(breaks ~ wool * tension, warpbreaks))
for (term in names(tukey)) expect(paste("hsd", term), tukey[[term]])
expect("hsd unequal", TukeyHSD(aov(prestige ~ type, Prestige), ordered = TRUE, conf.level = 0.9)$type)
expect("hsd text", sub("aov", "lm", shown(TukeyHSD(aov(breaks ~ wool + tension, warpbreaks), "wool"))))
q <- c(0.5, 2, 3.5, 5)
expect("ptukey", c(outer(q, c(2.5, 3, 12), ptukey, df = 17, lower.tail = FALSE)))
