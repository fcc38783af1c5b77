"""Designed experiments: error strata, several responses, and simultaneous comparisons."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import lmpy
from benchmarks.harness import Case, RSide, Side
from benchmarks.sides import after_lm
from lmpy.inference import multivariate_t


def repeated(subjects: int, times: int = 5, tasks: int = 1) -> pd.DataFrame:
    """Subjects in four groups, each measured at every time on every task."""
    rng = np.random.default_rng(0)
    subject, time, task = np.indices((subjects, times, tasks)).reshape(3, -1)
    labels = {"id": subject, "g": subject % 4, "time": time, "task": task}
    frame = pd.DataFrame({name: pd.Categorical(codes) for name, codes in labels.items()})
    y, u, v = rng.normal(size=(3, len(frame))) + rng.normal(size=subjects)[subject]
    return frame.assign(y=y + time / 50, u=u, v=v, x=rng.normal(size=len(frame)))


def strata(name: str, formula: str, data: partial[pd.DataFrame], goal: float) -> Case:
    """The tables of every stratum."""
    ours = Side(
        lambda d: lmpy.aov(formula, d).summary(), lambda out: pd.concat(out.values())["Sum Sq"]
    )
    theirs = RSide(f"summary(aov({formula}, d))", "unlist(lapply(out, \\(s) s[[1]][['Sum Sq']]))")
    return Case(name, data, ours, {"R": theirs}, goal=goal)


def by_group(d: pd.DataFrame, factor: str) -> list[np.ndarray]:
    """The response in each level of a factor, as SciPy takes it."""
    return [part.to_numpy() for _, part in d.y.groupby(d[factor], observed=True)]


def cold(d: pd.DataFrame) -> pd.DataFrame:
    """Make each call pay for its own table of the multivariate t distribution."""
    multivariate_t._log_ratio.cache_clear()
    return d


def p_values(out: pd.DataFrame) -> pd.Series:
    """The p-values of a table of contrasts."""
    return out["p.value"]


def statistic(out) -> float:
    """The statistic of a test."""
    return out.statistic


SEVERAL = "cbind(y, u, v) ~ g * time + x"
SPLIT_PLOT = "y ~ g * time + Error(id/time)"


def missed_visits(subjects: int) -> pd.DataFrame:
    """Repeated measures without one visit in twenty."""
    return repeated(subjects).sample(frac=0.95, random_state=0)


CASES = [
    Case(
        "aov, 2,000 subjects with missed visits",
        partial(missed_visits, 2000),
        Side(lambda d: lmpy.aov(SPLIT_PLOT, d).anova(type=3), lambda out: out["F value"]),
        {
            "lmerTest": RSide(
                "anova(lmerTest::lmer(y ~ g * time + (1 | id), d))", "out[['F value']]"
            )
        },
        goal=2,
        rtol=1e-3,
    ),
    strata("aov, 200 subjects x 5", SPLIT_PLOT, partial(repeated, 200), 20),
    strata(
        "aov, 200 subjects x 5, Error(id)", "y ~ g * time + Error(id)", partial(repeated, 200), 2
    ),
    strata(
        "aov, 200 subjects x 4 x 3",
        "y ~ g * time * task + Error(id/(time * task))",
        partial(repeated, 200, 4, 3),
        20,
    ),
    Case(
        "emmeans with strata, 200 subjects x 5",
        partial(repeated, 200),
        Side(
            lambda m: lmpy.emmeans(m, "g", by="time").pairs(),
            lambda out: out["SE"],
            partial(lmpy.aov, SPLIT_PLOT, pool=True),  # as emmeans does
        ),
        {
            "emmeans": RSide(
                'summary(pairs(emmeans::emmeans(m, "g", by = "time")))',
                "out$SE",
                f"if (!exists('m')) m <- aov({SPLIT_PLOT}, d, "
                "contrasts = list(g = contr.sum, time = contr.sum))",
            )
        },
    ),
    Case(
        "manova, 1e5 x 3 responses",
        partial(repeated, 20_000),
        Side(lambda d: lmpy.manova(SEVERAL, d).summary(), lambda out: out["Pillai"]),
        {"R": RSide(f"summary(manova({SEVERAL}, d))", "out$stats[, 'Pillai']")},
    ),
    Case(
        "Dunnett's test, 10 groups",
        partial(repeated, 20, 10),
        Side(
            lambda d: lmpy.emmeans(lmpy.lm("y ~ time", d), "time").contrast("dunnett"),
            p_values,
            cold,
        ),
        {
            "multcomp": RSide(
                'summary(multcomp::glht(lm(y ~ time, d), multcomp::mcp(time = "Dunnett")))',
                "out$test$pvalues",
            )
        },
        {
            "SciPy": Side(
                lambda groups: stats.dunnett(*groups[1:], control=groups[0]),
                lambda out: out.pvalue,
                partial(by_group, factor="time"),
            )
        },
        rtol=1e-2,
    ),
    Case(
        "mvt, 15 pairs with a covariate",
        partial(repeated, 20, 6),
        Side(
            lambda d: lmpy.emmeans(lmpy.lm("y ~ time + x", d), "time").pairs("mvt"), p_values, cold
        ),
        {
            "multcomp": RSide(
                'summary(multcomp::glht(lm(y ~ time + x, d), multcomp::mcp(time = "Tukey")))',
                "out$test$pvalues",
            )
        },
        rtol=1e-2,
    ),
    Case(
        "levene_test, 1e6",
        partial(repeated, 200_000),
        Side(partial(lmpy.levene_test, "y ~ g"), statistic),
        {"car": RSide("car::leveneTest(y ~ g, d)", "out[1, 2]")},
        {"SciPy": Side(lambda d: stats.levene(*by_group(d, "g")), statistic)},
    ),
    Case(
        "oneway_test, 1e6",
        partial(repeated, 200_000),
        Side(partial(lmpy.oneway_test, "y ~ g"), statistic),
        {"R": RSide("oneway.test(y ~ g, d)", "out$statistic")},
    ),
    Case(
        "joint_tests, 1e5",
        partial(repeated, 20_000),
        after_lm(
            "y ~ g * time",
            lambda m: lmpy.joint_tests(m, by="time"),
            lambda out: out["F.ratio"].round(3),
        ),
        {
            "emmeans": RSide(
                'emmeans::joint_tests(m, by = "time")', "out$F.ratio", "m <- lm(y ~ g * time, d)"
            )
        },
    ),
]
