"""How finely each value of a formula must be resolved, judged on samples of its inputs.

This decides only accuracy and cost. That nothing overflows never rests on a sample.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from vglgen.compiler.fixed.primitives import evaluated
from vglgen.compiler.graph import Formula

_RELATIVE = 2.0**14  # steps in the size of a value whose effect has no slope
_HEADROOM = 4
_TRUTHS = ("lt", "le", "eq", "not", "and", "or")

# For each operation: its value, and its slopes given that value and the arguments.
_RULES: dict[str, tuple[Callable[..., Any], Callable[..., tuple[Any, ...]]]] = {
    "label": (lambda a: a, lambda v, a: (1,)),
    "add": (np.add, lambda v, a, b: (1, 1)),
    "sub": (np.subtract, lambda v, a, b: (1, -1)),
    "neg": (np.negative, lambda v, a: (-1,)),
    "mul": (np.multiply, lambda v, a, b: (b, a)),
    "div": (lambda a, b: np.where(a == 0, 0, a / b), lambda v, a, b: (1 / b, -v / b)),
    "fabs": (np.abs, lambda v, a: (np.sign(a),)),
    "fmin": (np.fmin, lambda v, a, b: (v == a, v != a)),
    "fmax": (np.fmax, lambda v, a, b: (v == a, v != a)),
    "clamp": (np.clip, lambda v, a, low, high: (v == a, a < low, a > high)),
    "select": (lambda c, a, b: np.where(c != 0, a, b), lambda v, c, a, b: (0, c != 0, c == 0)),
    "sqrt": (lambda a: np.sqrt(np.maximum(a, 0)), lambda v, a: (0.5 / v,)),
    "exp2": (np.exp2, lambda v, a: (v * math.log(2),)),
    "log2": (np.log2, lambda v, a: (1 / (a * math.log(2)),)),
    "sine": (lambda a: np.sin(2 * np.pi * a), lambda v, a: (2 * np.pi * np.cos(2 * np.pi * a),)),
    "small_atan": (np.arctan, lambda v, a: (1 / (1 + a * a),)),
    "tanh": (np.tanh, lambda v, a: (1 - v * v,)),
    "erf": (
        np.vectorize(math.erf, otypes=[float]),
        lambda v, a: (2 / math.sqrt(math.pi) * np.exp(-a * a),),
    ),
    "floor": (np.floor, lambda v, a: ()),
    "lt": (np.less, lambda v, a, b: ()),
    "le": (np.less_equal, lambda v, a, b: ()),
    "eq": (np.equal, lambda v, a, b: ()),
    "not": (np.logical_not, lambda v, a: ()),
    "and": (np.logical_and, lambda v, a, b: ()),
    "or": (np.logical_or, lambda v, a, b: ()),
}


def sampled(
    formula: Formula, weights: np.ndarray, inputs: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    """Every node of a `primitive` formula, for inputs that have one sample per column."""
    count = next(iter(inputs.values())).shape[1]
    values: list[np.ndarray] = []
    with np.errstate(all="ignore"):
        for op, arg_nodes, data in formula.nodes:
            args = [values[a] for a in arg_nodes]
            if op == "const":
                value = np.full(count, data)
            elif op == "input":
                value = inputs[data[0]][data[1]]
            elif op == "pack":
                value = np.array(args)
            elif op == "item":
                value = args[0][data]
            elif op == "dense":
                value = matrix_of(data, weights) @ args[0]
                value += weights[data.bias_offset : data.end, None]
            elif op == "each":
                value = np.interp(args[0], *_curve(data))
            elif op == "gather":
                value = np.take(data, np.nan_to_num(args[0]).clip(0, len(data) - 1).astype(int))
            else:
                value = _RULES[op][0](*args)
                if op in ("add", "sub"):  # what rounding leaves of a zero has no size
                    value = np.where(abs(value) < 1e-10 * abs(args[0]), 0, value)
            values.append(np.asarray(value, float))
    return values


def matrix_of(layer: Any, weights: np.ndarray) -> np.ndarray:
    return weights[layer.offset : layer.bias_offset].reshape(layer.outputs, layer.inputs)


def _curve(activation: Any) -> tuple[np.ndarray, np.ndarray]:
    grid = (activation.first + np.arange(len(activation.knots))) / 2**activation.bits
    return grid, evaluated(activation.body, grid)


def largest(values: np.ndarray, share: float = 0.995) -> float:
    """The size of all but the wildest of those that are not zero, which may lie by a pole."""
    sizes = abs(values[np.isfinite(values) & (values != 0)])
    rank = min(int(share * sizes.size), sizes.size - 1)
    return float(np.partition(sizes, rank)[rank]) if sizes.size else 0.0


def capacity(size: float, bits: int = 30) -> int:
    """The largest shift at which this size still fits so many bits."""
    return bits - math.frexp(size)[1] if 0 < size < math.inf else (100 if size == 0 else -100)


class Needs:
    """`effects` are the slopes of the outputs in each node, in units of their tolerances."""

    def __init__(
        self,
        formula: Formula,
        weights: np.ndarray,
        inputs: Mapping[str, np.ndarray],
        tolerances: Mapping[str, np.ndarray],
    ) -> None:
        self.nodes, self.values = formula.nodes, sampled(formula, weights, inputs)
        self.effects = [np.zeros_like(value) for value in self.values]
        self._rng = np.random.default_rng(0)
        # With random signs, one pass backwards serves all the outputs.
        for name, nodes in formula.outputs:
            for node, tolerance in zip(nodes, tolerances[name], strict=True):
                self._seed(node, 1 / tolerance)
        with np.errstate(all="ignore"):
            for index in reversed(range(len(self.nodes))):
                self._pass_back(index, weights)

    def reach(self, index: int) -> float:
        """A size that the value is not expected to exceed."""
        values = self.values[index]
        return _HEADROOM * largest(values, 1) or math.inf

    def shift(self, index: int) -> int:
        """The least that resolves a value, unless saturating would then do more harm."""
        op, args, _ = self.nodes[index]
        sizes, effects = abs(self.values[index]), abs(self.effects[index])
        for arg in args if op in ("add", "sub") else ():
            sizes = np.fmax(sizes, abs(self.values[arg]))
        shift, steepest = self._resolving(effects, index), largest(effects)
        with np.errstate(all="ignore"):
            while shift > -100:
                lost = effects * sizes * (sizes * 2.0 ** (shift - 29) - 1)
                if largest(np.maximum(lost, 0), 1) <= max(steepest * 2.0**-shift, 1):
                    break
                shift -= 1
        return shift

    def factor_shift(self, product: int, place: int) -> int:
        """What one argument of a product or a quotient needs for its part in it."""
        op, args, _ = self.nodes[product]
        with np.errstate(all="ignore"):
            slopes = _RULES[op][1](self.values[product], *(self.values[arg] for arg in args))
            return self._resolving(self.effects[product] * slopes[place], args[place])

    def digits(self, index: int) -> float:
        """The significant bits that a value needs."""
        with np.errstate(all="ignore"):
            return math.log2(largest(self.effects[index] * self.values[index]) + 1)

    def _resolving(self, effects: np.ndarray, index: int) -> int:
        if steepest := largest(effects):
            return max(-capacity(steepest, 0), capacity(largest(self.values[index]) or 1.0, 8))
        return capacity((largest(self.values[index], 0.75) or 1.0) / _RELATIVE, 0)  # never taken

    def _seed(self, index: int, effects: np.ndarray | float) -> None:
        self.effects[index] += effects * self._rng.choice([-1, 1], self.effects[index].shape)

    def _seed_comparison(self, sides: tuple[int, ...]) -> None:
        """It has no slope, so its sides are resolved in proportion to how far apart they are."""
        gaps = abs(self.values[sides[0]] - self.values[sides[1]])
        varying = [side for side in sides if self.nodes[side].op != "const"]
        typical = min(
            largest(gaps, 0.75), max((largest(self.values[v], 0.75) for v in varying), default=0)
        )
        for limit in (abs(self.nodes[side].data) for side in sides if side not in varying):
            # A limit that only stands for zero has no values below it.
            if any(0 < largest(self.values[side], 0.1) < limit for side in varying):
                typical = min(typical, limit)
        nearest = gaps <= largest(gaps, 0.1)
        for side in varying:
            self._seed(side, np.where(nearest, _RELATIVE / (typical or 1.0), 0))

    def _pass_back(self, index: int, weights: np.ndarray) -> None:
        (op, arg_nodes, data), value = self.nodes[index], self.values[index]
        args = [self.values[a] for a in arg_nodes]
        effect = self.effects[index]
        effect[~np.isfinite(effect)] = 0
        if op in ("lt", "le", "eq"):
            self._seed_comparison(arg_nodes)
        elif op == "floor":
            self._seed(arg_nodes[0], _RELATIVE / 16)
        elif op == "pack":
            for arg, row in zip(arg_nodes, effect, strict=True):
                self.effects[arg] += row
        elif op == "item":
            self.effects[arg_nodes[0]][data] += effect
        elif op == "dense":
            self.effects[arg_nodes[0]] += matrix_of(data, weights).T @ effect
        elif op == "each":
            grid, knots = _curve(data)
            slopes = np.interp(args[0], grid, np.gradient(knots, grid), 0, 0)
            self.effects[arg_nodes[0]] += effect * slopes
        elif op in _RULES and op not in _TRUTHS:
            for arg, slope in zip(arg_nodes, _RULES[op][1](value, *args), strict=True):
                self.effects[arg] += np.where(effect != 0, effect * slope, 0)
