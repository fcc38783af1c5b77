"""What to type in place of the names that users of R, statsmodels and scikit-learn try first.

Each pointer is code that runs and does the same job, given a fit `m`, a smaller fit `small`, a
frame `data` and vectors `x` and `y`. A name that has no such pointer gets none.
"""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

OF_MODELS = {
    "m.coefficients": "params coef_ coefs intercept_",
    "m.tidy()": "pvalues tvalues bse std_errors",
    "m.residuals": "resid",
    "m.fitted_values": "fittedvalues",
    "m.r_squared": "rsquared r2 score",
    "m.adj_r_squared": "rsquared_adj",
    "m.confint()": "conf_int",
    "m.vcov()": "cov_params",
    "m.df_residual": "df_resid",
    "m.log_lik()": "llf",
    "m.deviance()": "ssr",
    "m.sigma() ** 2": "scale mse_resid",
    "m.summary().fstatistic": "fvalue fstatistic",
    'm.glance()["p_value"]': "f_pvalue",
    "m.influence()": "get_influence",
    'm.predict(data, interval="confidence")': "get_prediction",
    'm.summary(vcov="HC3")': "get_robustcov_results",
    "m.summary()": "summary2",
    'm.linear_hypothesis("x = 0")': "f_test t_test wald_test",
}
OF_PACKAGE = {
    "residuals(m)": "resid",
    "coef(m)": "coefficients",
    "fitted(m)": "fitted_values",
    'lm("y ~ x", data)': "ols",
    'lm("y ~ x", data, weights="w")': "wls",
    'lm("y ~ x", data, vcov="HC2")': "lm_robust",
    "anova(m)": "anova_lm",
    "anova(m, type=2)": "Anova",
    'anova(small, m, vcov="HC3")': "waldtest",
    'vcov(m, "HC3")': "vcovHC hccm",
    'vcov(m, "HC1", cluster="id")': "vcovCL",
    'vcov(m, "HAC")': "vcovHAC",
    'vcov(m, lag="auto")': "NeweyWest",
    'summary(m, vcov="HC3")': "coeftest",
    'confint(m, vcov="HC3")': "coefci",
    "step(m)": "stepAIC",
    'bootstrap(m, "cases")': "boot",
    'ridge("y ~ x", data)': "lm_ridge",
    'lasso("y ~ x + w", data)': "glmnet cv_glmnet",
    'lad("y ~ x", data), for the median': "rq",
    "influence(m)": "lm_influence",
    "dwtest(m)": "durbinWatsonTest",
    "rstandard(m)": "stdres",
    "rstudent(m)": "studres",
    "model_table(small, m)": "stargazer modelsummary etable",
    'feols("y ~ x | id", data)': "plm felm",
    "avg_slopes(m)": "margins",
    'emmeans(m, "g")': "lsmeans",
    "plots.abline(small)": "abline",
    "plots.qq(m)": "qqPlot qqnorm",
    "plots.added_variable(m)": "avPlots",
    "plots.component_residual(m)": "crPlots termplot",
    "plots.residuals(m)": "residualPlots",
    'plots.pairs("~ y + x", data), or .pairs() of marginal means': "pairs",
}
# R's functions that are met beside lm, most of which other libraries have.
NEIGHBOURS = {
    "scipy.stats.ttest_ind(x, y, equal_var=False)": "t.test t",
    'levene_test(lm("y ~ g", data)), which needs no normality': "var.test var",
    "scipy.stats.bartlett(x, y)": "bartlett.test bartlett",
    "scipy.stats.pearsonr(x, y)": "cor.test",
    "normality_test(x)": "shapiro.test shapiro",
    "scipy.stats.mannwhitneyu(x, y)": "wilcox.test wilcox",
    "scipy.stats.kruskal(x, y)": "kruskal.test kruskal",
    "scipy.stats.chi2_contingency([[12, 5], [7, 9]])": "chisq.test chisq",
    (
        'statsmodels.formula.api.glm("k ~ x", data, '
        "family=statsmodels.api.families.Poisson()).fit()"
    ): "glm",
    'statsmodels.formula.api.mixedlm("y ~ x", data, groups="id").fit()': "lmer lme",
    'lm("y ~ ns(x, 4)", data), for a spline without a penalty': "gam",
    "lowess(x, y), for one predictor": "loess",
}


def _plain(name: str) -> str:
    return name.replace("_", "").replace(".", "").casefold()


def _pointer(table: Mapping[str, str], name: str) -> str:
    found = (ours for ours, theirs in table.items() if _plain(name) in map(_plain, theirs.split()))
    return next((f" Use {ours}." for ours in found), "")


def misspelling(name: str, functions: Iterable[str]) -> str:
    """A sentence that offers the function that was meant, but only for a slip of the keys.

    Two functions with similar names, as glm and lm have, may do quite different jobs.
    """
    typed, known = _plain(name), {_plain(function): function for function in functions}
    alike = [word for word in known if word[:1] == typed[:1]]
    swapped = [word for word in alike if sorted(word) == sorted(typed)]
    nearest = difflib.get_close_matches(typed, alike, 1, 0.85) or swapped
    return f" Did you mean {known[nearest[0]]!r}?" if nearest else ""


def model_guess(name: str, offered: list[str]) -> str:
    """A sentence on what to type for an attribute that a model lacks, given those that it has."""
    if name == "fit":
        return " It is already fitted."
    usable = {k: v for k, v in OF_MODELS.items() if k[2:].split("(")[0] in offered}
    return _pointer(usable, name) or misspelling(name, offered)


def package_guess(name: str, offered: list[str]) -> str:
    """A sentence on what to type for a name that the package lacks, given those that it has."""
    return _pointer(OF_PACKAGE | NEIGHBOURS, name) or misspelling(name, offered)


def argument_guess(asker: str, given: Any) -> str:
    """A sentence on what to type when a function of a model was given something else."""
    is_formula, is_table = isinstance(given, str) and "~" in given, hasattr(given, "columns")
    if asker == "plot()" and (is_formula or is_table):
        return ' To plot the data, use plots.pairs("~ y + x", data).'
    if asker == "plot()" and hasattr(given, "__len__"):
        return " For a scatter plot, use matplotlib.pyplot.scatter(x, y)."
    if is_formula:
        return f" Fit it first, with lm({given!r}, data)."
    if asker == "summary()" and hasattr(given, "describe"):
        return " To summarize the data, use data.describe()."
    return ""
