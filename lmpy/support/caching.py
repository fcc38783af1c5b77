"""Attributes that are computed on first use."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lmpy.support.calls import one_call


class _CachedProperty:
    """functools.cached_property without the lock that it takes before Python 3.12.

    That lock is shared by all instances, so it would also make threads wait for each other.
    """

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = one_call(compute)
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:
    cached_property = _CachedProperty
