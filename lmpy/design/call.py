"""From an estimator's arguments to its design, and the record of that call."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from lmpy.data.contrasts import ContrastsLike
from lmpy.data.copies import private
from lmpy.data.source import Source
from lmpy.data.tables import aligned, take_raw
from lmpy.design.frame import ModelFrame, build_frame
from lmpy.design.grouping import (
    Way,
    names_in_source,
    read_grouping,
    read_once,
    read_ways,
)
from lmpy.design.matrix import DesignMatrix, design_of
from lmpy.design.rows import read_labels
from lmpy.design.sandwich_request import check_cluster_count, owned_clusters, read_sandwich
from lmpy.design.spec import DesignSpec
from lmpy.design.typed_names import texts_in
from lmpy.design.variables import build_spec
from lmpy.expressions.shortened import on_own_rows
from lmpy.formula.terms import Terms, check_is_text, expand_formula
from lmpy.formula.tokens import wrap
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

PER_ROW_OPTIONS = ("subset", "weights", "offset")


@dataclass(eq=False)
class Invocation:
    """How a model was fitted: enough to echo the call, and to make it again.

    `options` holds only the keyword arguments that differ from their defaults. `function` is
    None in a model read from a file, which keeps only the `saved_text` of its call.
    """

    name: str
    function: Callable[..., Any] | None
    formula: str
    data_name: str | None
    options: dict[str, Any]
    saved_text: str | None = None
    ways: tuple[Way, ...] = ()
    """The ways of `cluster=` as they were read in the fit, if its rows were in memory."""

    @property
    def text(self) -> str:
        """The call as R echoes it."""
        if self.saved_text is not None:
            return self.saved_text
        shown = {"formula": self.formula} | ({"data": self.data_name} if self.data_name else {})
        shown |= {name: _echo(name, value) for name, value in self.options.items()}
        return wrap(f"{self.name}({', '.join(f'{k} = {v}' for k, v in shown.items())})")

    def with_formula(self, formula: str) -> "Invocation":
        """The call with another formula, also in the text that a file kept."""
        text = self.saved_text
        if text is not None:
            unwrapped = text.replace("\n    ", "")
            text = wrap(unwrapped.replace(f"formula = {self.formula}", f"formula = {formula}", 1))
        return replace(self, formula=formula, saved_text=text)

    def options_on(self, rows: Array, without: Collection[str] = ()) -> dict[str, Any]:
        """The options for the rows of the data at these positions, less those in `without`."""
        options = {name: value for name, value in self.options.items() if name not in without}
        for name, value in options.items():
            if name in PER_ROW_OPTIONS and not isinstance(value, str):
                options[name] = take_raw(value, rows)
            elif name == "cluster" and isinstance(value, list):
                options[name] = [way if isinstance(way, str) else way.take(rows) for way in value]
        return options


def _echo(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value if name in PER_ROW_OPTIONS else f'"{value}"'
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if name == "drop":
        return f"c({listing(value, quote=isinstance(value[0], str))})"
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return f"c({listing(value, quote=True)})"
    if name == "cluster" and isinstance(value, list):
        shown = ", ".join(_echo(name, item) for item in value)
        return shown if len(value) == 1 else f"list({shown})"
    if isinstance(value, Mapping):
        return f"list({', '.join(f'{k} = {_echo(name, v)}' for k, v in value.items())})"
    return f"{value:g}" if isinstance(value, int | float) else "<values>"


def prepare_design(
    function: Callable[..., Any],
    formula: str,
    data: Any,
    env: Mapping[str, Any] | None,
    options: dict[str, Any],
    expand: Callable[[str, Iterable[str]], Terms] = expand_formula,
    several: bool = False,
) -> tuple[Invocation, DesignSpec, ModelFrame, DesignMatrix]:
    """The steps that every estimator takes from a formula and data to a design.

    `options` are the estimator's keyword arguments; lm's own among them are applied here.
    A response of more than one column is refused unless the estimator takes `several`.
    """
    check_is_text(formula)
    source = Source.of(data, env)
    terms = expand(formula, source.dot_columns)
    options = options | {"drop": read_labels(options.get("drop"))}
    get = options.get
    source = on_own_rows(
        source, terms.variables, terms.source, map(get, (*PER_ROW_OPTIONS, "cluster"))
    )
    frame, learned = build_frame(
        terms,
        source,
        get("subset"),
        get("weights"),
        get("offset"),
        get("na_action", "omit"),
        drop=get("drop"),
    )
    spec = build_spec(terms, frame, learned, get("contrasts"), get("offset"))
    call = describe_call(function, terms.typed, source, options, frame)
    if frame.y.ndim == 2 and not several:
        raise LmpyError(f"{call.name}() takes one response, not {frame.y.shape[1]}.")
    return call, spec, frame, design_of(spec, frame)


def describe_call(
    function: Callable[..., Any],
    formula: str,
    source: Source,
    options: dict[str, Any],
    frame: ModelFrame | None = None,
) -> Invocation:
    """The record of a call, with its own copy of each per-row array in the order of the data.

    It checks the request for a covariance, on the rows of `frame` if there is one.
    """
    defaults = function.__kwdefaults__ or {}
    given = {}
    for name, value in options.items():
        if value is not (usual := defaults.get(name)) and not _same_setting(value, usual):
            is_array = name in PER_ROW_OPTIONS and not isinstance(value, str)
            given[name] = aligned(name, value, source.index) if is_array else private(value)
    ways = _own_request(given, source, frame) if "vcov" in given or "cluster" in given else ()
    return Invocation(function.__name__, function, formula, source.name, given, ways=ways)


def _own_request(
    given: dict[str, Any], source: Source, frame: ModelFrame | None
) -> tuple[Way, ...]:
    """Check `vcov` and `cluster` among the options, and put in the model's copy of the clusters."""
    if not isinstance(type := given.get("vcov"), str | None):
        raise LmpyError('A fit takes a name as vcov=, such as "HC3". Give a matrix to summary().')
    cluster, in_memory = given.get("cluster"), source.labels is not None
    # The columns of a source of chunks are not known here, so any text may be one.
    columns = names_in_source(source) if in_memory else list(texts_in(cluster))
    sandwich = read_sandwich(type, cluster, columns=columns, argument="vcov")
    if not in_memory and cluster is None and type in ("HAC", "CR2"):
        instead = "vcov(model, lag=...)" if type == "HAC" else '"HC2"'
        raise LmpyError(f'vcov="{type}" needs the rows in memory. In chunks, use {instead}.')
    if sandwich is None or cluster is None:
        return ()
    given["cluster"] = owned_clusters(source, cluster, sandwich.ways)
    if not in_memory:
        return ()
    ways = tuple(read_once(source, way) for way in read_ways(given["cluster"], columns))
    if frame is not None:
        for way in ways:
            check_cluster_count(way, read_grouping(frame, way).count)
    return ways


def _same_setting(value: Any, usual: Any) -> bool:
    return isinstance(value, (str, int, float)) and value == usual


def lm_options(
    subset: Any,
    weights: Any,
    offset: Any,
    na_action: str,
    contrasts: ContrastsLike | None,
    drop: Any,
) -> dict[str, Any]:
    """The arguments that every estimator shares with `lm`, by name."""
    rows = {"subset": subset, "weights": weights, "offset": offset}
    return rows | {"na_action": na_action, "contrasts": contrasts, "drop": drop}
