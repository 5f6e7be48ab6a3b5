"""Reading the arguments of a model's declarations, with an error for each way they go wrong."""

import math
import re
from collections.abc import Callable
from typing import Any, get_args

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.errors import InputError
from vglgen.limits import whole_number
from vglgen.problem import Integrator

# `<name>_t` or `<name>.h` already means something to C, C++ or POSIX.
_TAKEN = re.compile(
    r"u?int(_least|_fast)?(8|16|32|64|ptr|max)|s?size|ptrdiff|wchar|wint|char(8|16|32)|float|double"
    r"|time|timer|clock|clockid|l{0,2}div|fpos|fenv|locale|mbstate|pid|[ug]?id|key|mode|dev|off|ino"
    r"|nlink|pthread|sigset|stack|register|nullptr|errno|error|assert|complex|ctype|features"
    r"|limits|math|memory|signal|strings?|std(int|bool|def|io|lib|arg)|unistd",
    re.IGNORECASE,
)
_NO_SYMBOLS = (
    " For a limit that varies, use model.constrain. For a start that does, add an "
    "uncertain value to the expression, as in start=setpoint + model.uncertain(...)."
)


def model_name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise InputError(
            f"The model's name {name!r} prefixes C symbols, so it must be an ASCII letter followed "
            "by at most 47 letters, digits or underscores, such as 'my_model'."
        )
    if _TAKEN.fullmatch(name):
        raise InputError(
            f"The model's name {name!r} would clash with a standard C type or header. "
            f"Choose another, such as '{name}_control'."
        )
    return name


def numbers(value: Any, size: int, what: str, finite: bool = True) -> np.ndarray:
    """One number, or `size` of them, as an array of that size."""
    try:
        array = np.asarray(value, dtype=float).ravel()
    except (TypeError, ValueError, InputError) as error:
        raise InputError(
            f"{what} must be numbers, not {repr(value)[:60]}." + _NO_SYMBOLS * ("SX" in repr(value))
        ) from error
    if array.size not in (1, size):
        raise InputError(
            f"{what} has {array.size} values, but the size is {size}. "
            "Declare a vector with size=, and write a range as a tuple, (low, high)."
        )
    if not ((abs(array) <= np.finfo(np.float32).max) | (np.isinf(array) & (not finite))).all():
        raise InputError(f"{what} must be finite, also in float32, not {repr(value)[:60]}.")
    return np.broadcast_to(array, size)


def positive(value: Any, size: int, what: str, or_zero: bool = False) -> np.ndarray:
    array = numbers(value, size, what)
    if (array < 0).any() or (not or_zero and (array == 0).any()):
        raise InputError(f"{what} must be above zero, not {value!r}.")
    return array


def _discount(value: Any) -> float:
    discount = positive(value, 1, "The discount").item()
    if discount > 1:
        raise InputError(f"The discount is {value}, but must be at most 1.")
    return discount


def _integrator(value: Any) -> str:
    if value not in get_args(Integrator):
        raise InputError(
            f"The integrator is {value!r}, but must be 'rk4', 'euler' or, for a stiff plant, "
            "'implicit'. For a discrete plant, use model.next."
        )
    return value


def _ends(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"ends is {value!r}, but must be True or False. The horizon says when.")
    return bool(value)


def _horizon(value: Any) -> int:
    """`0.7 / 0.1` is meant to be 7."""
    near = isinstance(value, float) and math.isclose(value, round(value, 0), rel_tol=1e-12)
    return whole_number(
        round(value, 0) if near else value, "horizon", what="The horizon, in steps,"
    )


# How each argument of `Model` is read.
SETTINGS: dict[str, Callable[[Any], Any]] = {
    "name": model_name,
    "dt": lambda value: positive(value, 1, "dt").item(),
    "horizon": _horizon,
    "discount": _discount,
    "integrator": _integrator,
    "substeps": lambda value: whole_number(value, "substeps"),
    "description": str,
    "ends": _ends,
    "time_unit": str,
}


def interval(
    value: Any, size: int, what: str, finite: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """A tuple is (low, high); anything else is a fixed value."""
    if not isinstance(value, tuple):
        fixed = numbers(value, size, what)
        return fixed, fixed
    if len(value) != 2:
        raise InputError(
            f"{what} is a tuple of {len(value)}, but a range is (low, high). "
            "Write a fixed vector as a list."
        )
    low, high = (
        numbers(open_end if end is None else end, size, what, finite)
        for end, open_end in zip(value, (-math.inf, math.inf), strict=True)
    )
    if (low > high).any():
        raise InputError(f"{what} is reversed: {value!r}. Write it as (low, high).")
    return low, high


def expression(value: Any, size: int | None, what: str) -> ca.SX:
    """A number, an `SX` or a sequence of them, as a column."""
    nested = isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object)
    if nested:
        result = column(*(expression(part, None, what) for part in value))
    elif isinstance(value, ca.MX):
        raise InputError(
            f"{what} is an MX expression. Build it from the SX symbols that the model returns."
        )
    else:
        try:
            result = column(ca.SX(value))
        except (TypeError, NotImplementedError) as error:
            raise InputError(
                f"{what} must be a CasADi expression, not a {type(value).__name__}."
                + " Call it on the model's symbols, and pass the result." * callable(value)
            ) from error
    if size is not None and result.numel() != size:
        remedy = "Sum it with casadi.sumsqr, dot or sum1." if size == 1 else "Use casadi.vertcat."
        if min(getattr(value, "shape", ()) or (1,)) > 1 and len(value.shape) == 2:
            remedy = "It is a matrix: `*` is elementwise, so write a product as A @ x."
        raise InputError(f"{what} has {result.numel()} elements, but needs {size}. {remedy}")
    return result


def inequalities(condition: ca.SX, joined_by: int, what: str) -> list[tuple[ca.SX, bool]]:
    """Split comparisons into (value that is at most zero where one holds, whether it is strict).

    `joined_by` is the logical operation whose operands count as separate conditions.
    """
    found = []
    for element in condition.nonzeros():
        if element.is_op(ca.OP_LE) or element.is_op(ca.OP_LT):
            found.append((element.dep(0) - element.dep(1), element.is_op(ca.OP_LT)))
        elif element.is_op(ca.OP_AND) or element.is_op(ca.OP_OR):
            operands = column(element.dep(0), element.dep(1))
            if element.is_op(joined_by):
                found += inequalities(operands, joined_by, what)
            else:
                merge = ca.mmax if element.is_op(ca.OP_AND) else ca.mmin
                values, strict = zip(*inequalities(operands, element.op(), what), strict=True)
                found.append((merge(column(*values)), all(strict)))
        elif element.is_op(ca.OP_EQ):
            raise InputError(
                f"{what} needs an inequality: no sampled controller keeps a == b exactly. "
                "Give it a tolerance: casadi.fabs(a - b) <= 0.01."
            )
        else:
            raise InputError(
                f"{what} needs an inequality on the model's symbols, such as height <= 0, "
                f"not {shown(element)}."
            )
    return found


def shown(value: Any) -> str:
    """Short text for a message. Printing a large expression would take long."""
    large = isinstance(value, ca.SX) and ca.n_nodes(value) > 200
    return "a long expression" if large else str(value)[:60]
