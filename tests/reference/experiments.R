suppressMessages({ library(emmeans); library(car) })
emm_options(msg.interaction = FALSE, msg.nesting = FALSE)
numbers <- function(x, from = "SE", before = 1) {
  x <- as.data.frame(x)
  unname(as.matrix(x[(match(from, names(x)) - before):ncol(x)]))
}
stacked <- function(s) unname(do.call(rbind, lapply(s, function(one) {
  x <- as.matrix(one[[1]])
  cbind(x, matrix(NA, nrow(x), 5 - ncol(x)))
})))

oats <- MASS::oats
long <- transform(carData::OBrienKaiserLong, id = factor(id))
gaps <- long[-c(3, 20, 21, 50, 131, 200), ]
timed <- transform(long, time = as.numeric(hour))
strata <- list(
  npk = aov(yield ~ N * P * K + Error(block), npk),
  oats = aov(Y ~ N * V + Error(B/V), oats),
  repeated = aov(score ~ treatment * gender * phase * hour + Error(id/(phase * hour)), long),
  `strip plot` = aov(Y ~ N * V + Error(B/(N + V)), oats),
  `one missing` = aov(yield ~ N * P + Error(block), npk[-1, ]),
  `crossed with gaps` = aov(score ~ gender * phase * hour + Error(id/(phase * hour)), gaps),
  `rows and columns` = aov(score ~ gender * phase + Error(id + hour), gaps),
  slopes = aov(score ~ gender * time + Error(id/time), timed),
  `no intercept` = aov(Y ~ 0 + N + V + Error(B/V), oats),
  offset = aov(log(Y) - as.numeric(V)/9 ~ N + Error(B), oats))
for (name in names(strata)) expect(name, stacked(summary(strata[[name]])))
for (name in c("npk", "one missing", "no intercept", "repeated")) {
  call <- attr(strata[[name]], "call")
  call$formula[[2]] <- call("sqrt", call$formula[[2]])
  expect(paste(name, "summary"), shown(summary(eval(call))))
  if (name != "repeated") expect(paste(name, "fit"), shown(strata[[name]]))
}

ordered <- transform(oats, N = ordered(N))
pieces <- list(N = list(L = 1, Dev = 2:3))
expect("split strata", stacked(summary(aov(Y ~ N * V + Error(B/V), ordered), split = pieces)))
expect("split", shown(summary(aov(log(Y) ~ N * V, ordered), intercept = TRUE,
                              split = list(N = list(L = 1, Q = 2), V = list(a = 1, b = 2)))))
expect("split alone", shown(summary(aov(log(Y) ~ N * V, oats), split = list(N = list(1, 2:3)),
                                    expand.split = FALSE)))
plain <- list(aliased = aov(log(yield) ~ block + N * P * K, npk), mean = aov(yield ~ 1, npk),
              saturated = aov(log(Y) ~ N * V * B, oats), weighted = aov(mpg ~ wt, mtcars, weights = hp),
              missing = aov(Ozone ~ factor(Month), airquality),
              `several missing` = aov(cbind(Ozone, Temp) ~ Wind, airquality),
              several = aov(cbind(mpg, qsec) ~ wt + factor(cyl), mtcars))
for (name in names(plain)) {
  expect(paste(name, "summary"), shown(summary(plain[[name]])))
  expect(paste(name, "fit"), shown(plain[[name]]))
}
expect("several strata", shown(summary(aov(cbind(a = sqrt(yield), b = log(yield)) ~ N + Error(block), npk))))

sums <- function(...) sapply(c(...), function(name) "contr.sum", simplify = FALSE)
m <- aov(Y ~ N * V + Error(B/V), oats, contrasts = sums("N", "V"))
expect("oats cells", numbers(emmeans(m, ~ N * V)))
expect("oats whole plots", numbers(pairs(emmeans(m, "V"))))
expect("oats sub-plots", numbers(pairs(emmeans(m, "N", by = "V"))))
expect("oats across plots", numbers(pairs(emmeans(m, "V", by = "N"))))
expect("oats joint", numbers(joint_tests(m, by = "N"), "df1", 0))
m <- aov(yield ~ N * P * K + Error(block), npk, contrasts = sums("N", "P", "K"))
expect("npk cells", numbers(emmeans(m, ~ N * P * K)))

