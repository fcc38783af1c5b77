"""A model without its rows, as the members of a JSON object, and back."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from lmpy.covariance.request import with_kept_covariance
from lmpy.design.call import Invocation
from lmpy.design.spec import DesignSpec
from lmpy.design.trimming import trimmed
from lmpy.expressions.evaluate import Learned
from lmpy.formula.parts import expand_saved, grammar_of
from lmpy.protocol import Model
from lmpy.store.codec import Decoder, Encoder
from lmpy.store.migrations import RENAMED_RECORDS, migrated, migrated_states
from lmpy.support.errors import LmpyError, listing

_COMMON = ("call", "spec", "rows")
_LEARNED = [f.name for f in fields(Learned) if f.name not in ("functions", "positional")]


class ModelEncoder(Encoder):
    """Also takes models, calls and designs, wherever they are."""

    def encode(self, value: Any) -> Any:
        if isinstance(value, Model):
            # In this order, since `portable` may still need to compute with the covariance.
            return {"$": "model", **self._model(with_kept_covariance(value.portable()))}
        if isinstance(value, Invocation):
            return {"$": "call", **_describe_call(value)}
        if isinstance(value, DesignSpec):
            return {"$": "design", **self._spec(value)}
        return super().encode(value)

    def _model(self, model: Model) -> dict[str, Any]:
        return {
            "class": type(model).__name__,
            "call": _describe_call(model.call),
            "design": self._spec(model.spec),
            "fields": self.fields(model, skip=_COMMON),
        }

    def _spec(self, spec: DesignSpec) -> dict[str, Any]:
        terms, learned = spec.terms, trimmed(spec).learned
        return {
            # The text as typed keeps every digit of its numbers, but a dot must be written out.
            "formula": terms.source if terms.typed == terms.formula else terms.formula,
            "grammar": grammar_of(terms),
            "names": list(spec.names),
            "variables": self.encode(
                {terms.variables[v].text: found for v, found in spec.variables.items()}
            ),
            "offset": spec.offset,
            **{name: self.encode(getattr(learned, name)) for name in _LEARNED},
            "positional": sorted(learned.positional),
            "functions": sorted(learned.functions),
        }


def _describe_call(call: Invocation) -> dict[str, Any]:
    return {"name": call.name, "formula": call.formula, "data": call.data_name, "text": call.text}


@dataclass
class ModelDecoder(Decoder):
    """Makes models of the given classes only, from a file of some version of the format."""

    classes: Mapping[str, type[Model]]
    env: Mapping[str, Any]
    version: int

    def decode(self, stored: Any) -> Any:
        # In version 1 the outermost model has no "$".
        kind = stored.get("$", "model") if isinstance(stored, dict) else None
        if kind == "model":
            return self._model(stored)
        if kind == "models":
            return {name: self._model(item) for name, item in stored["items"]}
        if kind in RENAMED_RECORDS and self.version <= 2:
            stored = stored | {"$": RENAMED_RECORDS[kind]}
        if kind == "call":
            return _rebuild_call(stored)
        return self._spec(stored) if kind == "design" else super().decode(stored)

    def _model(self, record: Any) -> Model:
        own = {name: self.decode(value) for name, value in record["fields"].items()}
        kind, own = migrated(record["class"], own, self.version)
        call, spec = _rebuild_call(record["call"]), self._spec(record["design"])
        return self.classes[kind](call, spec, None, **own)

    def _spec(self, stored: Any) -> DesignSpec:
        if absent := [name for name in stored["functions"] if not callable(self.env.get(name))]:
            raise LmpyError(
                f"The model's formula calls {listing(absent)}, and a file holds no code. "
                f'Give it again: load(path, env={{"{absent[0]}": ...}}).'
            )
        learned = Learned(
            **{name: self.decode(stored[name]) for name in _LEARNED if name in stored},
            functions={name: self.env[name] for name in stored["functions"]},
            positional=set(stored["positional"]),
        )
        learned.states = migrated_states(learned.states, self.version)
        terms = expand_saved(stored["formula"], stored.get("grammar"))
        found = self.decode(stored["variables"])
        variables = {v: found[terms.variables[v].text] for v in terms.predictors}
        spec = DesignSpec(terms, learned, variables, stored["offset"])
        if list(spec.names) != stored["names"]:
            raise ValueError("the columns do not match the formula")
        return spec


def _rebuild_call(stored: Any) -> Invocation:
    return Invocation(stored["name"], None, stored["formula"], stored["data"], {}, stored["text"])
