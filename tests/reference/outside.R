# Fits and frames inside formulas, subsets by position, contrasts and several responses.
suppressMessages({ library(car); library(MASS) })
cars <- mtcars
m <- lm(mpg ~ wt + hp, cars, weights = qsec)
other <- transform(cars, wt = rev(wt))
for (f in c("abs(residuals(m)) ~ fitted(m)", "resid(m, type = 'pearson') ~ predict(m)",
            "rstandard(m) ~ hatvalues(m) + cooks.distance(m)", "studres(m) ~ dffits(m) + covratio(m)",
            "m$res ~ m$fitted.values + weights(m)", "mpg ~ I(wt * coef(m)[2] + hp * coef(m)['hp'])",
            "I(residuals(m)/summary(m)$sigma) ~ influence(m)$hat + m$model$wt",
            "I(mpg/coef(summary(m))['wt', 2]) ~ model.matrix(m)[, -1]", "mpg ~ predict(m, other)",
            "mpg ~ dfbeta(m)[, 'wt'] + I(hp/sigma(m)/m$df.residual)",
            "resid(lm(mpg ~ hp)) ~ resid(lm(wt ~ hp, data = cars))",
            "cars[, 1] ~ as.matrix(cars[, c('wt', 'hp')]) + cars[[2]] + seq_len(nrow(cars))"))
  expect(paste("formula", f), coef(lm(as.formula(f), cars)))
for (w in c("1/fitted(m)^2", "1/fitted(lm(abs(residuals(m)) ~ fitted(m)))^2"))
  expect(paste("weights", w), coef(eval(bquote(lm(mpg ~ wt, cars, weights = .(str2lang(w)))))))
out <- c(3, 9)
for (s in c("-c(17, 20)", "-1", "5:25", "NULL", "TRUE", "1:32", "which(mpg > 0)", "c(30, 2, 11, 7)", "-(1:4)", "-out", "seq(1, 32, by = 2)",
            "-which.max(cooks.distance(m))", "which(cyl > 4)", "abs(rstudent(m)) < 2",
            "rownames(cars) != 'Valiant'", "c('Valiant', 'Fiat 128', 'Volvo 142E')"))
  expect(paste("subset", s), coef(eval(bquote(lm(mpg ~ wt, cars, subset = .(str2lang(s)))))))
gaps <- lm(Ozone ~ Wind, airquality, na.action = na.exclude)
expect("gaps", coef(lm(abs(residuals(gaps)) ~ Temp, airquality)))

given <- list(vector = c(2, -1, -1), column = cbind(a = c(2, -1, -1)), wide = diag(3))
for (name in names(given))
  expect(paste("contrasts", name),
         coef(lm(breaks ~ tension, warpbreaks, contrasts = list(tension = given[[name]]))))
for (pair in list(c("contr.sum", "contr.sum"), c("contr.Sum", "contr.poly"))) {
  usual <- options(contrasts = pair)
  expect(paste("all", pair[1]),
         coef(lm(mpg ~ factor(cyl) + ordered(gear) + (am > 0) + C(factor(vs), contr.SAS), cars)))
  options(usual)
}
for (f in c("~ g * h", "~ 0 + g:x + poly(z, 2)", "g ~ . - w"))
  expect(paste("matrix", f), model.matrix(as.formula(f), transform(d, x = replace(x, 3, NA))[-3, ]))

for (left in c("cbind(log(mpg), log(hp))", "cbind(log(mpg), hp)", "log(cbind(a = mpg, hp))",
               "as.matrix(cars[, c(1, 4)])", "matrix(c(mpg, hp), 32)"))
  expect(paste("responses", left),
         sub("Response ", "", names(summary(lm(as.formula(paste(left, "~ wt")), cars)))))
both <- lm(cbind(mpg, hp) ~ wt + offset(cbind(qsec, disp)), cars)
expect("matrix offset", coef(both))
expect("matrix offset fitted", fitted(both)[1:3, ])
