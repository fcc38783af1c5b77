"""first_stage(): the regression of an endogenous regressor on the instruments, as a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lmpy.design.variables import find_variable
from lmpy.estimators.lm import lm
from lmpy.estimators.panel.factors import terms_of
from lmpy.formula.nodes import quote_name
from lmpy.formula.terms import as_operand
from lmpy.protocol import Model, needs
from lmpy.support.errors import LmpyError


class HasInstruments(Model):
    """A fit by two stages. `endogenous` has the positions of the columns that are instrumented."""

    meaning = "instruments"
    instead = 'Give them to ivreg(), as in "y ~ x | z", or to feols(), as in "y ~ 1 | id | x ~ z".'

    endogenous: tuple[int, ...]


@needs(HasInstruments)
def first_stage(model: HasInstruments, /) -> Any:
    """The regression of each endogenous regressor on all the instruments.

    It has the rows, weights, fixed effects and default covariance of the two-stage fit.

    Parameters
    ----------
    model : fit by `ivreg`, or by `feols` with instruments

    Returns
    -------
    fitted model, or dict of them
        A fit by `lm` or `feols`. Several endogenous regressors give a dict of fits by their
        coefficients' names, which `model_table` takes.

    Examples
    --------
    >>> from lmpy import datasets, first_stage, ivreg
    >>> smoking = datasets.load("CigarettesSW")
    >>> m = ivreg("log(packs) ~ log(price/cpi) | I(tax/cpi)", smoking, subset="year == 1995")
    >>> first_stage(m).coefficients.round(3).tolist()
    [4.368, 0.012]
    """
    if not model.endogenous:
        raise LmpyError("No regressor is endogenous, so the fit has no first stage.")
    fits = {model.coef_names[j]: _on_instruments(model, j) for j in model.endogenous}
    return fits if len(fits) > 1 else fits.popitem()[1]


def _on_instruments(model: HasInstruments, column: int) -> Model:
    frame, terms, name = model.frame, terms_of(model.spec), model.coef_names[column]
    source = frame.source
    if any(terms.variables[v].text == name for v in terms.predictors):
        response = as_operand(name)
    else:  # a column of a factor, a basis or an interaction, which has no expression of its own
        values = np.full(len(source.index), np.nan)
        values[frame.positions] = model.design.dot(np.eye(1, model.spec.p, column)[0])
        response, source = quote_name(name), source.with_columns({name: values})
    instruments = terms.of_instruments
    formula = f"{response} ~ {' + '.join(instruments.written) or 1}"
    if not (instruments.intercept or terms.absorbs):
        formula += " - 1"
    if terms.parts.factors is not None:
        formula += f" | {terms.parts.factors.text}"
    options = {key: value for key, value in model.call.options.items() if key != "offset"}
    if isinstance(contrasts := options.get("contrasts"), Mapping):
        used = [terms.variables[v].text for v in instruments.predictors]
        options["contrasts"] = {
            k: v for k, v in contrasts.items() if find_variable(k, used)
        } or None
    if len(frame.dropped):  # some may lack only a variable that the first stage does not use
        options["subset"] = np.isin(np.arange(len(source.index)), frame.positions)
    function: Any = model.call.function if terms.parts.dialect == "feols" else lm
    fit: Model = function(formula, source, **options)
    return fit
