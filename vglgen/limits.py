"""The largest inputs that are accepted. Past them, a job is refused at once."""

import math
import os
from numbers import Integral

from vglgen.errors import InputError

LIMITS = {
    "signals of one kind": 256,
    "states with memory": 512,
    "random numbers per episode": 200_000,
    "numbers in starts": 1_000_000,
    "horizon": 100_000,
    "substeps": 1_000,
    "delay": 2_000,
    "preview": 256,
    "levels": 64,
    "dwell": 10_000,
    "operations per step": 1_000_000,
    "table entries": 100_000,
    "hidden layers": 8,
    "hidden units": 512,
    "horizon × hidden units": 6_400_000,
    "horizon × batch": 100_000_000,
    "batch": 65_536,
    "iterations": 100_000_000,
    "threads": 1_024,
    "seed": 2**63 - 1,
}


def whole_number(value: object, limit: str, least: int = 1, what: str = "") -> int:
    """The value as an int, if it is a whole number from `least` up to the named limit."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or not least <= value <= LIMITS[limit]:  # type: ignore[operator]
        raise InputError(
            f"{what or limit} is {value!r}, but must be a whole number "
            f"from {least} to {LIMITS[limit]:,}."
        )
    return int(value)  # type: ignore[call-overload]


def check_product(limit: str, *factors: int) -> None:
    if math.prod(factors) > LIMITS[limit]:
        raise InputError(
            f"{limit} is {math.prod(factors):,}, and the limit is {LIMITS[limit]:,}. Lower either."
        )


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
