"""A zero of a scalar function, without the time that `scipy.optimize` takes to load."""

from collections.abc import Callable

_MOST_STEPS = 200


def root_between(function: Callable[[float], float], a: float, b: float) -> float:
    """Where the sign changes between `a` and `b`, by false position with the Illinois rule."""
    at_a, at_b = function(a), function(b)
    for step in range(_MOST_STEPS):
        if at_b == 0 or abs(b - a) <= 1e-14 + 1e-15 * abs(b):
            break
        # Halving now and then makes headway at a jump or a pole too.
        share = at_b / (at_b - at_a)
        point = b + (a - b) * (share if 0 < share < 1 and step % 3 < 2 else 0.5)
        value = function(point)
        a, at_a = (b, at_b) if (value < 0) != (at_b < 0) else (a, at_a / 2)
        b, at_b = point, value
    return b
