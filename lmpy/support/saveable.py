"""Declaring the classes that a saved file may hold. Their fields are part of its format."""

from typing import Any, TypeVar

C = TypeVar("C", bound=type)

RECORDS: dict[str, Any] = {}
"""The only classes, besides lmpy's models, that reading a file can make."""


def saveable(record: C) -> C:
    """Let a dataclass or NamedTuple be saved, field by field.

    A field whose metadata has `per_row` is left out, and is None after loading. If the class has
    a method `portable`, what that returns is saved in its place.
    """
    known = RECORDS.setdefault(record.__name__, record)
    if known.__module__ != record.__module__:
        raise TypeError(f"{known.__module__} already saves a class named {record.__name__}.")
    RECORDS[record.__name__] = record
    return record
