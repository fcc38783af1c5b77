"""Marginal means, Tukey's differences, broom's tables and exports. The fit is not timed."""

import io
from collections.abc import Callable
from functools import partial

import docx
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from statsmodels.iolib.summary2 import summary_col

import lmpy
from benchmarks.frames import additive, grouped, labels, numeric
from benchmarks.harness import Case, Side, unchanged
from benchmarks.sides import after_r_fit
from lmpy.inference import studentized_range

plt.switch_backend("Agg")
CROSSED = "y ~ g * x1 + h + x2"


def two_factors(n: int, levels: int) -> pd.DataFrame:
    """`grouped` with a second factor h of four levels."""
    return grouped(n, levels).assign(h=labels(n, 4, seed=1))


def ours(formula: str, run: Callable, answer: Callable = unchanged) -> Side:
    """A function of a fresh fit. Each call pays for its own table of the studentized range."""

    def prepare(d: pd.DataFrame):
        studentized_range._log_ratio.cache_clear()
        plt.close("all")
        return lmpy.lm(formula, d)

    return Side(run, answer, prepare)


def unlabelled(table: pd.DataFrame) -> pd.DataFrame:
    """A table without its first column, which holds labels."""
    return table.iloc[:, 1:]


def marginal(n: int, levels: int) -> list[Case]:
    """Means, their pairs, trends and Tukey's table."""
    data, size = partial(two_factors, n, levels), f"{n:,} rows, {levels} levels"
    means, tested = "emmeans::emmeans(m, 'g')", ["estimate", "SE", "p.value"]
    trends = "summary(emmeans::emtrends(m, 'g', var = 'x1'))"
    return [
        Case(
            f"emmeans, {size}",
            data,
            ours(CROSSED, lambda m: lmpy.emmeans(m, "g"), unlabelled),
            {"emmeans": after_r_fit(CROSSED, f"summary({means})", "as.data.frame(out)[-1]")},
        ),
        Case(
            f"emmeans and Tukey pairs, {size}",
            data,
            ours(CROSSED, lambda m: lmpy.emmeans(m, "g").pairs(), lambda out: out[tested]),
            {
                "emmeans": after_r_fit(
                    CROSSED, f"summary(pairs({means}))", "as.data.frame(out)[c(2, 3, 6)]"
                )
            },
            rtol=1e-3,  # above 25,000 degrees of freedom, R's ptukey takes them as infinite
        ),
        Case(
            f"emtrends, {size}",
            data,
            ours(CROSSED, lambda m: lmpy.emtrends(m, "g", var="x1"), unlabelled),
            {"emmeans": after_r_fit(CROSSED, trends, "as.data.frame(out)[-1]")},
        ),
        Case(
            f"tukey_hsd, {size}",
            data,
            ours("y ~ g", lambda m: lmpy.tukey_hsd(m, "g")),
            {"R": after_r_fit("y ~ g", "TukeyHSD(m, 'g')$g", "out", "aov")},
            rtol=1e-3,  # R's qtukey is good to about four digits
        ),
    ]


def plot(n: int, levels: int) -> Case:
    """An interaction plot, drawn to a PNG file of 560 x 400 pixels."""

    def draw(m):
        figure = lmpy.emmip(m, "h ~ g")
        figure.savefig(io.BytesIO(), dpi=100)
        return figure

    r = "png(tempfile(), 560, 400); print(p <- emmeans::emmip(m, h ~ g, CIs = TRUE)); dev.off()"
    return Case(
        f"emmip, {n:,} rows, {levels} levels",
        partial(two_factors, n, levels),
        ours(
            CROSSED,
            draw,
            lambda f: np.sort([line.get_ydata() for line in f.axes[0].lines], axis=None),
        ),
        {"emmeans": after_r_fit(CROSSED, r, "sort(p$data$yvar)")},
    )


