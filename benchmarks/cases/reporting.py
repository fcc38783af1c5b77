"""Marginal means, Tukey's differences, broom's tables and exports. The fit is not timed."""

from functools import partial

import pandas as pd

from benchmarks.frames import additive, grouped, labels, numeric
from benchmarks.harness import Case, Side

# Each call pays for its own table of the studentized range.
COLD = "from lmpy.marginal.studentized_range import _log_ratio; _log_ratio.cache_clear()"
CROSSED = "y ~ g * x1 + h + x2"


def two_factors(n: int, levels: int) -> pd.DataFrame:
    """`grouped` with a second factor h of four levels."""
    return grouped(n, levels).assign(h=labels(n, 4, seed=1))


def ours(formula: str, code: str, answer: str) -> Side:
    """Code run on a fresh fit m."""
    return Side(code, answer, f"m = lm({formula!r}, d); {COLD}")


def theirs(formula: str, code: str, answer: str, fit: str = "lm") -> Side:
    """R code run on a fit m. R keeps nothing in its fits, so one will do."""
    return Side(code, answer, f"if (!exists('m')) m <- {fit}({formula}, d)")


def marginal(n: int, levels: int) -> list[Case]:
    """Means, their pairs, trends and Tukey's table."""
    data, size = partial(two_factors, n, levels), f"{n:,} rows, {levels} levels"
    means, tested = "emmeans::emmeans(m, 'g')", "out[['estimate', 'SE', 'p.value']]"
    trends = "summary(emmeans::emtrends(m, 'g', var = 'x1'))"
    return [
        Case(
            f"emmeans, {size}",
            data,
            ours(CROSSED, "emmeans(m, 'g')", "out.iloc[:, 1:]"),
            {"emmeans": theirs(CROSSED, f"summary({means})", "as.data.frame(out)[-1]")},
        ),
        Case(
            f"emmeans and Tukey pairs, {size}",
            data,
            ours(CROSSED, "emmeans(m, 'g').pairs()", tested),
            {
                "emmeans": theirs(
                    CROSSED, f"summary(pairs({means}))", "as.data.frame(out)[c(2, 3, 6)]"
                )
            },
            rtol=1e-3,  # above 25,000 degrees of freedom, R's ptukey takes them as infinite
        ),
        Case(
            f"emtrends, {size}",
            data,
            ours(CROSSED, "emtrends(m, 'g', var='x1')", "out.iloc[:, 1:]"),
            {"emmeans": theirs(CROSSED, trends, "as.data.frame(out)[-1]")},
        ),
        Case(
            f"tukey_hsd, {size}",
            data,
            ours("y ~ g", "tukey_hsd(m, 'g')", "out"),
            {"R": theirs("y ~ g", "TukeyHSD(m, 'g')$g", "out", "aov")},
            rtol=1e-3,  # R's qtukey is good to about four digits
        ),
    ]


def plot(n: int, levels: int) -> Case:
    """An interaction plot, drawn to a PNG file of 560 x 400 pixels."""
    draw = "(f := emmip(m, 'h ~ g')).savefig(io.BytesIO(), dpi=100)"
    setup = f"import io, matplotlib.pyplot as plt; plt.close('all'); m = lm({CROSSED!r}, d)"
    r = "png(tempfile(), 560, 400); print(p <- emmeans::emmip(m, h ~ g, CIs = TRUE)); dev.off()"
    return Case(
        f"emmip, {n:,} rows, {levels} levels",
        partial(two_factors, n, levels),
        Side(draw, "np.sort([line.get_ydata() for line in f.axes[0].lines], axis=None)", setup),
        {"emmeans": theirs(CROSSED, r, "sort(p$data$yvar)")},
    )


def broom(n: int, p: int) -> list[Case]:
    """tidy, glance, augment and a table of three models."""
    data, f, size = partial(numeric, n, p), additive(p), f"{n:,} x {p}"
    formulas = [additive(k) for k in (1, 2, p)]
    fits = f"import statsmodels.formula.api as smf; ms = [smf.ols(f, d).fit() for f in {formulas}]"
    return [
        Case(
            f"tidy, {size}",
            data,
            ours(f, "tidy(m, conf_int=True)", "out.iloc[:, 1:]"),
            {"broom": theirs(f, "broom::tidy(m, conf.int = TRUE)", "out[-1]")},
        ),
        Case(
            f"glance, {size}",
            data,
            ours(f, "glance(m)", "out"),
            {"broom": theirs(f, "broom::glance(m)", "unlist(out)")},
        ),
        Case(
            f"augment, {size}",
            data,
            ours(f, "augment(m)", "out.iloc[:100]"),
            {"broom": theirs(f, "broom::augment(m)", "out[1:100, ]")},
        ),
        Case(
            f"model_table as LaTeX, 3 models, {size}",
            data,
            Side(
                "(t := model_table(ms)).to_latex()",
                "t.to_frame().iloc[1].str.strip('*').astype(float).round(3)",
                f"ms = [lm(f, d) for f in {formulas}]",
            ),
            python={
                "statsmodels": Side(
                    "(t := summary_col(ms, '%.3f', stars=True)).as_latex()",
                    "t.tables[0].iloc[0].str.strip('*').astype(float)",
                    f"from statsmodels.iolib.summary2 import summary_col; {fits}",
                )
            },
        ),
    ]


def summary_exports(n: int, p: int) -> list[Case]:
    """A summary in the formats that statsmodels also writes. The layouts differ."""
    f = additive(p)
    fit = f"import statsmodels.formula.api as smf; m = smf.ols({f!r}, d).fit()"
    return [
        Case(
            f"summary as {name}, {n:,} x {p}",
            partial(numeric, n, p),
            ours(f, f"summary(m).to_{name.lower()}()", "len(out)"),
            python={"statsmodels": Side(f"m.summary().as_{name.lower()}()", "len(out)", fit)},
            rtol=None,
        )
        for name in ("LaTeX", "HTML")
    ]


def office_exports(n: int, p: int) -> list[Case]:
    """A table of n rows, beside the usual way to put a DataFrame in a workbook or a document."""
    data, size = partial(numeric, n, p), f"{n:,} x {p}"
    setup = "import docx, io; file = io.BytesIO(); t = result_table(d)"
    cells = "pd.read_excel(file)"
    words = "[[c.text for c in row.cells] for row in docx.Document(file).tables[0].rows[1:]]"
    by_hand = (
        f"{setup}\ndef write():\n"
        "    table = (document := docx.Document()).add_table(0, d.shape[1])\n"
        "    for row in [d.columns, *d.to_numpy().round(6)]:\n"
        "        for cell, value in zip(table.add_row().cells, row): cell.text = str(value)\n"
        "    document.save(file)"
    )
    return [
        Case(
            f"table to Excel, {size}",
            data,
            Side("t.to_excel(file)", cells, setup),
            python={"pandas": Side("d.to_excel(file, index=False)", cells, setup)},
        ),
        Case(
            f"table to Word, {size}",
            data,
            Side("t.to_docx(file)", words, setup),
            python={"python-docx": Side("write()", words, by_hand)},
            rtol=None,  # each rounds in its own way
        ),
    ]


CASES = [
    *marginal(200, 3),
    *marginal(100_000, 50),
    plot(200, 3),
    plot(100_000, 20),
    *broom(200, 3),
    *broom(300_000, 10),
    *summary_exports(200, 10),
    *office_exports(1000, 6),
]
