"""rlm, lad, ridge, lasso, pcr and iterative_wls, each on a small and a large input."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import lmpy
from benchmarks.frames import additive, numeric
from benchmarks.harness import Case, RSide, Side

SMALL = (200, 5)
PENALTIES = "10^seq(-2, 3, length = 50)", np.logspace(-2, 3, 50)
# R has no iterative_wls, so its peer is the loop that an analyst would write for the same model.
R_LOOP = """
m <- lm(y ~ x1, d); v <- rep(sigma(m)^2, nrow(d))
repeat {
  z <- log(resid(m)^2 / (1 - hatvalues(m)) + 0.02 * v)
  v <- exp(%s)
  v <- v * sum(resid(m)^2 / v) / m$df.residual
  last <- fitted(m)
  m <- lm(y ~ x1, d, weights = 1 / v)
  if (sum((fitted(m) - last)^2 / v) < 1e-6) break
}
coef(m)"""


def heavy_tailed(n: int, p: int) -> pd.DataFrame:
    """`numeric` with outliers in the response."""
    frame = numeric(n, p)
    return frame.assign(y=frame["y"] + np.random.default_rng(3).standard_t(2, n))


def correlated(n: int, p: int) -> pd.DataFrame:
    """`numeric` with a part that all predictors share, and ten folds."""
    frame, common = numeric(n, p), np.random.default_rng(4).normal(size=n)
    shared = {name: frame[name] + common for name in frame.columns[1:]}
    return frame.assign(**shared, fold=np.arange(n) % 10 + 1)


def fanning(n: int, p: int) -> pd.DataFrame:
    """y = 3 - 2 x1, with noise of standard deviation 1 + x1^2 / 2."""
    rng = np.random.default_rng(5)
    x = rng.normal(0, 3, n)
    return pd.DataFrame({"x1": x, "y": 3 - 2 * x + rng.normal(size=n) * (1 + x**2 / 2)})


def pair(
    name: str,
    data: Callable[[int, int], pd.DataFrame],
    large: tuple[int, int],
    ours: Side,
    peers: dict[str, RSide],
    **options: float,
) -> list[Case]:
    """A small and a large case. lmpy's side takes a formula and data; in R, F is the formula."""

    def case(n: int, p: int) -> Case:
        formula = additive(p)
        r = {k: RSide(v.code.replace("(F,", f"({formula},"), v.answer) for k, v in peers.items()}
        python = Side(partial(ours.run, formula), ours.answer)
        return Case(f"{name}, {n:,} x {p}", partial(data, n, p), python, r, **options)

    return [case(SMALL[0], min(SMALL[1], large[1])), case(*large)]


def wide() -> pd.DataFrame:
    """Ten of 4,000 correlated predictors matter."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 4000)) + 0.5 * rng.normal(size=(120, 1))
    y = x[:, :10].sum(axis=1) + 2 * rng.normal(size=120)
    return pd.DataFrame(np.column_stack([y, x]), columns=["y", *(f"x{j}" for j in range(4000))])


def glmnet(function: str, arguments: str) -> str:
    """glmnet from the formula, since it takes only a matrix."""
    return f"glmnet::{function}(model.matrix(F, d)[, -1], d$y, {arguments})"


CASES = [
    *pair(
        "rlm and summary",
        heavy_tailed,
        (10**6, 10),
        Side(lambda f, d: lmpy.rlm(f, d).summary().coefficients),
        {"MASS": RSide("coef(summary(MASS::rlm(F, d)))")},
    ),
    *pair(
        "lad",
        heavy_tailed,
        (200_000, 10),
        Side(lambda f, d: lmpy.lad(f, d).coefficients),
        {
            f"rq {method}": RSide(f"coef(quantreg::rq(F, data = d, method = '{method}'))")
            for method in ("fn", "pfn")
        },
        rtol=1e-4,
    ),
    *pair(
        "ridge, 50 penalties by GCV",
        correlated,
        (200_000, 20),
        Side(lambda f, d: lmpy.ridge(f, d, lambda_=PENALTIES[1]).coefficients),
        {
            "MASS": RSide(
                f"m <- MASS::lm.ridge(F, d, lambda = {PENALTIES[0]}); coef(m)[which.min(m$GCV), ]"
            )
        },
    ),
    *pair(
        "lasso, one penalty",
        correlated,
        (10**6, 20),
        Side(lambda f, d: lmpy.lasso(f, d, lambda_=0.05).coefficients),
        {"glmnet": RSide(f"coef({glmnet('glmnet', 'lambda = 0.05, thresh = 1e-14')})")},
        rtol=1e-3,
    ),
    *(
        case
        for name, alpha in (("lasso", 1), ("elastic net", 0.5))
        for case in pair(
            f"{name}, path and 10 folds",
            correlated,
            (100_000, 50),
            Side(
                partial(lmpy.lasso, alpha=alpha, folds="fold"), lambda out: out.table.CV.iloc[:30]
            ),
            {
                "glmnet": RSide(
                    glmnet("cv.glmnet", f"alpha = {alpha}, foldid = d$fold"), "out$cvm[1:30]"
                )
            },
            rtol=2e-2,  # glmnet interpolates each fold's own path
        )
    ),
    *(
        Case(
            f"{name}, path and 10 folds, 120 x 4,000",
            wide,
            Side(
                partial(lmpy.lasso, "y ~ .", alpha=alpha, folds=np.arange(120) % 10),
                lambda out: out.table.CV,
            ),
            {
                "glmnet": RSide(
                    f"glmnet::cv.glmnet(as.matrix(d[-1]), d$y, alpha = {alpha}, "
                    "foldid = 0:119 %% 10 + 1)",
                    "out$cvm",
                )
            },
            goal=1,
            rtol=5e-2,  # glmnet interpolates each fold's own path, and stops short of the optimum
        )
        for name, alpha in (("lasso", 1), ("elastic net", 0.5))
    ),
    *pair(
        "pcr, 10 folds",
        correlated,
        (100_000, 20),
        Side(partial(lmpy.pcr, scale=True, folds="fold"), lambda out: out.table.CV.iloc[1:]),
        {
            "pls": RSide(
                "pls::pcr(F, data = d, scale = TRUE, validation = 'CV', "
                "segments = split(seq_len(nrow(d)), d$fold))",
                "out$validation$PRESS / nrow(d)",
            )
        },
    ),
    *pair(
        "iterative_wls, formula",
        fanning,
        (200_000, 1),
        Side(lambda f, d: lmpy.iterative_wls(f, d, variance="~ abs(x1)").coefficients),
        {"R loop": RSide(R_LOOP % "fitted(lm(z ~ abs(x1), d))")},
        rtol=1e-3,
    ),
    *pair(
        "iterative_wls, spline",
        fanning,
        (100_000, 1),
        Side(lambda f, d: lmpy.iterative_wls(f, d).coefficients),
        {"R loop": RSide(R_LOOP % "predict(smooth.spline(d$x1, z, nknots = 12), d$x1)$y")},
        rtol=2e-2,  # the two choose their smoothness by slightly different rules
    ),
]
