suppressMessages({ library(lmerTest); library(emmeans); library(afex) })
options(contrasts = c("contr.treatment", "contr.poly"))
emm_options(msg.interaction = FALSE, lmer.df = "satterthwaite")
numbers <- function(x) {
  x <- as.data.frame(x)
  unname(as.matrix(x[match("SE", names(x)) + -1:1]))
}
tight <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))
oats <- MASS::oats
long <- transform(carData::OBrienKaiserLong, id = factor(id))
gaps <- long[-c(3, 20, 21, 50, 131, 200), ]
fits <- list(
  `lost plots` = list(Y ~ V * N + (1 | B/V), oats[-c(5, 23, 48), ]),
  `lost whole plot` = list(Y ~ V * N + (1 | B/V), oats[-(5:8), ]),
  `no variance` = list(Y ~ V * N + (1 | B) + (1 | B:V) + (1 | B:N), oats[-c(5, 23, 48), ]),
  `fixed blocks` = list(Y ~ V * N + B + (1 | B:V), oats[-c(5, 23, 48), ]),
  `two within` = list(score ~ phase * hour * gender + (1 | id) + (1 | id:phase) + (1 | id:hour), gaps),
  crossed = list(score ~ treatment * phase + (1 | id) + (1 | hour), gaps),
  `uneven units` = list(score ~ treatment + gender + (1 | id), gaps),
  covariate = list(Temp ~ cut(Day, 3) + Wind + (1 | Month), airquality))
for (name in names(fits)) {
  m <- lmer(fits[[name]][[1]], fits[[name]][[2]], control = tight)
  expect(paste(name, "coefficients"), unname(coef(summary(m))[, 1:3]))
  for (type in 1:3) expect(paste(name, type), unname(as.matrix(anova(m, type = type)[3:5])))
  if (name != "lost plots") next
  expect("means", numbers(emmeans(m, "N")))
  expect("pairs", numbers(pairs(emmeans(m, "V", by = "N"))))
  expect("total", sqrt(sum(as.data.frame(VarCorr(m))$vcov)))
}

wide <- aov_ez("id", "score", long, between = "treatment", within = c("phase", "hour"))
table <- wide$anova_table
expect("corrected", as.matrix(table[c("num Df", "den Df", "F", "Pr(>F)")]))
expect("generalized", table$ges)
expect("own pairs", numbers(pairs(emmeans(wide, "hour", by = "treatment", model = "multivariate"))))
expect("own cells", numbers(emmeans(wide, ~ phase * treatment, model = "multivariate")))
tests <- summary(car::Anova(wide$lm, idata = wide$data$idata, idesign = ~hour, type = 3), univariate = FALSE)
lawley <- function(one) {
  trace <- sum(diag(solve(one$SSPE, one$SSPH)))
  trace * one$df.residual / (one$df * nrow(one$SSPE))
}
expect("own wald", unname(sapply(tests$multivariate.tests[c("hour", "treatment:hour")], lawley)))
