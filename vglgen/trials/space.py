"""The settings that a sweep may choose from."""

import contextlib
import keyword
from collections.abc import Mapping, Sequence
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from vglgen.errors import InputError
from vglgen.learn.settings import Settings

Space = dict[str, BaseDistribution]
DEFAULT = "default"  # leaves an option to the method
DEFAULT_VARY = {"hidden": "default/4/8/16/4,4/8,8/12,12/16,16/24,24/32,32"}
_WORDS = {DEFAULT: None, "true": True, "false": False}


def search_space(vary: Mapping[str, str | Sequence[Any]]) -> Space:
    """Each entry is a list of values, or text: "a/b/c", or a range "low:high"."""
    space = {name.strip("-_ ").replace("_", "-"): values for name, values in vary.items()}
    for name in space.keys() & {"threads", "init", "resume", "own"}:
        raise InputError(f"A sweep cannot vary --{name}. Leave it out.")
    distributions = {name: _distribution(name, values) for name, values in sorted(space.items())}
    first = {name: _ends(distribution)[0] for name, distribution in distributions.items()}
    methods = _ends(distributions["method"]) if "method" in distributions else [DEFAULT]
    for name, distribution in distributions.items():
        for value in _ends(distribution):
            for method in methods:
                Settings.of(**training_options(first | {"method": method, name: value}))
    return distributions


def opening_choices(space: Space, number: int) -> dict[str, Any]:
    """The first trials go through the lists side by side, so that every value is tried."""
    lists = {k: v.choices for k, v in space.items() if isinstance(v, CategoricalDistribution)}
    if number >= max(map(len, lists.values()), default=0):
        return {}
    return {name: choices[number % len(choices)] for name, choices in lists.items()}


def training_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A trial's settings as arguments of `vglgen.train`."""
    options = {}
    for name, text in settings.items():
        value = _value(text) if isinstance(text, str) else text
        if name == "hidden" and value is not None:
            value = tuple(map(_value, str(text).split(",")))
        options[name.replace("-", "_") + "_" * keyword.iskeyword(name)] = value
    return options


def _distribution(name: str, values: str | Sequence[Any]) -> BaseDistribution:
    if isinstance(values, str) and ":" in values:
        low, _, high = map(_value, values.partition(":"))
        if not ({type(low), type(high)} <= {int, float} and 0 <= low < high < 1e18):
            raise InputError(f"The range of {name} is {values}, but needs 0 <= LOW < HIGH.")
        kind = IntDistribution if type(low) is type(high) is int else FloatDistribution
        return kind(low, high, log=0 < 10 * low <= high)
    listed = values.split("/") if isinstance(values, str) else values
    listed = listed if hasattr(listed, "__iter__") else [listed]
    choices = list(dict.fromkeys(map(_text, listed)))
    if not (choices and all(choices)):
        raise InputError(f"{name} has an empty value. Write its values as in {name}=a/b/c.")
    return CategoricalDistribution(choices)


def _ends(distribution: Any) -> Sequence[Any]:
    return getattr(distribution, "choices", None) or (distribution.low, distribution.high)


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return DEFAULT if value is None else str(value).strip().lower()


def _value(text: str) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return _WORDS.get(text, text)
