"""A model without its rows, as the members of a JSON object, and back."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from lmpy.design.call import Invocation
from lmpy.design.spec import DesignSpec
from lmpy.expressions.evaluate import Learned
from lmpy.formula.terms import expand_formula
from lmpy.protocol import Model
from lmpy.store.codec import decode, encode
from lmpy.store.migrations import migrated
from lmpy.support.errors import LmpyError, listing

_COMMON = ("call", "spec", "rows")
_LEARNED = ("columns", "constants", "summaries", "states")


def describe(model: Model) -> dict[str, Any]:
    """The record of a model. Fields with `per_row` in their metadata are left out."""
    model = model.portable()
    kind = type(model)
    fields = {
        field.name: None
        if field.metadata.get("per_row")
        else _describe_field(getattr(model, field.name))
        for field in dataclasses.fields(kind)
        if field.name not in _COMMON
    }
    call = model.call
    return {
        "class": kind.__name__,
        "call": {
            "name": call.name,
            "formula": call.formula,
            "data": call.data_name,
            "text": call.text,
        },
        "design": _describe_spec(model.spec),
        "fields": fields,
    }


def _describe_field(value: Any) -> Any:
    if isinstance(value, Model):
        return {"$": "model", **describe(value)}
    if isinstance(value, dict) and any(isinstance(item, Model) for item in value.values()):
        return {"$": "models", "items": [[name, describe(item)] for name, item in value.items()]}
    return encode(value)


def _describe_spec(spec: DesignSpec) -> dict[str, Any]:
    terms, learned = spec.terms, spec.learned
    return {
        # The text as typed keeps every digit of its numbers, but a dot must be written out.
        "formula": terms.source if terms.typed == terms.formula else terms.formula,
        "names": list(spec.names),
        "variables": encode(
            {terms.variables[v].text: found for v, found in spec.variables.items()}
        ),
        "offset": spec.offset,
        **{name: encode(getattr(learned, name)) for name in _LEARNED},
        "positional": sorted(learned.positional),
        "functions": sorted(learned.functions),
    }


def rebuild(
    record: Any, classes: Mapping[str, type[Model]], env: Mapping[str, Any], version: int
) -> Model:
    """The model of a record. Only the given classes can be made."""

    def field(stored: Any) -> Any:
        kind = stored.get("$") if isinstance(stored, dict) else None
        if kind == "models":
            return {name: rebuild(item, classes, env, version) for name, item in stored["items"]}
        return rebuild(stored, classes, env, version) if kind == "model" else decode(stored)

    stored = record["call"]
    call = Invocation(stored["name"], None, stored["formula"], stored["data"], {}, stored["text"])
    fields = {name: field(value) for name, value in record["fields"].items()}
    kind, fields = migrated(record["class"], fields, version)
    return classes[kind](call, _rebuild_spec(record["design"], env), None, **fields)


def _rebuild_spec(stored: Any, env: Mapping[str, Any]) -> DesignSpec:
    if absent := [name for name in stored["functions"] if not callable(env.get(name))]:
        raise LmpyError(
            f"The model's formula calls {listing(absent)}, and a file holds no code. "
            f'Give it again: load(path, env={{"{absent[0]}": ...}}).'
        )
    learned = Learned(
        **{name: decode(stored[name]) for name in _LEARNED},
        functions={name: env[name] for name in stored["functions"]},
        positional=set(stored["positional"]),
    )
    terms, found = expand_formula(stored["formula"]), decode(stored["variables"])
    variables = {v: found[terms.variables[v].text] for v in terms.predictors}
    spec = DesignSpec(terms, learned, variables, stored["offset"])
    if list(spec.names) != stored["names"]:
        raise ValueError("the columns do not match the formula")
    return spec
