# sunab(), varying slopes and i()'s bins against fixest.
suppressMessages({ library(fixest); data(Fatalities, package = "AER") })
setFixest_notes(FALSE)

d <- with(Fatalities, data.frame(
  y = 1e4 * fatal / pop, x = beertax, z = unemp, w = pop / 1e6, id = as.character(state),
  t = as.integer(as.character(year))))
row <- seq_len(nrow(d))
d$k <- (row - 1) %/% 7 %% 4
d$cohort <- c(1984, 1985, 1987, 3000)[d$k + 1]
d$since <- ifelse(d$k == 3, -1000, d$t - d$cohort)
d$l <- letters[d$t - 1981]
d <- d[row %% 5 != 0, ]

fit <- function(formula, ...) feols(formula, d, cluster = ~id, fixef.tol = 1e-11, ...)
table_of <- function(formula, ...) coeftable(fit(formula, ...))[, ]

expect("events", table_of(y ~ x + sunab(cohort, t) | id + t))
expect("weighted", table_of(y ~ x + sunab(cohort, t) | id + t, weights = ~w))
expect("relative", table_of(y ~ sunab(cohort, since) | id + t))
expect("references", table_of(y ~ sunab(cohort, t, ref.c = 1987, ref.p = c(-2, -1)) | id + t))
expect("att", table_of(y ~ x + sunab(cohort, t, att = TRUE) | id + t, weights = ~w)[c("x", "ATT"), ])
expect("within", unname(r2(fit(y ~ x + sunab(cohort, t) | id + t), c("r2", "ar2", "wr2"))))
expect("trends", table_of(y ~ x + z | id[t] + t))
expect("two_slopes", table_of(y ~ x + w | id + k[t, z]))
expect("slopes_alone", table_of(y ~ x + z | k[[w]] + t))
expect("printout", shown(feols(y ~ x + z | id[w], d, fixef.tol = 1e-11)))
expect("own_slopes", fixef(fit(y ~ x | id[z]))$`id[[z]]`)
expect("named_bin", table_of(y ~ i(t, x, bin = list(mid = c(1985, 1983), 1987:1988)) | id))
expect("runs", table_of(y ~ x + i(t, bin = "bin::3") | id))
expect("text_bin", table_of(y ~ i(l, bin = .(zz = c("b", "c")), ref = "zz") | id))
expect("prefix", table_of(y ~ i(t, i.k, ref = 1982, ref2 = 0, bin2 = 2:3) | id + t))
