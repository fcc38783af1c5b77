numbers <- function(x) unname(as.matrix(Filter(is.numeric, as.data.frame(x))))
added <- function(x) numbers(head(x[startsWith(names(x), ".")]))
models <- list(
  additive = lm(Hwt ~ Sex + Bwt, cats),
  weighted = lm(mpg ~ wt * factor(am), mtcars, weights = qsec, subset = hp > 70),
  aliased = lm(mpg ~ wt + I(2 * wt) + hp, mtcars),
  no_intercept = lm(mpg ~ 0 + wt, mtcars),
  mean_only = lm(mpg ~ 1, mtcars),
  missing = lm(log(Ozone) ~ Solar.R + Wind, airquality))
frames <- list(cats, mtcars, mtcars, mtcars, mtcars, airquality)
for (i in seq_along(models)) {
  m <- models[[i]]
  key <- function(what) paste(names(models)[i], what)
  expect(key("tidy"), numbers(broom::tidy(m, conf.int = TRUE, conf.level = 0.9)))
  expect(key("glance"), unname(as.numeric(unlist(broom::glance(m)))))
  expect(key("augment"), added(broom::augment(m, se_fit = TRUE, interval = "confidence")))
  expect(key("new"), added(broom::augment(m, newdata = head(frames[[i]], 4))))
  expect(key("anova"), numbers(broom::tidy(anova(m))))
}
m <- lm(log(mpg) ~ wt + factor(cyl), mtcars)
expect("exponentiated", numbers(broom::tidy(m, conf.int = TRUE, exponentiate = TRUE)))
expect("robust", numbers(broom::tidy(lmtest::coeftest(m, sandwich::vcovHC(m)), conf.int = TRUE)))
expect("nested", numbers(broom::tidy(anova(update(m, . ~ wt), m))))
expect("drop1", numbers(broom::tidy(drop1(m, test = "F"))))
expect("bptest", numbers(broom::tidy(lmtest::bptest(m))))
expect("pairs", numbers(broom::tidy(pairs(emmeans::emmeans(m, "cyl")), conf.int = TRUE)))
expect("several", numbers(broom::tidy(lm(cbind(mpg, hp) ~ wt, mtcars), conf.int = TRUE)))
robust <- MASS::rlm(mpg ~ wt, mtcars)
tidied <- broom::tidy(robust, conf.int = TRUE)
tidied[c("conf.low", "conf.high")] <- lmtest::coefci(robust, df = 30)
expect("rlm", numbers(tidied))
expect("hsd", numbers(broom::tidy(TukeyHSD(aov(breaks ~ wool + tension, warpbreaks)))))
