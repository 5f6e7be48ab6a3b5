"""A formula's enclosure: one more lowering of the graph, with a rule for each operation."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vglgen.compiler.graph import Formula, Node
from vglgen.compiler.operations import OPERATIONS
from vglgen.errors import InputError
from vglgen.proof import forms
from vglgen.proof import relaxations as r
from vglgen.proof.forms import Form, Space


class Rounding(NamedTuple):
    """The data of a `round` node, whose value is its argument's to within these errors."""

    relative: float
    least: float


class Product(NamedTuple):
    """The data of a `product` node: a dense layer with its numbers, as the C rounds it."""

    matrix: tuple[tuple[float, ...], ...]
    bias: tuple[float, ...]
    rounding: Rounding


def _equal(a: Form, b: Form) -> Form:
    return r.both(r.less(a, b, or_equal=True), r.less(b, a, or_equal=True))


def _cos(x: Form) -> Form:
    return r.sin(r.affine(x, 1, math.pi / 2))


def _hypot(x: Form, y: Form) -> Form:
    return r.sqrt(r.add(r.square(x), r.square(y)))


def _atan2(y: Form, x: Form) -> Form:
    """At fault along the negative x axis, where it jumps."""
    return r.affine(r.atan(r.div(y, r.add(_hypot(x, y), x))), 2)


def _asin(x: Form) -> Form:
    return r.atan(r.div(x, r.sqrt(r.affine(r.square(x), -1, 1))))


def _fmod(x: Form, y: Form) -> Form:
    quotient = r.div(x, y)
    down, up = r.floor(quotient), r.neg(r.floor(r.neg(quotient)))
    return r.sub(x, r.mul(y, r.select(r.positive(quotient), down, up)))


RULES: dict[str, Callable[..., Form]] = {
    **{
        name: getattr(r, name)
        for name in ["add", "sub", "mul", "div", "neg", "fabs", "floor", "select"]
    },
    **{name: getattr(r, name) for name in ["sqrt", "exp", "log", "sin", "tanh", "atan", "erf"]},
    "fmin": r.minimum,
    "fmax": r.maximum,
    "lt": r.less,
    "le": lambda a, b: r.less(a, b, or_equal=True),
    "eq": _equal,
    "ne": lambda a, b: r.opposite(_equal(a, b)),
    "not": r.opposite,
    "and": r.both,
    "or": lambda a, b: r.opposite(r.both(r.opposite(a), r.opposite(b))),
    "sign": lambda x: r.sub(r.positive(x), r.positive(r.neg(x))),
    "ceil": lambda x: r.neg(r.floor(r.neg(x))),
    "copysign": lambda x, y: r.mul(r.fabs(x), r.affine(r.positive(y), 2, -1)),
    "fmod": _fmod,
    "remainder": lambda x, y: r.sub(x, r.mul(y, r.floor(r.affine(r.div(x, y), 1, 0.5)))),
    "cos": _cos,
    "tan": lambda x: r.div(r.sin(x), _cos(x)),
    "asin": _asin,
    "acos": lambda x: r.affine(_asin(x), -1, math.pi / 2),
    "atan2": _atan2,
    "hypot": _hypot,
    "expm1": lambda x: r.affine(r.exp(x), 1, -1),
    "log1p": lambda x: r.log(r.affine(x, 1, 1)),
    "pow": lambda x, y: r.exp(r.mul(r.log(x), y)),
    "sinh": lambda x: r.affine(r.sub(r.exp(x), r.exp(r.neg(x))), 0.5),
    "cosh": lambda x: r.affine(r.add(r.exp(x), r.exp(r.neg(x))), 0.5),
    "asinh": lambda x: r.log(r.add(x, r.sqrt(r.affine(r.square(x), 1, 1)))),
    "acosh": lambda x: r.log(r.add(x, r.sqrt(r.affine(r.square(x), 1, -1)))),
    "atanh": lambda x: r.affine(r.sub(r.log(r.affine(x, 1, 1)), r.log(r.affine(x, -1, 1))), 0.5),
}
_STRUCTURE = {"const", "input", "label", "detach", "gather", "pack", "item", "each"}
_STRUCTURE |= {"round", "product", "summary"}


def check_operations(formula: Formula, owner: str) -> None:
    for op, _, data in formula.nodes:
        if op == "each":
            check_operations(data, owner)
        elif op not in RULES and op not in _STRUCTURE:
            raise InputError(
                f"{owner} uses '{op}', which has no enclosure, so nothing is claimed. "
                "Write it with other operations, or as a table."
            )


class Enclosure:
    """The forms of a formula's `outputs`. Each `summary` node is among the `summaries`."""

    def __init__(
        self, formula: Formula, space: Space, inputs: Mapping[str, Sequence[Form]]
    ) -> None:
        self._nodes, self._space, self._inputs = formula.nodes, space, inputs
        self._forms: list[Form] = []
        self.summaries: list[Form] = []
        for node in formula.nodes:
            self._forms.append(self._form(node))
        self.outputs = {name: [self._forms[i] for i in nodes] for name, nodes in formula.outputs}

    def _form(self, node: Node) -> Form:
        op, indices, data = node
        args = [self._forms[i] for i in indices]
        match op:
            case "const":
                return self._space.constant(data)
            case "input":
                return self._inputs[data[0]][data[1]]
            case "label" | "detach":
                return args[0]
            case "round":
                return r.rounded(args[0], *data)
            case "summary":
                self.summaries.append(forms.summarised(args[0]))
                return self.summaries[-1]
            case "gather":
                return r.gather(data, args[0])
            case "pack":
                return forms.pack(args)
            case "item":
                return forms.item(args[0], data)
            case "product":
                matrix, bias = np.array(data.matrix), np.array(data.bias)
                return forms.dense(args[0], matrix, bias, *data.rounding)
            case "each":
                given = {name: [arg] for (name, _), arg in zip(data.inputs, args, strict=True)}
                ((result,),) = Enclosure(data, self._space, given).outputs.values()
                return result
            case "select" if extreme := self._extreme(*indices):
                return extreme(*args[1:])
        kinds = OPERATIONS[op].takes
        return RULES[op](*map(self._as, kinds, indices))

    def _as(self, kind: str, index: int) -> Form:
        form, operation = self._forms[index], OPERATIONS.get(self._nodes[index].op)
        if kind == "truth" and not (operation and operation.gives == "truth"):
            return RULES["ne"](form, self._space.constant(0))
        return form

    def _extreme(self, truth: int, yes: int, no: int) -> Callable[[Form, Form], Form] | None:
        """A choice between the two sides of its own comparison has a kink, but no jump."""
        op, args, _ = self._nodes[truth]
        if op == "not":
            return self._extreme(args[0], no, yes)
        if op not in ("lt", "le"):
            return None
        return {(yes, no): r.minimum, (no, yes): r.maximum}.get((args[0], args[1]))
