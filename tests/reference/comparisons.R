suppressMessages({ library(emmeans); library(mvtnorm) })
emm_options(msg.interaction = FALSE, msg.nesting = FALSE)
numbers <- function(x) {
  x <- as.data.frame(x)
  unname(as.matrix(x[(match("SE", names(x)) - 1):ncol(x)]))
}

exact <- function(x, side) {
  s <- summary(x, adjust = "none")
  k <- nrow(s)
  set.seed(1)
  sapply(s$t.ratio, function(t) 1 - pmvt(
    rep(if (side == "=") -abs(t) else if (side == "<") t else -Inf, k),
    rep(if (side == "=") abs(t) else if (side == ">") t else Inf, k),
    df = s$df[1], corr = cov2cor(vcov(x)), algorithm = GenzBretz(maxpts = 5e6, abseps = 2e-6)))
}
one_way <- emmeans(lm(Ozone ~ factor(Month), airquality), "Month")
adjusted <- emmeans(lm(Ozone ~ factor(Month) + Wind + Temp, airquality), "Month")
for (side in c("=", "<", ">")) {
  expect(paste("dunnett", side), exact(contrast(one_way, "trt.vs.ctrl"), side))
  expect(paste("adjusted", side), exact(contrast(adjusted, "trt.vs.ctrl"), side))
}
expect("consec", exact(contrast(adjusted, "consec"), "="))
expect("all pairs", exact(pairs(adjusted), "="))

m <- lm(breaks ~ wool * tension, warpbreaks)
cells <- emmeans(m, ~ tension | wool)
expect("joint", shown(joint_tests(m)))
expect("joint by", shown(joint_tests(m, by = "wool")))
figures <- function(x) unname(as.matrix(as.data.frame(x)[c("df1", "df2", "F.ratio")]))
expect("joint covariate", figures(joint_tests(lm(mpg ~ wt * factor(cyl) * am, mtcars[mtcars$cyl < 8, ]))))
expect("joint additive", figures(joint_tests(lm(mpg ~ poly(wt, 2) + factor(cyl) + am, mtcars), by = "am")))
expect("joint nested", figures(joint_tests(lm(breaks ~ wool/tension, warpbreaks))))
expect("joint empty", figures(joint_tests(lm(breaks ~ wool * tension, warpbreaks[-(1:9), ])))[1:2, ])
expect("pairs of pairs", shown(pairs(pairs(cells), by = "contrast")))
expect("within groups", numbers(contrast(pairs(cells), "eff")))
expect("effect sizes", shown(eff_size(cells, sigma(m), df.residual(m))))
expect("known sigma", numbers(eff_size(contrast(cells, "consec"), 9, 20, method = "identity")))
expect("both confint", shown(confint(emmeans(lm(breaks ~ wool + tension, warpbreaks), pairwise ~ tension))))
doses <- emmeans(lm(len ~ supp * factor(dose), ToothGrowth), "dose")
expect("spaced", numbers(contrast(doses, "opoly", scores = c(0.5, 1, 2))))
expect("evenly", numbers(contrast(doses, "poly")))
