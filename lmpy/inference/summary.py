"""summary(): the table of coefficients and the measures of fit, for any model."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, overload

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.request import Vcov, resampled, resolve_vcov
from lmpy.inference.dependence import coding_cautions
from lmpy.inference.estimates import Coefficients
from lmpy.inference.inference import Inference, JointInference, infer_jointly
from lmpy.inference.wald import SINGULAR, WaldTest, effects_are_zero
from lmpy.printing.document import Part, Printed, as_text
from lmpy.printing.r_tables import correlation_grid
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import (
    FStatistic,
    Goodness,
    HasCovariance,
    Model,
    OwnMethods,
    ResampledCovariance,
    needs,
    offers,
    require,
    warn_if_degenerate,
)
from lmpy.support.argument_types import ClusterLike
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.calls import one_call
from lmpy.support.cautions import Note, cautions_among, note_texts
from lmpy.support.checks import SeedLike, check_choice
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError
from lmpy.support.labels import header_index


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Printed):
    """What `summary` returns.

    Attributes
    ----------
    coefficients : DataFrame
        Estimate, standard error, t and p for each coefficient that is not aliased. Under CR2 a
        last column, df, has its degrees of freedom.
    sigma, r_squared, adj_r_squared : float
    fstatistic : (value, numdf, dendf) or None
        None when the model has no terms.
    vcov_kind : str or None
        The covariance behind the errors and tests, if it is not the classical one.
    """

    model: Model
    inference: Inference | None
    goodness: Goodness
    extras: dict[str, Any]
    shows_correlation: bool = False

    @property
    def covariance(self) -> Covariance | None:
        """The covariance behind the standard errors, if there are any."""
        return None if self.inference is None else self.inference.estimates.covariance

    @property
    def columns(self) -> dict[str, Array]:
        """The columns that R shows, under `tidy`'s names, with NaN for aliased coefficients."""
        if self.inference is None:
            return {"estimate": self.model.coef_array}
        return dict(islice(self.inference.columns.items(), len(self.model.headers)))

    @cached_property
    def coefficients(self) -> ResultTable:
        """R's table, without the aliased coefficients."""
        values, names = np.array(list(self.columns.values())), self.model.coef_names
        headers, notes = self.model.headers[: len(values)], self.table_notes(with_df=False)
        if self.inference is not None and self.inference.estimates.covariance.shows_df:
            values, headers = np.vstack([values, self.inference.df]), (*headers, "df")
        if (aliased := np.isnan(values[0])).any():
            values, names = values[:, ~aliased], names[~aliased]
        return result_table(values.T, names, header_index(headers), notes=notes)

    def table_notes(self, key: str | None = None, with_df: bool = True) -> list[Note]:
        """The notes of a table that names the coefficients in its column `key`, or in its index."""
        if self.inference is None:
            return [*cautions_among(self.model.notes), *coding_cautions(self.model)]
        return self.inference.notes(self.model.coef_names, key, with_df)

    @property
    def sigma(self) -> float:
        """The spread of an error of weight 1. Like the next two, it is NaN if there is none."""
        scale = self.model.error_scale
        return math.nan if scale is None else scale

    @property
    def r_squared(self) -> float:
        """The share of the response's sum of squares that the fit explains."""
        return self.goodness.r_squared

    @property
    def adj_r_squared(self) -> float:
        """R-squared, adjusted for the number of coefficients."""
        return self.goodness.adj_r_squared

    @cached_property
    def overall_test(self) -> JointInference | None:
        """The test of all terms against none, unless the sums of squares give it."""
        covariance, f = self.covariance, self.goodness.fstatistic
        if self.inference is None or covariance is None or f is None or self.goodness.constant:
            return None
        if covariance.kind is None and self.inference.is_wald:
            return None
        if f.numdf > covariance.most_testable:  # without writing out thousands of restrictions
            lost = WaldTest(math.nan, math.nan, f.numdf, covariance.freedom.df)
            return JointInference(lost, [], is_singular=bool((self.inference.errors > 0).any()))
        return infer_jointly(covariance, effects_are_zero(covariance.model, slice(-f.numdf, None)))

    @property
    def fstatistic(self) -> FStatistic | None:
        """The test of all terms against none, if there is one."""
        if (found := self.overall_test) is None:
            return self.goodness.fstatistic
        return FStatistic(found.test.f, found.test.df, found.test.denominator)

    @property
    def correlation(self) -> ResultTable:
        """The correlations of the coefficients that are not aliased, under the same covariance."""
        if self.covariance is None:
            raise LmpyError("This summary has no standard errors, and so no correlations.")
        names = self.coefficients.index
        return result_table(self.covariance.correlations(), names, names)

    @property
    def vcov_kind(self) -> str | None:
        """A phrase for the covariance, unless that is the classical one."""
        return None if self.covariance is None else self.covariance.kind

    @property
    def cov_unscaled(self) -> ResultTable:
        """The inverse of X'WX, for the coefficients that are not aliased."""
        inverse = require(self.model, HasCovariance, "cov_unscaled").factorization.inverse
        return result_table(inverse @ inverse.T, self.coefficients.index, self.coefficients.index)

    @property
    def notes(self) -> list[str]:
        """What lmpy adds to R's printout."""
        if self.inference is None or (covariance := self.covariance) is None:
            return note_texts(model_notes(self.model))
        notes = self.inference.notes(self.model.coef_names)
        if covariance.method_lines:
            tests = " and t" if self.fstatistic is None else ", t and F"
            notes[0] = f"Standard errors{tests} use this covariance: {covariance.kind}."
        if (overall := self.overall_test) is not None:
            notes += overall.cautions
            if overall.is_singular and (self.inference.errors > 0).any():
                notes.append(f"There is no F: {SINGULAR}.")
        return note_texts([*notes, *model_notes(self.model)])

    @one_call
    def __getattr__(self, name: str) -> Any:
        if name == "extras" or name not in self.extras:
            raise AttributeError(f"A summary has no {name!r}.")
        return extra() if callable(extra := self.extras[name]) else extra

    @one_call
    def format(self, digits: int = 4, signif_stars: bool = True) -> str:
        """The printout with other digits, or without significance stars."""
        return as_text(self._parts(digits, signif_stars))

    def _parts(self, digits: int = 4, stars: bool = True) -> list[Part]:
        parts = self.model.summary_parts(self, digits, stars)
        if not self.shows_correlation or len(self.coefficients) < 2:
            return parts
        ending = 1 if parts[-1] == "" else 0
        body = parts[: len(parts) - ending]
        notes = [part for part in body if isinstance(part, str) and part.startswith("Note:")]
        return [
            *(part for part in body if part not in notes),
            *("", "Correlation of Coefficients:", correlation_grid(self.correlation, 2)),
            *notes,
            "",
        ]

    def _figures(self) -> dict[str, float]:
        found = {
            "Residual standard error": self.sigma,
            "R-squared": self.r_squared,
            "Adjusted R-squared": self.adj_r_squared,
        }
        if (f := self.fstatistic) is not None:
            found |= {"F": f.value, "Numerator df": f.numdf, "Denominator df": f.dendf}
            found["P-value of F"] = float(f_p_value(*f))
        known = {name: x for name, x in found.items() if not math.isnan(x)}
        return known | {"Observations": self.model.counts.n_obs}


