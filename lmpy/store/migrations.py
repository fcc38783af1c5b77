"""The fields of a model in an earlier version of the format, as they are today."""

import math
from typing import Any

from lmpy.data.calendar import Calendar
from lmpy.design.frame import Counts
from lmpy.linalg.factorization import Basis, invert_upper
from lmpy.support.cautions import Caution, Note

RENAMED_RECORDS = {
    "Freedom": "DegreesOfFreedom",
    "WishartFreedom": "WishartDf",
    "FreedomForm": "QuadraticFormDf",
    "Remembered": "StoredCovariance",
}
"""Today's names of the records that version 2 knew by others."""


def migrated(kind: str, fields: dict[str, Any], version: int) -> tuple[str, dict[str, Any]]:
    """A class's name and decoded fields, brought up from `version`."""
    if version == 1:
        kind, fields = _from_1(kind, dict(fields))
    if version <= 2 and kind == "RlmResult":  # its tests had the residual degrees of freedom
        fields = fields | {"stddev_df": fields["counts"].n_obs - fields["factorization"].rank}
    return kind, _from_2(fields) if version <= 2 else fields


# Versions 1 and 2 held a fit's cautions as plain text. Each is known here by some of its words.
_CAUSES = {
    "chose these terms on the same rows": "selection",
    "is at a bound, where": "at a bound",
    "The fit is perfect, so": "perfect fit",
    "lie exactly on the fit": "perfect fit",
    "limit of perfect correlation": "not stationary",
    "With so few rows the variance function": "few rows",
}


def _from_2(fields: dict[str, Any]) -> dict[str, Any]:
    def as_record(text: str) -> Note:
        causes = (cause for words, cause in _CAUSES.items() if words in text)
        return next((Caution(cause, text) for cause in causes), text)

    return fields | {"notes": tuple(map(as_record, fields.get("notes", ())))}


def _from_1(kind: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Version 1 held every estimator's covariance as a sum of squares, or in fields of its own."""
    if kind in ("RlmResult", "LadResult"):
        old = fields["factorization"]
        fields["factorization"] = Basis(
            old.r, old.kept, old.effects, old.shift, old.y_shift, old.centred_coef, old.coef
        )
        if kind == "RlmResult":
            fields["stddev"] = math.sqrt(old.rss / (fields["counts"].n_obs - old.rank))
    elif kind == "NlsResult":
        fields["factorization"] = Basis.at(fields.pop("theta"), invert_upper(fields.pop("root")))
        fields |= {"squares": fields.pop("rss"), "tol": 0.0}
    elif kind == "MlmResult":
        fields["counts"] = next(iter(fields["responses"].values())).counts
    elif kind == "Index":
        kind, fields["counts"] = "VarianceIndex", Counts(0, 0, False, 0.0)
    return kind, fields


def migrated_states(states: dict[str, Any], version: int) -> dict[str, Any]:
    """What a formula's functions learned. Until version 3, lags had a calendar of their own."""

    def of_lag(old: dict[str, Any]) -> dict[str, Any]:
        calendar = Calendar(old["unit"] or "numbers", old["origin"], old["step"])
        return {"levels": old["levels"], "calendar": list(calendar)}

    old_keys = {"levels", "unit", "origin", "step"}
    lags = {k: v for k, v in states.items() if isinstance(v, dict) and v.keys() == old_keys}
    return states | {text: of_lag(old) for text, old in lags.items() if version <= 2}
