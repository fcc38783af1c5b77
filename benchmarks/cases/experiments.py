"""Designed experiments: error strata, several responses, and simultaneous comparisons."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import Case, Side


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
    ours = Side(f"aov({formula!r}, d).summary()", "pd.concat(out.values())['Sum Sq']")
    theirs = Side(f"summary(aov({formula}, d))", "unlist(lapply(out, \\(s) s[[1]][['Sum Sq']]))")
    return Case(name, data, ours, {"R": theirs}, goal=goal)


SEVERAL = "cbind(y, u, v) ~ g * time + x"
SPLIT_PLOT = "y ~ g * time + Error(id/time)"
CELLS = "groups = [part.to_numpy() for _, part in d.y.groupby(d.g, observed=True)]"
SCIPY = f"from scipy import stats; {CELLS}"

CASES = [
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
        Side('emmeans(m, "g", by="time").pairs()', "out['SE']", f"m = aov({SPLIT_PLOT!r}, d)"),
        {
            "emmeans": Side(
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
        Side(f"manova({SEVERAL!r}, d).summary()", "out['Pillai']"),
        {"R": Side(f"summary(manova({SEVERAL}, d))", "out$stats[, 'Pillai']")},
    ),
    Case(
        "Dunnett's test, 10 groups",
        partial(repeated, 20, 10),
        Side(
            'emmeans(lm("y ~ time", d), "time").contrast("dunnett")',
            "out['p.value']",
            "lmpy.marginal.multivariate_t._log_ratio.cache_clear()",
        ),
        {
            "multcomp": Side(
                'summary(multcomp::glht(lm(y ~ time, d), multcomp::mcp(time = "Dunnett")))',
                "out$test$pvalues",
            )
        },
        {
            "SciPy": Side(
                "stats.dunnett(*groups[1:], control=groups[0])",
                "out.pvalue",
                SCIPY.replace("d.g", "d.time"),
            )
        },
        rtol=1e-2,
    ),
    Case(
        "mvt, 15 pairs with a covariate",
        partial(repeated, 20, 6),
        Side(
            'emmeans(lm("y ~ time + x", d), "time").pairs("mvt")',
            "out['p.value']",
            "lmpy.marginal.multivariate_t._log_ratio.cache_clear()",
        ),
        {
            "multcomp": Side(
                'summary(multcomp::glht(lm(y ~ time + x, d), multcomp::mcp(time = "Tukey")))',
                "out$test$pvalues",
            )
        },
        rtol=1e-2,
    ),
    Case(
        "levene_test, 1e6",
        partial(repeated, 200_000),
        Side('levene_test("y ~ g", d)', "out.statistic"),
        {"car": Side("car::leveneTest(y ~ g, d)", "out[1, 2]")},
        {
            "SciPy": Side(
                "stats.levene(*(part.to_numpy() for _, part in d.y.groupby(d.g, observed=True)))",
                "out.statistic",
                "from scipy import stats",
            )
        },
    ),
    Case(
        "oneway_test, 1e6",
        partial(repeated, 200_000),
        Side('oneway_test("y ~ g", d)', "out.statistic"),
        {"R": Side("oneway.test(y ~ g, d)", "out$statistic")},
    ),
    Case(
        "joint_tests, 1e5",
        partial(repeated, 20_000),
        Side('joint_tests(m, by="time")', "out['F.ratio'].round(3)", 'm = lm("y ~ g * time", d)'),
        {
            "emmeans": Side(
                'emmeans::joint_tests(m, by = "time")', "out$F.ratio", "m <- lm(y ~ g * time, d)"
            )
        },
    ),
]
