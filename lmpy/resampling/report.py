"""The printout of a bootstrap, and the cautions that go with it."""

from dataclasses import replace
from typing import Any

import numpy as np

from lmpy.covariance.request import resolve_vcov
from lmpy.inference.estimates import Coefficients
from lmpy.inference.inference import Inference
from lmpy.printing.document import Part, note_lines
from lmpy.printing.numbers import format_number
from lmpy.printing.r_tables import matrix_grid
from lmpy.protocol import HasCovariance, LeastSquares, offers
from lmpy.resampling.noise import FEW_CLUSTERS
from lmpy.support.cautions import Caution, cautions_among
from lmpy.support.errors import listing

_TITLES = {
    "cases": "ORDINARY NONPARAMETRIC BOOTSTRAP",
    "cluster": "CLUSTER BOOTSTRAP",
    "residuals": "RESIDUAL BOOTSTRAP",
    "wild": "WILD BOOTSTRAP",
    "gaussian": "PARAMETRIC BOOTSTRAP",
    "t": "PARAMETRIC BOOTSTRAP",
}


def printout(boot: Any) -> list[Part]:
    """The layout of R's boot, with the values under their own names."""
    model, units = boot.run.scheme.model, boot.run.scheme.units
    what = f'{boot.b:,} replicates by the method "{boot.method}"'
    if boot.df is not None:
        what += f", with {format_number(boot.df, 4)} degrees of freedom"
    if units.are_clusters:
        what += f", of {units.count:,} clusters"
        what += " with Webb's weights" * (boot.method == "wild" and units.count <= FEW_CLUSTERS)
    what += f'. Intervals are of the type "{boot.interval_type}"'
    return [
        *("", _TITLES[boot.method], "", "", "Call:", model.call.text, "", ""),
        "Bootstrap Statistics :",
        matrix_grid(boot.summary()),
        *note_lines([f"{what}.", *cautions(boot)]),
    ]


def own_cluster(model: Any) -> Any:
    """The clusters that the model's covariance has by default, if any."""
    return model.covariance_request[1] if offers(model, HasCovariance) else None


def cautions(boot: Any) -> list[Caution]:
    """The cautions of the resampling itself, and those of the fit that resampling cannot mend."""
    model = boot.run.scheme.model
    found = [Caution("resampling", text) for text in doubts(boot)] + cautions_among(model.notes)
    if offers(model, HasCovariance) and model.has_own_method:
        wald = Inference(Coefficients(resolve_vcov(model)), type="wald")
        found += [
            replace(note, coefficients=tuple(model.coef_names[concerned]))
            for note, concerned in wald.concerns.items()
            if isinstance(note, Caution) and note.cause == "weak instruments"
        ]
    return found


def doubts(boot: Any) -> list[str]:
    """Why the replicates may say less than they seem to."""
    model, found = boot.run.scheme.model, []
    if losses := _losses(boot):
        found.append(" ".join(losses))
    if boot.method not in ("cluster", "wild") and own_cluster(model) is not None:
        found.append(
            f'The model\'s errors are clustered, but "{boot.method}" takes the rows as '
            'independent; "cluster" and "wild" do not.'
        )
    if offers(model, HasCovariance) and "HAC" in str(model.covariance_request[0]):
        found.append(
            "The model's covariance allows for serial correlation, but resampling does not. "
            'A fit by gls(correlation="ar1") is resampled with its correlation.'
        )
    keeps_errors = boot.method == "wild" or boot.n_deficient
    if keeps_errors and offers(model, LeastSquares) and (model.leverage == 1).any():
        rows = model.frame.name_rows(np.flatnonzero(model.leverage == 1))
        found.append(
            f"The fit passes through {rows} whatever the response, so this method understates "
            'the spread of a coefficient that rests on that; "residuals" does not.'
        )
    if boot.df is not None and boot.df <= 2:
        found.append("The fitted t errors have no variance; use intervals, not se.")
    return found


def _losses(boot: Any) -> list[str]:
    counts = {"were rank-deficient": boot.n_deficient, "could not be fitted": boot.n_failed}
    lines = [f"{n:,} of {boot.b:,} resamples {what}." for what, n in counts.items() if n]
    lost = (~np.isfinite(boot.found.values) & np.isfinite(boot.run.target.estimate)).sum(axis=0)
    if lost.any():
        names = [f"{name} ({n:,})" for name, n in zip(boot.estimate.index, lost) if n]
        lines.append(f"Replicates without a value are left out for {listing(names)}.")
    return lines
