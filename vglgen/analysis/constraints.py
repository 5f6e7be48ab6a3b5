"""The constraints in the model's own terms: how much room each leaves, and how it reads."""

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, to_expressions
from vglgen.loop.system import System
from vglgen.problem import Problem

TOLERANCE = 0.01  # of a constraint's typical margin
_EVEN = ("fabs", "sqrt", "hypot")


def typical_margins(system: System, commands: np.ndarray) -> np.ndarray:
    """How far the starts are from each limit, but no more than half the width of a band."""
    problem, episodes = system.problem, system.sample(np.random.default_rng(0), 256)
    s, u, context, _ = system.symbols()
    formula = problem.formulas["constraints"]
    zeros = {key: ca.SX.zeros(size) for key, size in formula.inputs}
    inputs = zeros | system.signals(s, context) | {"u": u}
    if problem.ends:  # a constraint on the clock may be idle at first
        inputs["clock"] = ca.SX(problem.horizon)

    def centred(index: int, args: list[ca.SX]) -> ca.SX | None:
        op, nodes, _ = formula.nodes[index]
        return ca.SX(0) if op in _EVEN or (op == "mul" and nodes[0] == nodes[1]) else None

    outputs = [
        column(*(nodes[i] for i in formula.outputs[0][1]))
        for nodes in (
            to_expressions(formula, inputs),
            to_expressions(formula, inputs, None, centred),
        )
    ]
    both = Batched([s, u, context], outputs)
    values, centres = (
        np.nan_to_num(v, posinf=0, neginf=0)
        for v in both(episodes.start, commands, episodes.context)
    )
    margins, moving = abs(values).mean(axis=1), column(s, u)
    for i, centre in enumerate(outputs[1].nonzeros()):
        sums = values + values[i]  # constant, where another constraint is the band's other side
        constant = np.ptp(sums, axis=1) <= 1e-9 * abs(values[i]).max()
        widths = list(-sums[constant & (np.ptp(values[i]) > 0), 0] / 2)
        widths += [] if ca.depends_on(centre, moving) else [-centres[i].mean()]
        margins[i] = min((m for m in (margins[i], *widths) if m > 0), default=0)
    return margins


def constraint_texts(problem: Problem) -> list[tuple[str, str]]:
    """Each as its formula or, where that is long, by the signals in it; and its unit, if plain."""
    groups = {"x": problem.states, "u": problem.controls, "p": problem.parameters}
    groups |= {"uncertain": problem.uncertain, "integral": problem.integrals}
    units = {signal.name: signal.unit for group in groups.values() for signal in group}
    inputs = {key: ca.SX.sym(key, size) for key, size in problem.formulas["constraints"].inputs}
    inputs |= {key: column(*(ca.SX.sym(s.name) for s in group)) for key, group in groups.items()}
    found = []
    values = problem("constraints", **inputs).nonzeros()
    for value, deadline in zip(values, problem.deadlines, strict=True):
        names = [str(symbol) for symbol in ca.symvar(value)]
        left, right = (value.dep(0), value.dep(1)) if value.is_op(ca.OP_SUB) else (value, ca.SX(0))
        if ca.n_nodes(value) > 12:
            text = f"the limit on {', '.join(names)}"
        else:
            text = f"{right} >= {left}" if left.is_constant() else f"{left} <= {right}"
        text += f" after {deadline * problem.dt:g} {problem.time_unit}" * bool(deadline)
        plain = ca.n_nodes(value) <= 4 and len(names) == 1
        found.append((text, units.get(names[0], "") if plain else ""))
    return found


def reached_at_once(system: System) -> list[int]:
    """The constraints whose rate the command sets. On a later derivative, a row would chatter."""
    problem = system.problem
    s, u, context, _ = system.symbols()
    signals = system.signals(s, context) | {"u": u}
    values, dynamics = (problem(name, **signals) for name in ("constraints", "dynamics"))
    direct = column(*(s[i] for i in range(system.nx) if ca.depends_on(dynamics[i], u)))
    return [
        i
        for i, value in enumerate(values.nonzeros())
        if ca.depends_on(value, column(direct, u))
        and not (problem.deadlines[i] or ca.depends_on(value, signals.get("clock", column())))
    ]
