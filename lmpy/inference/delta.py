"""delta_method(): a smooth function of the coefficients, with its approximate standard error."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lmpy.covariance.estimable import non_estimable_combinations
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.data.source import Source
from lmpy.data.values import number
from lmpy.expressions.derivatives import DIFFERENTIABLE, differentiate
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Node, quote_name
from lmpy.formula.parser import parse
from lmpy.inference.coefficient_names import Word, unknown_name, words
from lmpy.inference.estimates import Computed
from lmpy.inference.extractors import coef
from lmpy.inference.inference import Inference
from lmpy.inference.intervals import limit_labels
from lmpy.inference.provenance import Provenance
from lmpy.printing.document import Part
from lmpy.printing.r_tables import AnovaLayout, coefficient_parts
from lmpy.printing.table import ResultTable
from lmpy.protocol import HasCovariance, needs
from lmpy.support.argument_types import ClusterLike
from lmpy.support.arrays import Array
from lmpy.support.checks import check_level
from lmpy.support.errors import LmpyError, listing


class DeltaLayout(AnovaLayout):
    """The layout in which R's car prints the delta method."""

    def body(self, table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
        estimates = table.shape[1] - (2 if "Pr(>|t|)" in table else 0)
        return coefficient_parts(table, None, digits, stars, estimates=estimates)


@needs(HasCovariance)
def delta_method(
    model: HasCovariance,
    /,
    expression: str | Sequence[str],
    *,
    level: float = 0.95,
    rhs: float | None = None,
    constants: Mapping[str, float] | None = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> ResultTable:
    """Estimate a function of the coefficients, with a standard error from its gradient.

    Parameters
    ----------
    model : fitted model
        Any that has a covariance matrix.
    expression : str or list of str
        An R expression in the coefficients' names, such as ``"-x / (2 * I(x^2))"``.
    level : float
        The level of the interval, which uses t on the covariance's degrees of freedom.
    rhs : float, optional
        Also test that the function has this value.
    constants : dict, optional
        Numbers for the expression's other names.
    vcov : str or matrix, optional
        A type's name, such as "HC3", or a matrix from `vcov`.
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.

    Returns
    -------
    DataFrame
        A row for each expression, with its estimate, standard error and limits.

    Examples
    --------
    >>> from lmpy import datasets, delta_method, lm
    >>> m = lm("mpg ~ wt + hp", data=datasets.load("mtcars"))
    >>> delta_method(m, "wt/hp").round(1)
           Estimate    SE  2.5 %  97.5 %
    wt/hp     122.0  50.1   19.6   224.5
    """
    check_level(level)
    if not isinstance(rhs, int | float | np.number | None):
        raise LmpyError(f"rhs must be a number, not {rhs!r}.")
    texts = list(expression) if pd.api.types.is_list_like(expression) else [expression]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise LmpyError('expression must be text such as "b / c", or a list of such texts.')
    coefficients = coef(model)
    functions = [_Function(str(text), coefficients.index, constants or {}) for text in texts]
    pairs = [function.at_estimate(model, coefficients.to_numpy()) for function in functions]
    estimates, gradients = np.array([v for v, _ in pairs]), np.array([g for _, g in pairs])
    covariance, labels = resolve_vcov(model, vcov, cluster), [f.label for f in functions]
    figures = estimates, covariance.errors_of(gradients), covariance.df_of(gradients)
    curves = {i: function.value_at for i, function in enumerate(functions)}
    inference = Inference(
        Computed(covariance, figures, gradients.dot, curves), level, null=rhs or 0
    )
    columns = {"Estimate": estimates, "SE": inference.errors}
    columns |= dict(zip(limit_labels(level), inference.limits))
    if rhs is not None:
        columns["Hypothesis"] = np.full(len(labels), rhs)
        columns["t value"], columns["Pr(>|t|)"] = inference.statistics, inference.p_values
    layout = DeltaLayout(origin=Provenance.of("Delta method", model, covariance, level))
    return ResultTable.of(columns, labels, layout, inference.notes(labels))


def _is_misspelt(word: Word, names: pd.Index, constants: Mapping[str, float]) -> bool:
    """Whether a word that is no coefficient can only have been meant as one."""
    if word.kind == "function":
        known = word.text[:-1].strip() in (*DIFFERENTIABLE, "I")
        return not known and any(name.startswith(word.text) for name in names)
    return word.kind == "word" and word.text not in (*constants, "pi", "base")


class _Function:
    """An expression in the coefficients."""

    def __init__(self, text: str, names: pd.Index, constants: Mapping[str, float]) -> None:
        self.text, self.names = text, names
        self.used: dict[str, int] = {}
        self.source, end = "", 0
        for word in words(text, names):
            if word.kind == "coefficient":
                self.used[names[word.position]] = word.position
                self.source += text[end : word.start] + quote_name(names[word.position])
                end = word.start + len(word.text)
            elif _is_misspelt(word, names, constants):
                raise unknown_name(text, word.start, names)
        self.source += text[end:]
        if not self.used:
            raise LmpyError(f"The expression {text} involves no coefficient.")
        self.node = parse(self.source)
        self.label = self.node.text.replace("`(Intercept)`", "Intercept")
        for name in (name for name in self.used if "`" in name):  # these are quoted already
            self.label = self.label.replace(quote_name(name), name)
        self.evaluator = Evaluator(Source(None, dict(constants)))

    def _fixed(self, node: Node) -> float:
        return number(self.evaluator.constant(node, self.source), node.text)

    def at(self, values: Array) -> tuple[float, Array]:
        """The value and the gradient at these coefficients."""
        parameters = {name: values[j] for name, j in self.used.items()}
        with np.errstate(all="ignore"):
            value, slopes = differentiate(self.node, parameters, self._fixed)
        gradient = np.zeros(len(values))
        gradient[[self.used[name] for name in slopes]] = list(slopes.values())
        return float(value), gradient

    def value_at(self, values: Array) -> float:
        """The value at these coefficients."""
        return self.at(values)[0]

    def at_estimate(self, model: HasCovariance, values: Array) -> tuple[float, Array]:
        """The value and the gradient at the fit, or an error if the fit does not determine them."""
        aliased = np.isnan(values)
        value, gradient = self.at(np.where(aliased, 0.0, values))
        if aliased.any() and not self._is_estimable(model, values, gradient):
            names = listing(self.names[aliased])
            raise LmpyError(f"{self.text} cannot be estimated, because {names} is aliased.")
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            raise LmpyError(f"{self.text} or its derivative is not finite at the estimates.")
        return value, gradient

    def _is_estimable(self, model: HasCovariance, values: Array, gradient: Array) -> bool:
        if not np.isfinite(gradient).all():
            return not np.isnan(values[list(self.used.values())]).any()
        # A gradient can vanish by accident where an aliased coefficient is taken as zero, as that
        # of a square does, so it is also tried at another solution of the normal equations.
        solved = model.factorization
        step = solved.null_space @ np.sqrt(np.arange(2, 2 + len(values) - model.rank))
        step[0] -= solved.shift @ step
        other = self.at(np.nan_to_num(values) + step)[1]
        return not non_estimable_combinations(model, np.array([gradient, other])).any()
