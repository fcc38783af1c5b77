"""lmpy's words for the names that users of R, statsmodels and scikit-learn try first."""

_OF_MODELS = {
    "m.coefficients": "params coef_ coefs intercept_",
    "m.tidy()": "pvalues tvalues bse std_errors",
    "m.residuals": "resid",
    "m.fitted_values": "fittedvalues",
    "m.r_squared": "rsquared r2 score",
    "m.adj_r_squared": "rsquared_adj",
    "m.confint()": "conf_int",
    "m.vcov()": "cov_params",
    "m.df_residual": "df_resid",
    "m.log_lik()": "llf logLik",
    "m.deviance()": "ssr",
    "m.sigma() ** 2": "scale mse_resid",
    "m.summary().fstatistic": "fvalue f_pvalue fstatistic",
    "m.influence()": "get_influence",
    "m.predict(interval=...)": "get_prediction",
    "m.summary(vcov=...)": "get_robustcov_results summary2",
    "m.linear_hypothesis()": "f_test t_test wald_test",
    "m itself: it is already fitted": "fit",
}
_OF_PACKAGE = {
    "aic": "AIC",
    "bic": "BIC",
    "residuals": "resid",
    "coef": "coefficients",
    "fitted": "fitted_values",
    "lm": "ols OLS wls WLS",
    "anova": "Anova anova_lm waldtest",
    "vcov": "vcovHC vcovCL vcovHAC NeweyWest hccm",
    "summary(m, vcov=...)": "coeftest",
    "step": "stepAIC",
    "bootstrap": "boot Boot",
    "ridge": "lm_ridge",
    "lasso": "glmnet cv_glmnet",
    "lad": "rq",
    "influence": "lm_influence",
    "model_table": "stargazer modelsummary etable",
}


def _guess(words: dict[str, str], name: str) -> str:
    return next((f" Use {ours}." for ours, theirs in words.items() if name in theirs.split()), "")


def model_guess(name: str) -> str:
    """A sentence that gives lmpy's word for an attribute of a model, or nothing."""
    return _guess(_OF_MODELS, name)


def package_guess(name: str) -> str:
    """The same for a name in the package."""
    return _guess(_OF_PACKAGE, name)
