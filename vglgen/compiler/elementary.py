"""The elementary functions as branch-free arithmetic, for vector and scalar C alike.

Each takes its name from `OPERATIONS`. Their measured error bounds are in docs/compiler.md.
"""

import math
from fractions import Fraction
from math import factorial, inf, nan, pi
from typing import Any

import numpy as np

from vglgen.compiler.numbers import Number

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582")
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525")


def _split(value: Fraction, bits: int, count: int) -> list[float]:
    """Parts of `bits` bits each, and a last full one, that sum to the value (Cody and Waite)."""
    parts = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(value)[1] - bits)
        parts.append(round(value / unit) * unit)
        value -= parts[-1]
    return [float(part) for part in (*parts, value)]


def fabs(x: Number) -> Number:
    return x.bits().call("bit_and", x.format.bits(-0.0) - 1).real()


def copysign(x: Number, y: Number) -> Number:
    return y.bits().call("bit_and", y.format.bits(-0.0)).call("bit_or", abs(x).bits()).real()


def sign(x: Number) -> Number:
    return (x < 0).pick(-1, (x > 0).pick(1, x))


def fmin(x: Number, y: Number) -> Number:
    return ((x < y) | y.differs(y)).pick(x, y)


def fmax(x: Number, y: Number) -> Number:
    return ((x > y) | y.differs(y)).pick(x, y)


def _nearest(x: Number) -> Number:
    """The nearest whole number at any size, with ties going to the even one."""
    whole = 2.0**x.format.mantissa
    return (abs(x) < whole).pick(((abs(x) + whole) - whole).call("copysign", x), x)


def floor(x: Number) -> Number:
    near = _nearest(x)
    return (near > x).pick(near - 1, near)


def ceil(x: Number) -> Number:
    return -(-x).call("floor")