def broom(n: int, p: int) -> list[Case]:
    """tidy, glance, augment and a table of three models."""
    data, f, size = partial(numeric, n, p), additive(p), f"{n:,} x {p}"
    formulas = [additive(k) for k in (1, 2, p)]
    return [
        Case(
            f"tidy, {size}",
            data,
            ours(f, partial(lmpy.tidy, conf_int=True), unlabelled),
            {"broom": after_r_fit(f, "broom::tidy(m, conf.int = TRUE)", "out[-1]")},
        ),
        Case(
            f"glance, {size}",
            data,
            ours(f, lmpy.glance),
            {"broom": after_r_fit(f, "broom::glance(m)", "unlist(out)")},
        ),
        Case(
            f"augment, {size}",
            data,
            ours(f, lmpy.augment, lambda out: out.iloc[:100]),
            {"broom": after_r_fit(f, "broom::augment(m)", "out[1:100, ]")},
        ),
        Case(
            f"model_table as LaTeX, 3 models, {size}",
            data,
            Side(
                lambda fits: ((table := lmpy.model_table(fits)), table.to_latex()),
                lambda out: out[0].to_frame().iloc[1].str.strip("*").astype(float).round(3),
                lambda d: [lmpy.lm(f, d) for f in formulas],
            ),
            python={
                "statsmodels": Side(
                    lambda fits: (
                        (table := summary_col(fits, "%.3f", stars=True)),
                        table.as_latex(),
                    ),
                    lambda out: out[0].tables[0].iloc[0].str.strip("*").astype(float),
                    lambda d: [smf.ols(f, d).fit() for f in formulas],
                )
            },
        ),
    ]


def summary_exports(n: int, p: int) -> list[Case]:
    """A summary in the formats that statsmodels also writes. The layouts differ."""
    f = additive(p)
    formats = {
        "LaTeX": (lambda m: m.summary().to_latex(), lambda m: m.summary().as_latex()),
        "HTML": (lambda m: m.summary().to_html(), lambda m: m.summary().as_html()),
    }
    return [
        Case(
            f"summary as {name}, {n:,} x {p}",
            partial(numeric, n, p),
            ours(f, write, len),
            python={"statsmodels": Side(peer, len, lambda d: smf.ols(f, d).fit())},
            rtol=None,
        )
        for name, (write, peer) in formats.items()
    ]


def into_memory(write: Callable, read: Callable, prepare: Callable = unchanged) -> Side:
    """Write a table to a file in memory. The answer is what is read back from it."""

    def run(table: pd.DataFrame) -> io.BytesIO:
        file = io.BytesIO()
        write(table, file)
        return file

    return Side(run, read, prepare)


def word_cells(file: io.BytesIO) -> list[list[str]]:
    """The cells of a document's first table, without its header."""
    return [[cell.text for cell in row.cells] for row in docx.Document(file).tables[0].rows[1:]]


def write_cell_by_cell(d: pd.DataFrame, file: io.BytesIO) -> None:
    """The usual way to put a DataFrame in a document."""
    document = docx.Document()
    table = document.add_table(0, d.shape[1])
    for row in [d.columns, *d.to_numpy().round(6)]:
        for cell, value in zip(table.add_row().cells, row):
            cell.text = str(value)
    document.save(file)


def office_exports(n: int, p: int) -> list[Case]:
    """A table of n rows, beside the usual way to put a DataFrame in a workbook or a document."""
    data, size = partial(numeric, n, p), f"{n:,} x {p}"
    return [
        Case(
            f"table to Excel, {size}",
            data,
            into_memory(lambda t, file: t.to_excel(file), pd.read_excel, lmpy.result_table),
            python={
                "pandas": into_memory(partial(pd.DataFrame.to_excel, index=False), pd.read_excel)
            },
        ),
        Case(
            f"table to Word, {size}",
            data,
            into_memory(lambda t, file: t.to_docx(file), word_cells, lmpy.result_table),
            python={"python-docx": into_memory(write_cell_by_cell, word_cells)},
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
