"""Reading the arguments of a model's declarations, with an error for each way they go wrong."""

import math
import re
from typing import Any

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.errors import InputError

# `<name>_t` or `<name>.h` already means something to C, C++ or POSIX.
_TAKEN = re.compile(
    r"u?int(_least|_fast)?(8|16|32|64|ptr|max)|s?size|ptrdiff|wchar|wint|char(8|16|32)|float|double"
    r"|time|timer|clock|clockid|l{0,2}div|fpos|fenv|locale|mbstate|pid|[ug]?id|key|mode|dev|off|ino"
    r"|nlink|pthread|sigset|stack|register|nullptr|errno|error|assert|complex|ctype|features"
    r"|limits|math|memory|signal|strings?|std(int|bool|def|io|lib|arg)|unistd",
    re.IGNORECASE,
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
        raise InputError(f"{what} must be numbers, not {value!r}.") from error
    if array.size not in (1, size):
        raise InputError(
            f"{what} has {array.size} values, but the size is {size}. "
            "Give one value per element; a range is a tuple, (low, high)."
        )
    if np.isnan(array).any() or (finite and np.isinf(array).any()):
        raise InputError(f"{what} must be finite, not {value!r}.")
    return np.broadcast_to(array, size)


def positive(value: Any, size: int, what: str, or_zero: bool = False) -> np.ndarray:
    array = numbers(value, size, what)
    if (array < 0).any() or (not or_zero and (array == 0).any()):
        raise InputError(f"{what} must be above zero, not {value!r}.")
    return array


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
            ) from error
    if size is not None and result.numel() != size:
        remedy = "Sum it with casadi.sumsqr, dot or sum1." if size == 1 else "Use casadi.vertcat."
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
        else:
            raise InputError(
                f"{what} needs an inequality on the model's symbols, such as height <= 0, "
                f"not {str(element)[:60]}."
            )
    return found


def refuse_silent_floats() -> None:
    """CasADi turns `math.sin(symbol)` into NaN without a word; make it an error instead."""
    if ca.SX.__float__.__module__ == __name__:
        return
    convert = ca.SX.__float__

    def guarded(symbol: ca.SX) -> float:
        if not symbol.is_constant():
            raise InputError(
                "A symbol was used as a plain number, as math.sin(x), float(x) or storing it in a "
                "NumPy array would. Use casadi.sin and its like, and casadi.vertcat or SX.zeros."
            )
        return convert(symbol)

    ca.SX.__float__ = guarded