class Summaries(Printed, dict[str, Summary]):
    """Each response's summary, by name."""

    def _parts(self, digits: int = 4, stars: bool = True) -> list[Part]:
        return [
            part
            for name, one in self.items()
            for part in (f"Response {name} :", *one._parts(digits, stars), "")
        ]

    def _figures(self) -> dict[str, float]:
        return {f"{y}: {name}": x for y, one in self.items() for name, x in one._figures().items()}

    @one_call
    def format(self, digits: int = 4, signif_stars: bool = True) -> str:
        """The printout with other digits, or without significance stars."""
        return as_text(self._parts(digits, signif_stars))


def model_notes(model: Model) -> list[Note]:
    """The aliased columns, the units of dates, and the model's own notes."""
    notes: list[Note] = [*coding_cautions(model)]
    if model.goodness.fstatistic is not None and model.is_uncentred:
        notes.append("With no intercept, R-squared and F are uncentred: they compare with zero.")
    return [*notes, *model.notes]


@overload
def summary(model: OwnMethods, /, *arguments: Any, **options: Any) -> Any: ...
@overload
def summary(
    model: Model,
    /,
    se: Literal["boot"] | None = None,
    *,
    correlation: bool = False,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
    b: int | None = None,
    seed: SeedLike = None,
) -> Summary: ...
@needs(Model)
def summary(
    model: Any,
    /,
    se: Literal["boot"] | None = None,
    *,
    correlation: bool = False,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
    b: int | None = None,
    seed: SeedLike = None,
) -> Summary:
    """The coefficients with their tests, and the measures of fit.

    Parameters
    ----------
    model : fitted model
    se : {None, "boot"}
        Resample for the standard errors of `lad`, which has no formula for them.
    correlation : bool
        Also print the correlations of the coefficients. They are always in ``.correlation``.
    vcov : str or matrix, optional
        The covariance for the standard errors, t and F: a type's name, such as "HC3", or a
        matrix, such as ``vcov(model, cluster="firm")``.
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`. With neither, the model's default is used.
    b, seed : int, optional
        The number of resamples for `se`, and their seed. With neither, they are the 1,000
        resamples that `vcov` and `confint` use.

    Returns
    -------
    Summary
        It prints as in R, and has ``coefficients``, ``sigma``, ``r_squared``,
        ``adj_r_squared``, ``fstatistic`` and ``format(digits=, signif_stars=)``.

    Examples
    --------
    >>> from lmpy import datasets, lm, summary
    >>> cats = datasets.load("cats")
    >>> round(summary(lm("Hwt ~ Sex + Bwt", data=cats)).r_squared, 4)
    0.6468
    """
    check_choice("se", se, (None, "boot"))
    fit, given = warn_if_degenerate(model), vcov is not None or cluster is not None
    if se is not None and given:
        raise LmpyError('Give se="boot" or a covariance, not both.')
    if se is not None:
        covariance = resampled(model, b, seed)
    elif given or correlation or has_errors(model):
        covariance = resolve_vcov(
            require(model, HasCovariance, "vcov=, cluster= or correlation="), vcov, cluster
        )
    else:
        return Summary(model, None, fit, model.summary_extras(None))
    inference = Inference(Coefficients(covariance))
    _ = inference.errors  # now, so that any warning points at this call
    return Summary(model, inference, fit, model.summary_extras(covariance), correlation)


def has_errors(model: Model) -> bool:
    """Whether a formula gives the model's standard errors, so that they are shown unasked."""
    return offers(model, HasCovariance) and not offers(model, ResampledCovariance)
