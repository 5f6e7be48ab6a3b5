"""Keeping what was made of a large object, without hashing or comparing its contents."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Made = TypeVar("Made")


def remembered(
    address: Callable[[Any], int], most: int = 64
) -> Callable[[Callable[[Any], Made]], Callable[[Any], Made]]:
    """A cache of the latest results. It keeps the arguments, so no `address` can be used again."""

    def decorate(function: Callable[[Any], Made]) -> Callable[[Any], Made]:
        kept: dict[int, tuple[Any, Made]] = {}

        @wraps(function)
        def cached(argument: Any) -> Made:
            key = address(argument)
            kept[key] = found = kept.pop(key, None) or (argument, function(argument))
            for stale in list(kept)[:-most]:
                kept.pop(stale, None)
            return found[1]

        return cached

    return decorate
