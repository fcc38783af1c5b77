"""From a fit to the best subsets of its columns."""

from typing import Any

import numpy as np

from lmpy.design.call import Invocation
from lmpy.design.spec import DesignSpec
from lmpy.linalg.rank import Sizes
from lmpy.protocol import LeastSquares
from lmpy.selection.subsets.best_so_far import BestSoFar
from lmpy.selection.subsets.exhaustive import MAX_COLUMNS, exhaustive
from lmpy.selection.subsets.greedy import Problem, backward, forward
from lmpy.selection.subsets.result import Subsets
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_count
from lmpy.support.errors import LmpyError, listing, suggestion

METHODS = {"exhaustive": exhaustive, "forward": forward, "backward": backward}


def forced_columns(spec: DesignSpec, argument: str, given: Any) -> Array:
    """A mask of the columns that have these names, or belong to terms that do."""
    mask = np.zeros(spec.p, dtype=bool)
    for name in [] if given is None else np.atleast_1d(np.asarray(given, dtype=object)):
        if name in spec.terms.labels:
            mask[spec.columns_of(spec.terms.labels.index(name))] = True
        elif name in spec.names[spec.starts[0] :]:
            mask[spec.names.get_loc(name)] = True
        else:
            hint = suggestion(str(name), [*spec.names, *spec.terms.labels])
            raise LmpyError(f"{argument} has {name!r}, which names no predictor or term.{hint}")
    return mask


def search(
    full: LeastSquares,
    call: Invocation,
    method: str,
    nvmax: int | None,
    nbest: int,
    forced_in: Array,
    forced_out: Array,
) -> Subsets:
    """The best subsets of the columns of `full`. `call` is what the printout echoes."""
    if (both := forced_in & forced_out).any():
        raise LmpyError(f"{listing(full.spec.names[both])} is forced both in and out.")
    always = forced_in | (full.spec.assign == 0)
    optional = np.flatnonzero(~always & ~forced_out)
    problem = _problem(full, np.flatnonzero(always), optional)
    room = full.counts.n_obs - int(always.sum())
    _check_size(method, len(optional), room)
    largest = min(len(problem.independent), room - 1 if len(optional) > room else room)
    largest = largest if nvmax is None else min(largest, nvmax - int(forced_in.sum()))
    if largest < 1:
        raise LmpyError("No column is left to choose, given nvmax, force_in and force_out.")
    leaders = BestSoFar(len(optional), largest, nbest)
    METHODS[method](problem, leaders)
    found = [entry for entries in leaders.best for entry in entries]
    members = np.tile(always, (len(found), 1))
    packed = b"".join([subset.to_bytes(len(optional) // 8 + 1, "little") for _, subset in found])
    bits = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")
    members[:, optional] = bits.reshape(len(found), -1)[:, : len(optional)]
    rss = np.array([value for value, _ in found])
    return Subsets(full, call, method, nbest, forced_in, forced_out, members, rss)


def _check_size(method: str, columns: int, room: int) -> None:
    if method != "forward" and columns > room:
        raise LmpyError(
            f"There are more columns to choose from ({columns:,}) than the rows can fit "
            f'({room:,}). Use method="forward".'
        )
    if method == "exhaustive" and columns > MAX_COLUMNS:
        raise LmpyError(
            f"An exhaustive search of {columns:,} columns is beyond the limit of {MAX_COLUMNS}. "
            'Use method="forward" or "backward".'
        )


def _problem(full: LeastSquares, always: Array, optional: Array) -> Problem:
    """Factor with the forced columns first; the rest of the triangle is then free of them."""
    columns, skip = np.append(always, optional), len(always)
    in_order = np.array_equal(columns, np.arange(full.spec.p))
    solved = full.factorization if in_order else full.on_columns(columns)
    if (aliased := solved.aliased[:skip]).any():
        names = listing(full.spec.names[always[aliased]])
        raise LmpyError(f"force_in has {names}, which the columns before it can make.")
    matrix = np.zeros((solved.rank + 1, len(columns) + 1))
    matrix[:-1, :-1], matrix[:-1, -1], matrix[-1, -1] = solved.r, solved.effects, solved.rss**0.5
    if not len(optional):
        return Problem(matrix[skip:, skip:], np.zeros(0), optional)
    rule = full.spec.rank_rule(full.tol, columns)
    spread = np.linalg.norm(matrix[1:, :-1], axis=0)
    sizes = Sizes.measure(rule, matrix[0, :-1], spread, solved.shift)
    floors = sizes.floors(rule, ~solved.aliased)
    return Problem(matrix[skip:, skip:], floors[skip:], solved.kept[skip:] - skip)


def best_subsets(
    full: LeastSquares,
    call: Invocation,
    nvmax: int | None = None,
    nbest: int = 1,
    method: str = "exhaustive",
    force_in: Any = None,
    force_out: Any = None,
) -> Subsets:
    """The search that the arguments of `regsubsets` ask for, among the columns of a fit."""
    check_choice("method", method, METHODS)
    check_count("nbest", nbest, 1)
    if nvmax is not None:
        check_count("nvmax", nvmax, 1)
    inside = forced_columns(full.spec, "force_in", force_in)
    outside = forced_columns(full.spec, "force_out", force_out)
    return search(full, call, method, nvmax, nbest, inside, outside)
