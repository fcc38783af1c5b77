library(nlme)
# nlme stops early by default; these settings take it to the peak itself.
tight <- glsControl(opt = "optim", optimMethod = "BFGS", msTol = 1e-15, msMaxIter = 1000)
air <- transform(airquality, row = seq_along(Day))
models <- list(
  plain = gls(breaks ~ wool * tension, warpbreaks),
  plain_ml = gls(mpg ~ wt + hp, mtcars, method = "ML"),
  ar1 = gls(mpg ~ wt + hp, mtcars, corAR1(), control = tight),
  ar1_ml = gls(mpg ~ wt + hp, mtcars, corAR1(), method = "ML", control = tight),
  no_intercept = gls(Temp ~ 0 + Wind, air, corAR1(form = ~ 1 | Month), control = tight),
  grouped = gls(mpg ~ wt, mtcars, corAR1(form = ~ 1 | cyl), ~ I(1/qsec), hp > 60, control = tight),
  timed = gls(Ozone ~ Wind, air, corAR1(form = ~ Day | Month), na.action = na.omit, control = tight),
  gaps = gls(Ozone ~ Wind, air, corAR1(form = ~row), na.action = na.omit, control = tight),
  held = gls(mpg ~ wt * factor(cyl), mtcars, corAR1(0.3, fixed = TRUE)),
  line = gls(Temp ~ Wind, air, corExp(3, form = ~ Day | Month), control = tight),
  plane = gls(Temp ~ Wind, air, corExp(2, form = ~ Day + Month), method = "ML", control = tight),
  blocks = gls(Temp ~ Wind, air, corExp(3, form = ~ Day + Wind | Month), control = tight),
  nugget = gls(Temp ~ Wind, air, corExp(c(5, 0.1), ~ Day | Month, nugget = TRUE), control = tight))
for (name in names(models)) {
  m <- models[[name]]
  key <- function(what) paste(name, what)
  expect(key("table"), summary(m)$tTable[, 1:3, drop = FALSE])
  expect(key("scalars"), c(m$sigma, logLik(m), AIC(m), BIC(m)))
  # nlme's normalized residuals are right only if the rows are sorted by group.
  sorted <- if (name == "grouped") update(m, data = mtcars[order(mtcars$cyl), ]) else m
  expect(key("normalized"), as.numeric(residuals(sorted, "normalized")[names(residuals(m))[1:6]]))
  expect(key("pearson"), as.numeric(residuals(m, "pearson"))[1:6])
  expect(key("anova"), anova(m)[, 1:2])
  usual <- options(contrasts = c("contr.sum", "contr.poly"))
  expect(key("marginal"), anova(eval(m$call), type = "marginal")[, 1:2])
  options(usual)
  limits <- intervals(m)
  expect(key("confint"), limits$coef)
  others <- unname(rbind(limits$corStruct, limits$sigma))
  expect(key("others"), cbind(others[, 2], others[, 2] - others[, 1], others[, 3] - others[, 2]))
}
for (name in c("plain", "plain_ml", "held")) {
  m <- models[[name]]
  expect(paste(name, "text"), c(shown(m), shown(summary(m)), shown(anova(m)), shown(intervals(m))))
}
small <- gls(mpg ~ wt, mtcars, method = "ML")
compared <- anova(small, models$plain_ml, models$ar1_ml)
expect("compared", unname(as.matrix(compared[c("df", "AIC", "BIC", "logLik", "L.Ratio", "p-value")])))
compared <- anova(small, models$plain_ml)
rownames(compared) <- 1:2
expect("compared text", shown(compared))

V <- 0.5^abs(outer(1:32, 1:32, "-")) * sqrt(outer(mtcars$wt, mtcars$wt))
whiten <- solve(t(chol(V)))
X <- whiten %*% model.matrix(~ wt + hp, mtcars)
expect("given", unname(coef(summary(lm(whiten %*% mtcars$mpg ~ 0 + X)))))
names <- c("(Intercept)", "log(income)", "woolB:tensionM", "Water.Temp", "poly(x, 2)1", "I(wt^2)",
           "a b", "factor(cyl)6", "factor(gear)6", "education", "educatian")
expect("abbreviations", unname(abbreviate(names, 6)))
expect("abbreviated words", abbreviate(c("I(hp * wt)", "`Life Exp`", "I(area - rate)"), 6))

# Variance functions, and the exchangeable correlation.
tight$tolerance <- 1e-9
gaps <- carData::OBrienKaiserLong[-c(3, 20, 21, 50, 131, 200), ]
models <- list(
  ident = gls(breaks ~ wool * tension, warpbreaks, weights = varIdent(form = ~ 1 | tension), control = tight),
  cells = gls(breaks ~ tension, warpbreaks, weights = varIdent(form = ~ 1 | wool * tension), method = "ML",
              control = tight),
  pinned = gls(mpg ~ wt, mtcars, weights = varIdent(form = ~ 1 | cyl, fixed = c(`6` = 0.5)), control = tight),
  power = gls(mpg ~ wt + hp, mtcars, weights = varPower(form = ~wt), control = tight),
  fitted = gls(Ozone ~ Temp + I(Temp^2), air, weights = varPower(), na.action = na.omit, control = tight),
  root = gls(mpg ~ wt, mtcars, weights = varPower(fixed = 0.5), control = tight),
  powers = gls(mpg ~ wt, mtcars, weights = varPower(form = ~ hp | am), control = tight),
  expon = gls(Hwt ~ Bwt, cats, weights = varExp(form = ~Bwt), control = tight),
  const = gls(Ozone ~ Temp, air, weights = varConstPower(1, -1, form = ~Wind), na.action = na.omit),
  exchangeable = gls(score ~ treatment + phase, gaps, corCompSymm(form = ~ 1 | id), control = tight),
  both = gls(score ~ treatment + phase, gaps, corCompSymm(form = ~ 1 | id), varIdent(form = ~ 1 | phase),
             control = tight),
  series = gls(Temp ~ Wind, air, corAR1(form = ~ 1 | Month), varIdent(form = ~ 1 | Month), control = tight),
  kept = gls(Temp ~ Wind, air, corAR1(0.5, ~ 1 | Month, fixed = TRUE), varExp(form = ~Day), control = tight),
  spatial = gls(Temp ~ Wind, air, corExp(3, ~ Day + Wind | Month), varPower(form = ~Wind), control = tight))
for (name in names(models)) {
  m <- models[[name]]
  key <- function(what) paste(name, what)
  expect(key("table"), summary(m)$tTable[, 1:3])
  expect(key("scalars"), c(m$sigma, logLik(m), AIC(m), BIC(m)))
  expect(key("pearson"), as.numeric(residuals(m, "pearson"))[1:6])
  if (name %in% c("root", "const", "powers")) next
  # The Hessian of nlme is 2% out by rounding at its usual step, so two longer ones are extrapolated.
  at <- function(step) {
    limits <- intervals(update(m, control = modifyList(tight, list(.relStep = step))))
    unname(rbind(limits$corStruct, limits$varStruct, limits$sigma))
  }
  others <- 2 * at(5e-5) - at(1e-4)
  expect(key("others"), cbind(others[, 2], others[, 2] - others[, 1], others[, 3] - others[, 2]))
}
expect("both p", summary(models$both)$tTable[, 4])
expect("both text", shown(models$both))
expect("variances compared", unname(unlist(anova(models$exchangeable, models$both)[2, c("L.Ratio", "p-value")])))
expect("exchangeable df", unname(coef(summary(
  lmerTest::lmer(score ~ treatment + phase + (1 | id), gaps)))[, "df"]))
