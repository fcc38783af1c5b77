"""The sides and answers that several modules of cases share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import lmpy
from benchmarks.harness import RSide, Side, unchanged


def estimates_and_errors(table: pd.DataFrame) -> pd.DataFrame:
    """The first two columns of a coefficient table."""
    return table.iloc[:, :2]


def nothing(result: Any) -> int:
    """The answer of a job whose result cannot be compared as numbers."""
    return 0


def lm_table(formula: str, answer: Callable = estimates_and_errors, **options: Any) -> Side:
    """lmpy, from the formula to the coefficient table."""
    return Side(lambda d: lmpy.lm(formula, d, **options).summary().coefficients, answer)


def after_lm(formula: str, run: Callable, answer: Callable = unchanged) -> Side:
    """A function of a model, which is fitted afresh for each call so that nothing is cached."""
    return Side(run, answer, partial(lmpy.lm, formula))


def after_r_fit(formula: str, code: str, answer: str = "out", fit: str = "lm") -> RSide:
    """R code run on a fit m. R keeps nothing in its fits, so one will do."""
    return RSide(code, answer, f"if (!exists('m')) m <- {fit}({formula}, d)")


def r_table(formula: str, answer: str = "out[, 1:2]", options: str = "") -> RSide:
    """R's lm, from the formula to the coefficient table."""
    return RSide(f"coef(summary(lm({formula}, d{options})))", answer)


def fixest_table(formula: str, answer: str = "out[, 1:2]", options: str = "vcov = 'iid'") -> RSide:
    """fixest's coefficient table, on two threads."""
    fit = f"fixest::feols({formula}, d, {options}, nthreads = 2, notes = FALSE)"
    return RSide(f"fixest::coeftable({fit})", answer)


def sorted_estimates_and_errors(table: pd.DataFrame) -> np.ndarray:
    """The answer for peers that order their coefficients differently."""
    return np.sort(table.iloc[:, :2], axis=None)
