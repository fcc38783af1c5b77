"""The fields of a model in an earlier version of the format, as they are today."""

import math
from typing import Any

from lmpy.design.frame import Counts
from lmpy.linalg.factorization import Basis, invert_upper


def migrated(kind: str, fields: dict[str, Any], version: int) -> tuple[str, dict[str, Any]]:
    """A class's name and decoded fields, brought up from `version`."""
    return _from_1(kind, dict(fields)) if version == 1 else (kind, fields)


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
