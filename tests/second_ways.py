"""For each function of a model, a second way to one of its numbers.

Each takes `Facts` about a fit and what the function gave, and returns two values that must be
equal. They use the textbook's formulas in plain NumPy, or another function with code of its own.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

import lmpy

SECOND_WAYS = {}


def second_way(*functions):
    return lambda check: SECOND_WAYS.update(dict.fromkeys(functions, check))


class Facts:
    """A fit, its `data`, a `twin` that holds its rows, and the covariance that was `given`."""

    def __init__(self, m, twin, data, options):
        self.m, self.twin, self.data, self.options = m, twin, data, options
        self.given = {k: options[k] for k in options.keys() & {"vcov", "cluster"}}
        self.b = m.coefficients

    @cached_property
    def v(self):
        return self.m.vcov(self.given.get("vcov"), cluster=self.given.get("cluster"))

    @cached_property
    def w(self):
        weights = self.twin.frame.weights
        return np.ones(len(self.data)) if weights is None else weights

    @cached_property
    def x(self):
        return self.twin.points(None, None, True).jacobian.dense()

    @cached_property
    def e(self):
        return (self.data["y"] - self.twin.predict(self.data)).to_numpy()

    def f(self, *names):
        """The Wald F that some coefficients are zero."""
        b = self.b[list(names)]
        return b @ np.linalg.solve(self.v.loc[b.index, b.index], b) / len(b)

    def se(self, name):
        return self.v.loc[name, name] ** 0.5

    def at(self, **values):
        """The mean prediction when some predictors are set in every row."""
        return self.twin.predict(self.data.assign(**values)).mean()

    # Least squares on the rows of positive weight, each times the root of its weight

    @cached_property
    def kept(self):
        return self.w > 0

    @cached_property
    def rooted(self):
        roots = np.sqrt(self.w[self.kept])
        # A nonlinear fit is least squares on its tangent plane.
        y = self.data["y"].to_numpy() if self.m.is_linear else self.x @ self.b.to_numpy() + self.e
        return self.x[self.kept] * roots[:, None], y[self.kept] * roots

    def rss(self, columns=slice(None), rows=slice(None), more=None):
        x, y = self.rooted
        x = x[:, columns] if more is None else np.column_stack([x, more])
        return np.linalg.lstsq(x[rows], y[rows], rcond=None)[1][0]

    @cached_property
    def hat(self):
        return np.square(np.linalg.qr(self.rooted[0])[0]).sum(axis=1)

    @cached_property
    def r(self):
        return (self.e * np.sqrt(self.w))[self.kept]

    @cached_property
    def without_last(self):
        """The change in the coefficients, and sigma, when the last row is left out."""
        x, y = self.rooted
        b, (rss,) = np.linalg.lstsq(x[:-1], y[:-1], rcond=None)[:2]
        return np.linalg.lstsq(x, y, rcond=None)[0] - b, np.sqrt(rss / (self.m.df_residual - 1))

    @cached_property
    def cook(self):
        return self.r**2 * self.hat / (1 - self.hat) ** 2 / self.m.rank / self.m.sigma() ** 2


def r_squared(x, y):
    x = np.column_stack([np.ones(len(y)), x])
    return 1 - np.var(y - x @ np.linalg.lstsq(x, y, rcond=None)[0]) / np.var(y)


# Reading a fit


@second_way("coef")
def _(k, found):
    if k.m.is_linear:
        return found["x"], k.at(x=1.0) - k.at(x=0.0)
    return found["x"], k.at(u=1.0) - k.at(u=0.0)


@second_way("nobs")
def _(k, found):
    return found, np.count_nonzero(k.w)


@second_way("df_residual")
def _(k, found):
    absorbed = k.data["id"].nunique() if hasattr(k.m, "fixef") else 0
    return found, np.count_nonzero(k.w) - len(k.b) - absorbed


@second_way("fitted")
def _(k, found):
    return found, k.data["y"] - k.m.residuals


@second_way("residuals")
def _(k, found):
    kind = k.options.get("type")
    if kind == "partial":
        return found["x"], k.e + k.b["x"] * (
            k.data["x"] - k.data["x"].mean() * ("(Intercept)" in k.b)
        )
    if kind == "normalized":
        return k.m.correlate(found.to_numpy()) * k.m.error_scale, k.e * np.sqrt(k.w)
    scaled = k.e * np.sqrt(k.w) if kind else k.e
    return found / (np.linalg.norm(found) if kind else 1), scaled / (
        np.linalg.norm(scaled) if kind else 1
    )


@second_way("predict")
def _(k, found):
    if k.options.get("type") == "terms":
        return np.diff(found["x"]), k.b["x"] * np.diff(k.data["x"])
    rows = len(found)
    if found.ndim == 1:
        return found, (k.data["y"] - k.twin.residuals)[:rows]
    variances = np.einsum("ij,jk,ik->i", k.x[:rows], k.v, k.x[:rows])
    if "se_fit" in found:
        return found["se_fit"] ** 2, variances
    is_plain = k.m.covariance_request == (None, None) and not k.m.learns_weights
    multiplier = stats.t.ppf(0.975, k.m.df_residual)
    if is_plain:
        return found["upr"] - found["fit"], multiplier * np.sqrt(variances + k.m.sigma() ** 2)
    return (found["lwr"] + found["upr"]) / 2, k.twin.fitted_values[:rows]


@second_way("augment")
def _(k, found):
    return found["resid"], k.e


@second_way("model_frame")
def _(k, found):
    return found["y"], k.data["y"]


@second_way("model_matrix")
def _(k, found):
    return found["x"], k.data["x"]


@second_way("update")
def _(k, found):
    return found.coefficients, k.b


@second_way("save")
def _(k, found):
    return lmpy.load(k.options["path"]).coefficients, k.b


@second_way("sigma")
def _(k, found):
    if hasattr(k.m, "rss"):
        return found**2, k.w @ k.e**2 / k.m.df_residual
    if k.m.is_correlated:
        return found**2, np.mean(k.m.decorrelate(k.e) ** 2)
    return round(found / (np.median(np.abs(k.e)) / 0.6745), 2), 1


@second_way("deviance")
def _(k, found):
    return found, k.w @ k.e**2


@second_way("log_lik")
def _(k, found):
    if k.m.is_correlated:
        lags = np.abs(np.subtract.outer(*[np.arange(len(k.e))] * 2))
        covariance = k.m.sigma() ** 2 * k.m.parameters["Phi"] ** lags
        return found, stats.multivariate_normal.logpdf(k.e, cov=covariance)
    spread = np.sqrt(np.mean(k.r**2) / k.w[k.kept])
    return found, stats.norm.logpdf(k.e[k.kept], scale=spread).sum()


def parameters(m):
    return m.nobs() - m.df_residual + 1 + m.is_correlated


@second_way("aic")
def _(k, found):
    return found, 2 * parameters(k.m) - 2 * k.m.log_lik()


@second_way("bic")
def _(k, found):
    return found, np.log(k.m.nobs()) * parameters(k.m) - 2 * k.m.log_lik()


@second_way("glance")
def _(k, found):
    if "statistic" in found and "cluster" not in k.given:
        return found["statistic"].item(), k.f(*k.b.index.drop("(Intercept)", errors="ignore"))
    return found["nobs"].iloc[0], np.count_nonzero(k.w)


# Inference


def sequential_f(k):
    """The F of the last term, g, which no other follows."""
    return k.f("gb", "gc")


def f_of(table, term):
    table = table["Within"] if isinstance(table, dict) else table
    return table.filter(regex="^F.value").loc[term].item()


@second_way("summary")
def _(k, found):
    if not hasattr(found, "coefficients"):
        return (
            (f_of(found, "g"), sequential_f(k))
            if "cluster" not in k.given
            else (found["Df"]["g"], 2)
        )
    row = found.coefficients.loc["x"]
    return row.iloc[:2], [k.b["x"], k.se("x")] if len(row) > 1 else [k.b["x"]]


@second_way("tidy")
def _(k, found):
    rows = found.set_index("term")
    if "estimate" not in rows:
        return (
            (rows["statistic"]["g"], sequential_f(k))
            if "cluster" not in k.given
            else (rows["df"]["g"], 2)
        )
    if "conf_low" in rows and "std_error" in rows:
        return rows.loc["x", ["conf_low", "conf_high"]].astype(float), k.m.confint("x").iloc[0]
    if "std_error" in rows:
        return rows["std_error"], np.sqrt(np.diag(k.v))
    return rows["estimate"], k.b


@second_way("vcov")
def _(k, found):
    if k.options.get("type") == "HC3" and hasattr(k.m, "on_columns"):
        scores = k.rooted[0] * (k.r / (1 - k.hat))[:, None]
        bread = np.linalg.inv(k.rooted[0].T @ k.rooted[0])
        return found, bread @ scores.T @ scores @ bread
    difference = k.m.delta_method(f"x - `{k.b.index[-1]}`", vcov=found)["SE"].item()
    contrast = (k.b.index == "x") * 1.0 - (k.b.index == k.b.index[-1])
    return contrast @ found @ contrast, difference**2


@second_way("confint")
def _(k, found):
    lower, upper = found.loc["x"]
    if k.m.interval_types(None)[0] not in ("wald", "anderson-rubin") and not k.options:
        return lower < k.b["x"] < upper, True  # by profile or resampling; see their own tests
    level = 0.05 / len(k.b) if k.options.get("adjust") else 0.05
    return k.m.linear_hypothesis(f"x = {upper}", **k.given).p_value, level


@second_way("delta_method")
def _(k, found):
    return found.iloc[0, :2], [k.b["x"], k.se("x")]


@second_way("linear_hypothesis")
def _(k, found):
    return found.statistic, k.f("x")


@second_way("anova")
def _(k, found):
    if k.options.get("type"):
        return f_of(found, "x"), k.f("x")
    last = [name for name in found.index if name != "Residuals"][-1]
    names = ["gb", "gc"] if last == "g" else [last]
    return f_of(found, last), k.m.linear_hypothesis(names, **k.given).statistic


@second_way("joint_tests")
def _(k, found):
    return found.set_index("model term")["F.ratio"]["x"], k.f("x")


@second_way("ellipse")
def _(k, found):
    away = found.to_numpy() - k.b[found.columns].to_numpy()
    distances = np.einsum(
        "ij,jk,ik->i", away, np.linalg.inv(k.v.loc[found.columns, found.columns]), away
    )
    first, second = found.iloc[0].items()
    test = k.m.linear_hypothesis([f"`{n}` = {value}" for n, value in (first, second)], **k.given)
    return [np.ptp(distances) / distances[0], test.p_value], [0, 0.05]


@second_way("lrtest")
def _(k, found):
    return found.statistic, 2 * (k.m.log_lik() - k.twin.update(". ~ 1").log_lik())


@second_way("emmeans")
def _(k, found):
    at = {"x": k.data["x"].mean(), "z": k.data["z"].mean()}
    if not k.kept.all():  # the covariates' means then depend on the convention
        return np.diff(found["emmean"])[0], k.b["gb"]
    return found["emmean"], [k.at(g=level, **at) for level in "abc"]


@second_way("emmip")
def _(k, found):
    return found.axes[0].lines[0].get_ydata(), k.m.emmeans("g")["emmean"]


@second_way("emtrends")
def _(k, found):
    return found[["x.trend", "SE"]].iloc[0], [k.b["x"], k.se("x")]


@second_way("tukey_hsd")
def _(k, found):
    df = k.m.emmeans("g", **k.given).pairs()["df"].iloc[0]
    p = stats.studentized_range.sf(abs(k.b["gb"]) / k.se("gb") * np.sqrt(2), 3, df)
    return found["g"].loc["b-a", ["diff", "p adj"]], [k.b["gb"], p]


@second_way("avg_slopes", "avg_comparisons")
def _(k, found):
    row = found.set_index("term").loc["x" if k.m.is_linear else "u"]
    return row[["estimate", "std_error"]].astype(float), [k.b["x"], k.se("x")]


@second_way("avg_predictions")
def _(k, found):
    x = k.x[k.kept].mean(axis=0)
    return found[["estimate", "std_error"]].iloc[0], [
        k.twin.fitted_values[k.kept].mean(),
        np.sqrt(x @ k.v @ x),
    ]


@second_way("sphericity")
def _(k, found):
    cells = k.data.assign(e=k.e).pivot_table("e", "id", "g").to_numpy()
    values = np.linalg.eigvalsh(np.cov((cells - cells.mean(axis=1, keepdims=True)).T))
    return found.corrections["GG eps"]["g"], values.sum() ** 2 / (2 * values @ values)


@second_way("model_tables")
def _(k, found):
    return found.grand_mean, np.average(k.data["y"], weights=k.w)


# Resampling and plots


@second_way("simulate")
def _(k, found):
    draws = k.m.simulate(2000, seed=1)[k.kept]
    t = (draws.mean(axis=1) - k.m.fitted_values[k.kept]) / draws.sem(axis=1)
    return [found.index.equals(k.data.index), t.abs().max() < 4.5], [True, True]


@second_way("bootstrap")
def _(k, found):
    return [*found.estimate, *found.se], [*k.b, *found.replicates.std()]


@second_way("cv")
def _(k, found):
    squares = (k.data["y"] - found.predictions) ** 2 * (1 if k.m.learns_weights else k.w)
    return found.mse, squares[k.kept].mean()


@second_way("plot")
def _(k, found):
    if hasattr(k.m, "steps"):  # a penalized fit draws its path
        return len(found.axes[0].lines) >= len(k.b) - 1, True
    return found.axes[0].collections[0].get_offsets()[:, 0], k.m.fitted_values[k.kept]


# The geometry of least squares


@second_way("hatvalues")
def _(k, found):
    return found[k.kept], k.hat


@second_way("rstandard")
def _(k, found):
    return found[k.kept], k.r / k.m.sigma() / np.sqrt(1 - k.hat)


def studentized(k):
    return k.r[-1] / k.without_last[1] / np.sqrt(1 - k.hat[-1])


@second_way("rstudent")
def _(k, found):
    return found.iloc[-1], studentized(k)


@second_way("cooks_distance")
def _(k, found):
    change = k.rooted[0] @ k.without_last[0]
    return found.iloc[-1], change @ change / k.m.rank / k.m.sigma() ** 2


@second_way("dffits")
def _(k, found):
    return found.iloc[-1], k.rooted[0][-1] @ k.without_last[0] / k.without_last[1] / k.hat[
        -1
    ] ** 0.5


@second_way("dfbeta")
def _(k, found):
    return found.iloc[-1], k.without_last[0]


@second_way("dfbetas")
def _(k, found):
    unscaled = np.diag(np.linalg.inv(k.rooted[0].T @ k.rooted[0]))
    return found.iloc[-1], k.without_last[0] / k.without_last[1] / np.sqrt(unscaled)


@second_way("covratio")
def _(k, found):
    return found.iloc[-1], (k.without_last[1] / k.m.sigma()) ** (2 * k.m.rank) / (1 - k.hat[-1])


@second_way("influence")
def _(k, found):
    return found.sigma.iloc[-1], k.without_last[1]


@second_way("influence_measures")
def _(k, found):
    return found["cook.d"][k.kept], k.cook


@second_way("most_influential")
def _(k, found):
    return found["cooks_distance"], np.sort(k.cook)[:-11:-1]


@second_way("outlier_test")
def _(k, found):
    return abs(found["rstudent"].iloc[0]), k.m.rstudent().abs().max()


@second_way("effects")
def _(k, found):
    return np.abs(found.iloc[: k.m.rank]), np.abs(np.linalg.qr(k.rooted[0])[0].T @ k.rooted[1])


@second_way("alias")
def _(k, found):
    return "Complete" in str(found), np.linalg.matrix_rank(k.x) < len(k.b)


def correlations(k):
    covariance = np.cov(k.x[:, 1:].T, aweights=k.w)
    return covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))


@second_way("collinearity")
def _(k, found):
    return found.eigenvalues, np.linalg.eigvalsh(correlations(k))[::-1]


@second_way("vif")
def _(k, found):
    return found.iloc[0, 0], np.linalg.inv(correlations(k))[0, 0]


@second_way("drop1")
def _(k, found):
    return found["RSS"]["x"], k.rss(k.b.index != "x")


@second_way("add1")
def _(k, found):
    return found["RSS"]["u"], k.rss(more=(k.data["u"] * np.sqrt(k.w))[k.kept])


@second_way("step")
def _(k, found):
    return found.deviance(), k.rss(k.b.index.isin(found.coefficients.index))


@second_way("select_then_infer")
def _(k, found):
    used = k.data.index.isin(found.fitted_values.index)
    return found.coefficients, k.m.update(found.formula, subset=used).coefficients


@second_way("regsubsets")
def _(k, found):
    return found.table["rss"].iloc[0], min(k.rss([0, j]) for j in range(1, len(k.b)))


@second_way("extract_aic")
def _(k, found):
    return found[1], len(k.r) * np.log(k.rss() / len(k.r)) + 2 * len(k.b)


@second_way("mallows_cp")
def _(k, found):
    return found, k.rss() - len(k.r) + 2 * len(k.b)


@second_way("bptest")
def _(k, found):
    predictors = k.x[k.kept, 1:] if k.m.is_linear else k.data[["u", "z"]]
    return found.statistic, len(k.r) * r_squared(predictors, k.r**2)


@second_way("ncv_test")
def _(k, found):
    scaled = k.r**2 / np.mean(k.r**2)
    explained = r_squared(k.m.fitted_values[k.kept], scaled) * np.var(scaled) * len(scaled)
    return found.statistic, explained / 2


@second_way("dwtest")
def _(k, found):
    return found.statistic, np.sum(np.diff(k.r) ** 2) / (k.r @ k.r)


@second_way("bgtest")
def _(k, found):
    return found.statistic, len(k.r) * (1 - k.rss(more=np.append(0, k.r[:-1])) / k.rss())


@second_way("resettest")
def _(k, found):
    powers = np.power.outer(k.m.fitted_values.to_numpy(), [2, 3]) * np.sqrt(k.w)[:, None]
    left = k.rss(more=powers[k.kept])
    return found.statistic, (k.rss() - left) / 2 / (left / (k.m.df_residual - 2))


@second_way("normality_test")
def _(k, found):
    return found.statistic, stats.shapiro(k.r).statistic


@second_way("levene_test")
def _(k, found):
    return found.statistic, stats.levene(
        *(y for _, y in k.data["y"].groupby(k.data["g"]))
    ).statistic


@second_way("diagnose")
def _(k, found):
    return f"{np.count_nonzero(k.w)} rows" in str(found), True


@second_way("boxcox")
def _(k, found):
    return found.profile.idxmax(), round(found.lambda_, 1)


def of_each_fit(function, found, fits, options):
    """What a set of fits gave, and the same numbers from each of its fits in turn."""
    each = [getattr(lmpy, function)(fit, **options) for fit in fits.values()]
    if function == "summary":
        tables = [one if isinstance(one, pd.DataFrame) else one.coefficients for one in each]
        whole = found.coefficients if hasattr(found, "coefficients") else None
        own = [one.coefficients for one in found.values()] if whole is None else [whole]
        return np.vstack(own)[:, :4], np.vstack(tables)[:, :4]
    if function in ("tidy", "glance", "confint"):
        return found.select_dtypes("number"), pd.concat(each).select_dtypes("number")
    if function == "vcov":
        return np.diag(found), np.concatenate([np.diag(one) for one in each])
    if function in ("coef", "fitted", "residuals", "predict"):
        if hasattr(fits, "group_name"):
            rows = pd.concat(each, axis=1).T if function == "coef" else pd.concat(each)
            return found, rows.reindex(found.index) if function != "coef" else rows
        return found, pd.concat(each, axis=1)
    return np.broadcast_to(found, len(each)), each
