# feols against fixest, ivreg against ivreg and sandwich, and lm_list against nlme.
suppressMessages({ library(fixest); data(Fatalities, CigarettesSW, package = "AER") })
setFixest_notes(FALSE)

deaths <- with(Fatalities, data.frame(
  y = 1e4 * fatal / pop, x = beertax, z = unemp, w = pop / 1e6, id = as.character(state),
  t = as.integer(as.character(year))))
deaths$g <- substr(deaths$id, 1, 1)
deaths$h <- ifelse(deaths$z > 7, "high", "low")
# Gaps in time, and two states with one row each.
row <- seq_len(nrow(deaths))
ragged <- deaths[row %% 5 != 0 & !(row <= 21 & row %% 7 != 1), ]

slopes <- function(formula, data = ragged, ...)
  coeftable(feols(formula, data, panel.id = ~id + t, fixef.tol = 1e-11, ...))[, ]

expect("by_id", slopes(y ~ x + z | id + t, cluster = ~id))
expect("by_t", slopes(y ~ x + z | id + t, cluster = ~t))
expect("by_g", slopes(y ~ x + z | id + t, cluster = ~g, weights = ~w))
expect("by_h", slopes(y ~ x + z | id, cluster = ~h))
expect("two_ways", slopes(y ~ x + z | id + t, cluster = ~id + t))
expect("indefinite", slopes(y ~ i(t, x, ref = 1984) | id + t, cluster = ~id + t))
expect("combined", slopes(y ~ x + z | id + h^t, cluster = ~id))
expect("all_nested", slopes(y ~ x + z | id + g^h, cluster = ~g))
expect("one_nested", slopes(y ~ x + z | id + g, cluster = ~g))
expect("pooled", slopes(y ~ x + z, cluster = ~id + t))
expect("hetero", slopes(y ~ x + z | id + t, vcov = "hetero"))
expect("lags", slopes(d(y) ~ l(x, -1:1) + f(z) + d(z, 2) | t, deaths[row %% 11 != 0, ], cluster = ~id))
expect("event", slopes(y ~ i(t, x, ref = 1984) | id + t, cluster = ~id))
expect("dummies", slopes(y ~ i(t, ref = c(1982, 1985)) + x | id, cluster = ~id))
expect("first_level", slopes(y ~ i(t) + x | id, cluster = ~id))
expect("crossed", slopes(y ~ i(t, h, ref = 1982, ref2 = "low") | id + t, cluster = ~id))
expect("subset", slopes(y ~ i(t, x, ref = 1986) | id + t, subset = ~t > 1983, cluster = ~id))
expect("instrument", unname(slopes(y ~ w | id + t | z ~ x, cluster = ~id)))

m <- feols(y ~ x + z | id + t, deaths, fixef.tol = 1e-11)
expect("printout", shown(m))
expect("fixef_id", fixef(m)$id)
expect("fixef_t", fixef(m)$t)
expect("within", unname(r2(m, c("r2", "ar2", "wr2"))))
expect("cr2", unname(confint(estimatr::lm_robust(y ~ x + z + id + factor(t), deaths, clusters = id))[2:3, ]))
expect("lm_list", coef(nlme::lmList(y ~ x + z | g, deaths)))

smoking <- with(CigarettesSW, data.frame(
  y = log(packs), x = log(price / cpi), w = log(income / population / cpi), z1 = (taxs - tax) / cpi,
  z2 = tax / cpi, n = population / 1e6, id = state, t = paste0("t", year)))
FORMULAS <- list(
  over = y ~ x + w | z1 + z2 + w, exact = y ~ x + w | z1 + z2, parts = y ~ w + t | x | z1 + z2,
  crossed = y ~ x * w | (z1 + z2) * w, origin = y ~ 0 + x + w | 0 + z1 + z2 + w)
for (name in names(FORMULAS)) for (weighted in c(FALSE, TRUE)) {
  m <- if (weighted) ivreg::ivreg(FORMULAS[[name]], data = smoking, weights = n)
       else ivreg::ivreg(FORMULAS[[name]], data = smoking)
  key <- paste0(name, if (weighted) "_weighted")
  expect(paste(key, "table"), coef(summary(m))[, ])
  expect(paste(key, "tests"), summary(m)$diagnostics)
  expect(paste(key, "fit"), with(summary(m), c(sigma, r.squared, adj.r.squared, waldtest[1])))
  expect(paste(key, "HC1"), summary(m, vcov. = function(m) sandwich::vcovHC(m, type = "HC1"))$diagnostics)
}
m <- ivreg::ivreg(FORMULAS$over, data = smoking)
expect("iv printout", shown(summary(m)))
expect("iv HC3", sandwich::vcovHC(m))
expect("iv clustered", sandwich::vcovCL(m, cluster = smoking$id, type = "HC1"))
expect("iv CR2", unname(confint(estimatr::iv_robust(FORMULAS$over, smoking, clusters = id))))