within <- expand.grid(hour = factor(1:5), phase = factor(1:3))
wide <- lm(as.matrix(carData::OBrienKaiser[-(1:2)]) ~ treatment * gender, carData::OBrienKaiser,
           contrasts = sums("treatment", "gender"))
for (type in 2:3) {
  s <- summary(Anova(wide, idata = within, idesign = ~ phase * hour, type = type))
  expect(paste("univariate", type), unclass(s$univariate.tests))
  expect(paste("corrections", type), s$pval.adjustments[, ])
}
expect("mauchly", unclass(s$sphericity.tests))

flowers <- cbind(Sepal.Length, Sepal.Width, Petal.Length) ~ Petal.Width + Species
m <- lm(flowers, iris)
for (test in c("Pillai", "Wilks", "Hotelling-Lawley", "Roy")) {
  expect(test, anova(m, test = test))
  expect(paste(test, "models"), anova(update(m, . ~ 1), update(m, . ~ Petal.Width), m, test = test))
}
expect("manova fit", shown(manova(flowers, iris)))
expect("manova summary", shown(summary(manova(flowers, iris))))
expect("manova strata", shown(summary(manova(cbind(yield, log(yield)) ~ N * P + Error(block), npk))))
expect("models text", shown(anova(update(m, . ~ Species), m)))
m <- lm(cbind(mpg, qsec, hp) ~ factor(cyl) * factor(am), mtcars,
        contrasts = sums("factor(cyl)", "factor(am)"))
expect("manova type 2", shown(Anova(m)))
expect("manova type 3", shown(Anova(m, type = 3, test.statistic = "Wilks")))
m <- lm(cbind(mpg, qsec, drat) ~ wt + hp, mtcars)
expect("hypothesis", shown(linearHypothesis(m, c("wt = 0", "hp = 0"))))
expect("hypothesis combined", shown(linearHypothesis(
  m, rbind(c(1, 0, 0), c(0, 1, 2)), rhs = rbind(c(15, 14), c(-3, 1)),
  P = cbind(a = c(1, -1, 0), b = c(0, 1, -1)))))

sizes <- function(x) unname(as.matrix(as.data.frame(x)[match("CI", names(x)) + -1:2]))
tables <- list(plain = Anova(lm(mpg ~ factor(cyl) * factor(am) + wt, mtcars)), oats = strata$oats,
               repeated = aov(score ~ treatment * phase + Error(id/phase), long))
for (name in names(tables)) for (measure in c("eta_squared", "omega_squared")) {
  f <- getExportedValue("effectsize", measure)
  expect(paste(name, measure), sizes(f(tables[[name]], alternative = "two.sided", ci = 0.9)))
  expect(paste(name, measure, "total"), sizes(f(tables[[name]], partial = FALSE)))
}
expect("generalized", sizes(effectsize::eta_squared(tables$repeated, generalized = "treatment")))
expect("manova eta", sizes(effectsize::eta_squared(manova(flowers, iris))))

expect("levene", shown(leveneTest(breaks ~ wool * tension, warpbreaks)))
expect("levene mean", leveneTest(Ozone ~ factor(Month), airquality, center = mean))
expect("welch", shown(oneway.test(Ozone ~ Month, airquality)))
expect("pooled", shown(oneway.test(breaks ~ tension * wool, warpbreaks, var.equal = TRUE)))

m <- aov(log(yield) ~ block + N * P + K, npk)
expect("effects", shown(model.tables(m, se = TRUE)))
expect("means", shown(model.tables(m, "means", se = TRUE)))
expect("unbalanced means", shown(model.tables(aov(yield ~ N * P, npk[-1, ]), "means")))
expect("strata effects", shown(model.tables(strata$oats, se = TRUE)))
expect("strata means", shown(model.tables(strata$npk, "means")))
