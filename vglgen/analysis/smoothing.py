"""A problem with its kinks rounded off, for solvers that need second derivatives."""

from dataclasses import replace

import casadi as ca
import numpy as np

from vglgen.analysis.scales import Scales
from vglgen.compiler.graph import Formula, Node
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, to_expressions, to_formula
from vglgen.loop.system import System
from vglgen.problem import Signal

_KINKS = ("fabs", "sign", "fmin", "fmax", "sqrt", "hypot")
_STEPS = ("floor", "ceil", "gather")
_PLANT, _COSTS = ("dynamics", "errors"), ("cost", "cost_rate", "terminal_cost")


class Smoothed(System):
    """Two further uncertain values set the width of the kinks in the dynamics and in the costs.

    Each width is a share of the typical size of what is kinked.
    """

    def __init__(self, system: System, scales: Scales) -> None:
        problem = system.problem
        formulas = {}
        for name, formula in problem.formulas.items():
            inputs = {key: ca.SX.sym(key, size) for key, size in formula.inputs}
            widths = ca.SX.sym("widths", 2)
            if name in (*_PLANT, *_COSTS):
                sizes = _kink_sizes(formula, system, scales)
                kinks = {i: size * widths[int(name in _COSTS)] for i, size in sizes.items()}
            else:
                kinks = {}
            outputs = {name: _rounded(formula, inputs, kinks)}
            inputs["uncertain"] = column(inputs["uncertain"], widths)
            formulas[name] = to_formula(inputs, outputs)
        hidden = (*problem.uncertain, *[Signal("width", low=0, high=0)] * 2)
        super().__init__(replace(problem, formulas=formulas, uncertain=hidden))
        self.kinked = any(_kinks(problem.formulas[key]) for key in (*_PLANT, *_COSTS))

    def widened(self, context: np.ndarray, plant: float, costs: float) -> np.ndarray:
        """A context of the original system, for this one."""
        return np.insert(context, self.np + len(self.problem.uncertain) - 2, [plant, costs])

    def narrowed(self, context: ca.SX) -> ca.SX:
        """A context of this system, for the original."""
        return column(context[: self.penalty.start - 2, 0], context[self.penalty, 0])


def _kinks(formula: Formula) -> list[tuple[int, Node]]:
    """Not those among whole numbers, such as a table's index, which have to stay whole."""
    stepped: list[bool] = []
    for op, args, _ in formula.nodes:
        values = args[1:] if op == "select" else args
        stepped.append(op in _STEPS or (op != "input" and all(stepped[a] for a in values)))
    return [(i, n) for i, n in enumerate(formula.nodes) if n.op in _KINKS and not stepped[i]]


def _kink_sizes(formula: Formula, system: System, scales: Scales) -> dict[int, float]:
    kinks = _kinks(formula)
    if not kinks:
        return {}
    s, u, context, _ = system.symbols()
    zeros = {key: ca.SX.zeros(size) for key, size in formula.inputs}
    values = to_expressions(formula, zeros | system.signals(s, context) | {"u": u})
    kinked = [
        values[args[0]] - values[args[1]]
        if op in ("fmin", "fmax")
        else values[args[0] if op == "sign" else i]
        for i, (op, args, _) in kinks
    ]
    draws = np.random.default_rng(0).uniform(-1, 1, (system.nu, scales.states.shape[1]))
    commands = scales.command_middle[:, None] + scales.command_spread[:, None] * draws
    (samples,) = Batched([s, u, context], [column(*kinked)])(
        scales.states, commands, scales.contexts
    )
    sizes = abs(np.nan_to_num(samples, posinf=0, neginf=0)).mean(axis=1)
    return {i: float(size) or 1.0 for (i, _), size in zip(kinks, sizes, strict=True)}


def _rounded(formula: Formula, inputs: dict[str, ca.SX], widths: dict[int, ca.SX]) -> ca.SX:
    def rewrite(index: int, args: list[ca.SX]) -> ca.SX | None:
        if index not in widths:
            return None
        op, square = formula.nodes[index].op, widths[index] ** 2
        if op in ("fmin", "fmax"):
            apart = ca.sqrt((args[0] - args[1]) ** 2 + square)
            return (args[0] + args[1] + (apart if op == "fmax" else -apart)) / 2
        size = ca.sqrt((args[0] if op == "sqrt" else ca.sumsqr(column(*args))) + square)
        return args[0] / size if op == "sign" else size

    values = to_expressions(formula, inputs, rewrite=rewrite)
    return column(*(values[i] for i in formula.outputs[0][1]))
