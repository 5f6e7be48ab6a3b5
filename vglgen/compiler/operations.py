"""The table of scalar operations: their CasADi codes, their C, and where they are singular."""

from dataclasses import dataclass
from typing import Literal

import casadi as ca

Kind = Literal["real", "truth", "word"]


@dataclass(frozen=True)
class Operation:
    """One operation. Without `c`, it is a function of the same name in `elementary`."""

    takes: tuple[Kind, ...]
    gives: Kind = "real"
    casadi: int | None = None
    c: str | None = None
    vector_c: str | None = None  # where it differs from `c`
    singular: bool = False  # may give NaN or infinity from ordinary numbers


_ONE: tuple[Kind, ...] = ("real",)
_TWO: tuple[Kind, ...] = ("real", "real")

OPERATIONS: dict[str, Operation] = {
    "add": Operation(_TWO, "real", ca.OP_ADD, "{0} + {1}"),
    "sub": Operation(_TWO, "real", ca.OP_SUB, "{0} - {1}"),
    "mul": Operation(_TWO, "real", ca.OP_MUL, "{0} * {1}"),
    "div": Operation(_TWO, "real", ca.OP_DIV, "{0} / {1}", singular=True),
    "neg": Operation(_ONE, "real", ca.OP_NEG, "-{0}"),
    "lt": Operation(_TWO, "truth", ca.OP_LT, "{0} < {1}"),
    "le": Operation(_TWO, "truth", ca.OP_LE, "{0} <= {1}"),
    "eq": Operation(_TWO, "truth", ca.OP_EQ, "{0} == {1}"),
    "ne": Operation(_TWO, "truth", ca.OP_NE, "{0} != {1}"),
    "not": Operation(("truth",), "truth", ca.OP_NOT, "!{0}", "~{0}"),
    "and": Operation(("truth", "truth"), "truth", ca.OP_AND, "{0} && {1}", "{0} & {1}"),
    "or": Operation(("truth", "truth"), "truth", ca.OP_OR, "{0} || {1}", "{0} | {1}"),
    "select": Operation(("truth", *_TWO), "real", None, "{0} ? {1} : {2}", "blend({0}, {1}, {2})"),
    # The bit patterns of reals, for the elementary functions only.
    "to_bits": Operation(_ONE, "word", None, "{prefix}to_bits({0})", "(word){0}"),
    "from_bits": Operation(("word",), "real", None, "{prefix}from_bits({0})", "(real){0}"),
    "bit_and": Operation(("word", "word"), "word", None, "{0} & {1}"),
    "bit_or": Operation(("word", "word"), "word", None, "{0} | {1}"),
    "bit_xor": Operation(("word", "word"), "word", None, "{0} ^ {1}"),
    "bit_add": Operation(("word", "word"), "word", None, "{0} + {1}"),
    "bit_sub": Operation(("word", "word"), "word", None, "{0} - {1}"),
    "shift_up": Operation(("word", "word"), "word", None, "{0} << {1}"),
    "shift_down": Operation(("word", "word"), "word", None, "{0} >> {1}"),
}

for _names, _takes, _singular in [
    ("fabs sign floor ceil sin cos atan tanh asinh erf", _ONE, False),
    ("sqrt exp expm1 log log1p tan asin acos sinh cosh acosh atanh erfinv", _ONE, True),
    ("fmin fmax copysign atan2 hypot", _TWO, False),
    ("pow fmod remainder", _TWO, True),
]:
    for _name in _names.split():
        _code = getattr(ca, f"OP_{_name.upper()}")
        OPERATIONS[_name] = Operation(_takes, "real", _code, singular=_singular)