def _less_multiple(x: Number, n: Number, y: Number) -> Number:
    """`x - n y` without rounding the product, by halving the digits of both factors."""
    f = x.format
    mask = (1 << f.width) - (1 << (f.mantissa // 2 + 1))
    n_high, y_high = (v.bits().call("bit_and", mask).real() for v in (n, y))
    n_low, y_low = n - n_high, y - y_high
    return x - n_high * y_high - n_high * y_low - n_low * y_high - n_low * y_low


def fmod(x: Number, y: Number) -> Number:
    size, period = abs(x), abs(y)
    rest = _less_multiple(size, (size / period).call("floor"), period)
    rest = (rest < 0).pick(rest + period, rest)
    return (size < period).pick(x, rest.call("copysign", x))


def remainder(x: Number, y: Number) -> Number:
    period = abs(y)
    rest = abs(x).call("fmod", period + period)
    once = (rest + rest > period).pick(rest - period, rest)
    twice = (rest + rest > period) & (once + once < period).call("not")
    result = twice.pick(once - period, once)
    return (x < 0).pick(-result, result)


def sqrt(x: Number) -> Number:
    f = x.format
    tiny = x < 2.0 ** (2 * f.mantissa - f.bias)
    scaled = tiny.pick(x * 4.0**f.mantissa, x)
    # Halving the bit pattern guesses 1/√x to 3.5%; each Newton step doubles the digits.
    guess = int(1.5 * 2**f.mantissa * (f.bias - 0.045))
    inverse = x.apply("bit_sub", guess, scaled.bits().call("shift_down", 1)).real()
    for _ in range(f.pick(2, 3)):
        inverse = inverse * (1.5 - 0.5 * scaled * inverse * inverse)
    root = scaled * inverse
    root = root + 0.5 * inverse * (scaled - root * root)
    root = tiny.pick(root * 0.5**f.mantissa, root)
    return (x < 0).pick(nan, (x < inf).pick(root, x))


def _exp_parts(x: Number, lowest: int) -> tuple[Number, Number]:
    """`n` and `p` such that `exp(x) = 2ⁿ (1 + p)`."""
    f = x.format
    x = x.clip(lowest * math.log(2), (f.bias + 1.4) * math.log(2))
    n, _ = (x * (1 / math.log(2))).rounding()
    r = x.reduced(n, _split(_LN2, f.pick(12, 32), 2))
    return n, r + r * r * r.polynomial([1 / factorial(k) for k in range(2, f.pick(8, 14))])


def exp(x: Number) -> Number:
    n, p = _exp_parts(x, -x.format.bias - x.format.mantissa - 2)
    half, _ = (n * 0.5).rounding()  # two factors reach both overflow and the subnormals
    return (1 + p) * half.power_of_two() * (n - half).power_of_two()


def expm1(x: Number) -> Number:
    n, p = _exp_parts(x, -x.format.mantissa - 3)
    half = (n - 1).power_of_two()
    return n.equals(0).pick(p, 2 * (half * p + (half - 0.5)))


def log(x: Number) -> Number:
    f = x.format
    tiny = x < 2.0 ** (1 - f.bias)
    # x = 2ⁿ m, with m between √½ and √2.
    lowest = f.bits(math.sqrt(0.5))
    word = tiny.pick(x * 2.0**f.mantissa, x).bits().call("bit_add", f.bits(1.0) - lowest)
    m = word.call("bit_and", (1 << f.mantissa) - 1).call("bit_add", lowest).real()
    n = word.call("shift_down", f.mantissa).call("bit_or", f.bits(2.0**f.mantissa)).real()
    n = n - tiny.pick(2.0**f.mantissa + f.bias + f.mantissa, 2.0**f.mantissa + f.bias)
    s = (m - 1) / (m + 1)
    series = s * (s * s).polynomial([2 / (2 * k + 1) for k in range(f.pick(5, 11))])
    result = series.reduced(-n, _split(_LN2, f.pick(12, 32), 2)[::-1])
    return (x > 0).pick((x < inf).pick(result, x), x.equals(0).pick(-inf, nan))


def log1p(x: Number) -> Number:
    rounded = 1 + x
    corrected = rounded.call("log") * (x / (rounded - 1))
    return (rounded.equals(1) | x.equals(inf)).pick(x, corrected)


def pow(x: Number, y: Number) -> Number:
    size = (y * abs(x).call("log")).call("exp")
    whole = y.call("floor").equals(y)
    odd = whole & (y * 0.5).call("floor").differs(y * 0.5)
    signed = odd.pick(size.call("copysign", x), (whole | (x < 0).call("not")).pick(size, nan))
    return (y.equals(0) | x.equals(1)).pick(1, signed)


def _sine(x: Number, half_turns: float) -> Number:
    """`sin(x + π half_turns)`. It stays within ±1 even where x is too large to reduce."""
    f = x.format
    n, word = (x * (1 / pi) + half_turns).rounding()
    r = x.reduced(n - half_turns, _split(_PI, f.pick(8, 26), f.pick(4, 3)))
    minimax = [-0.166666595, 8.33306541e-3, -1.98095371e-4, 2.60562664e-6]
    terms = f.pick(minimax, [(-1) ** k / factorial(2 * k + 1) for k in range(1, 11)])
    value = r + r * (r * r) * (r * r).polynomial(terms)
    value = (value * value > 1).pick(x.apply("copysign", 1, value), value)
    return word.call("shift_up", f.width - 1).call("bit_xor", value.bits()).real()


def sin(x: Number) -> Number:
    return _sine(x, 0.0)


def cos(x: Number) -> Number:
    return _sine(x, 0.5)


def tan(x: Number) -> Number:
    return x.call("sin") / x.call("cos")


def atan(x: Number) -> Number:
    a = abs(x)
    high, middle = a > math.tan(3 * pi / 8), a > math.tan(pi / 8)
    t = high.pick(-1, middle.pick(a - 1, a)) / high.pick(a, middle.pick(a + 1, 1))
    terms = [(-1) ** k / (2 * k + 1) for k in range(1, x.format.pick(9, 21))]
    series = t + t * (t * t) * (t * t).polynomial(terms)
    return (high.pick(pi / 2, middle.pick(pi / 4, 0)) + series).call("copysign", x)


def atan2(y: Number, x: Number) -> Number:
    angle = abs(x).equals(abs(y)).pick(y.equals(0).pick(0, pi / 4), abs(y / x).call("atan"))
    behind = x.apply("copysign", 1, x) < 0
    return behind.pick(pi - angle, angle).call("copysign", y)


def asin(x: Number) -> Number:
    return x.call("atan2", ((1 - x) * (1 + x)).call("sqrt"))


def acos(x: Number) -> Number:
    return ((1 - x) * (1 + x)).call("sqrt").call("atan2", x)


def hypot(x: Number, y: Number) -> Number:
    swap = abs(x) < abs(y)
    large, small = swap.pick(abs(y), abs(x)), swap.pick(abs(x), abs(y))
    ratio = small.equals(large).pick(1, small / large)
    return large * (1 + ratio * ratio).call("sqrt")


def tanh(x: Number) -> Number:
    if x.format.name == "double":
        grown = (2 * abs(x)).clip(0, 40).call("expm1")
        return (grown / (grown + 2)).call("copysign", x)
    # Networks spend their time here, so float has a minimax rational fit of its own.
    # Up to ±8.1 no float takes it beyond ±1, whether or not multiplications are fused.
    # At ±8.6 it is exactly ±1. Choosing the argument, and not the result, lets loops vectorise.
    x = (abs(x) > 8.1).pick(x.apply("copysign", 8.6, x), x)
    above = (x * x).polynomial([1, 0.134032151, 3.52193867e-3, 2.10437609e-5, 1.39620813e-8])
    below = (x * x).polynomial([1, 0.467365397, 2.59772253e-2, 3.32875688e-4, 8.0238943e-7])
    return x * above / below


def _half_exp(x: Number) -> Number:
    root = (0.5 * abs(x)).call("exp")
    return 0.5 * root * root


def sinh(x: Number) -> Number:
    grown = abs(x).call("expm1")
    moderate = 0.5 * (grown + grown / (grown + 1))
    return (abs(x) > 40).pick(_half_exp(x), moderate).call("copysign", x)


def cosh(x: Number) -> Number:
    half = _half_exp(x)
    return half + 0.25 / half


def asinh(x: Number) -> Number:
    a = abs(x)
    moderate = (a + a * a / (1 + (1 + a * a).call("sqrt"))).call("log1p")
    return (a > 1e9).pick(a.call("log") + math.log(2), moderate).call("copysign", x)


def acosh(x: Number) -> Number:
    moderate = (x - 1 + ((x - 1) * (x + 1)).call("sqrt")).call("log1p")
    return (x < 1).pick(nan, (x > 1e9).pick(x.call("log") + math.log(2), moderate))


def atanh(x: Number) -> Number:
    a = abs(x)
    return (0.5 * (2 * a / (1 - a)).call("log1p")).call("copysign", x)


def _erf_near_zero(x: Number) -> Number:
    count = x.format.pick(11, 19)
    terms = [2 / math.sqrt(pi) * (-1) ** k / (factorial(k) * (2 * k + 1)) for k in range(count)]
    return x * (x * x).polynomial(terms)


def _scaled_erfc(a: Number) -> Number:
    """`exp(a²) erfc(a)` from 1 to 6, interpolated at Chebyshev points in `1 / (a + 1)`."""

    def exact(t: Any) -> Any:
        return np.array([math.exp(v * v) * math.erfc(v) for v in 5.6 / (t + 1.8) - 1])

    series = np.polynomial.chebyshev.chebinterpolate(exact, a.format.pick(7, 15))
    # Rounding keeps the emitted C the same whatever library computed the fit.
    terms = np.polynomial.chebyshev.cheb2poly(series.round(14)).tolist()
    return (5.6 / (a.clip(1, 6) + 1) - 1.8).polynomial(terms)


def erf(x: Number) -> Number:
    tail = 1 - (-x * x).call("exp") * _scaled_erfc(abs(x))
    return (abs(x) < 1).pick(_erf_near_zero(x), tail.call("copysign", x))


def erfinv(x: Number) -> Number:
    a = abs(x)
    # Winitzki's approximation, good to 0.2%, then Halley's method.
    spread = a.call("log1p") + (-a).call("log1p")
    centre = 2 / (pi * 0.147) + 0.5 * spread
    y = ((centre * centre - spread / 0.147).call("sqrt") - centre).call("sqrt")
    y = (a < 0.1).pick(a * (math.sqrt(pi) / 2), y)
    for _ in range(x.format.pick(2, 3)):
        growth = (y * y).call("exp")
        miss = (y < 1).pick((_erf_near_zero(y) - a) * growth, (1 - a) * growth - _scaled_erfc(y))
        step = miss * (math.sqrt(pi) / 2)
        y = y - step / (1 + y * step)
    return a.equals(1).pick(inf, y).call("copysign", x)
