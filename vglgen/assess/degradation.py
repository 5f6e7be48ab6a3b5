"""What happens when the plant is not the model: one fault at a time, on the same episodes."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from vglgen.assess.outcomes import Referee, lower_bound
from vglgen.assess.rig import Rig
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, to_formula
from vglgen.model.problem import Problem, middles, ranges
from vglgen.model.system import Episodes, System
from vglgen.simulate.reference import Drive, ReferencePlant

GAINS = (0.5, 0.8, 0.9, 1.1, 1.2, 1.5)
OFFSETS = (-0.1, -0.02, 0.02, 0.1)  # of half of each control's range
ERRORS = (-0.2, -0.05, 0.05, 0.2)  # of a plant parameter's value
WIDENINGS = (1.0, 1.5, 2.0)  # of an uncertain value's range
NOISES = (0.002, 0.01, 0.05)  # of each state's spread
DELAYS = (1, 2, 4, 8)
REFINEMENT = 4
_MOST_SIGNALS = 4  # past this many, parameters or uncertain values are changed together

Inputs = dict[str, ca.SX]


@dataclass(frozen=True)
class Degradation:
    fault: str
    level: str
    mild: bool  # of a size that any real machine may have
    cost: float  # the mean; infinite if an episode diverges
    change: float  # of the mean cost, as a share of its size without the fault
    success: float
    lower_bound: float


@dataclass(frozen=True)
class _Case:
    fault: str
    level: str
    mild: bool
    plant: Problem | None = None
    between: Callable[[Drive], Drive] = lambda drive: drive
    episodes: Episodes | None = None


def degradations(rig: Rig, episodes: Episodes) -> list[Degradation]:
    """The first entry has no fault."""
    cases = [
        _Case("none", "", False),
        *_actuators(rig),
        *_parameters(rig),
        *_uncertain(rig, episodes),
    ]
    cases += [*_sensors(rig), *_delays(rig, episodes), *_integrator(rig.system.problem)]
    found: list[Degradation] = []
    for case in cases:
        plant, referee, given = rig.plant, rig.referee, case.episodes or episodes
        if case.plant:
            system = System(case.plant)
            plant = ReferencePlant(system)
            if len(rig.scales.constraints):  # which the referee follows between the samples
                referee = Referee(system, rig.scales, rig.prior)
        with np.errstate(all="ignore"):
            result = referee(given, plant.run(given, case.between(rig.drive(len(given)))))
            cost, successes = result.costs.mean(), int(result.succeeded.sum())
            base = found[0].cost if found else cost
            change = 0.0 if cost == base else float((cost - base) / abs(base))
        rates = successes / len(given), lower_bound(successes, len(given))
        found.append(Degradation(case.fault, case.level, case.mild, float(cost), change, *rates))
    return found


def _altered(problem: Problem, change: Callable[[Inputs], Inputs]) -> Problem:
    """The problem with other inputs to its dynamics. Costs and limits see the true ones."""
    inputs = {name: ca.SX.sym(name, size) for name, size in problem.formulas["dynamics"].inputs}
    dynamics = to_formula(inputs, {"dynamics": problem("dynamics", **inputs | change(inputs))})
    return replace(problem, formulas=problem.formulas | {"dynamics": dynamics})


def _actuators(rig: Rig) -> Iterator[_Case]:
    problem, spread = rig.system.problem, rig.scales.command_spread

    def scaled(gain: float) -> Problem:
        def change(inputs: Inputs) -> Inputs:
            held = rig.prior and rig.prior.attracts
            rest = problem("resting_input", p=inputs["p"]) if held else 0
            return {"u": rest + gain * (inputs["u"] - rest)}

        return _altered(problem, change)

    def shifted(offset: float) -> Problem:
        return _altered(problem, lambda inputs: {"u": inputs["u"] + offset * spread})

    for gain in GAINS:
        yield _Case("actuator gain", f"× {gain:g}", 0.9 <= gain <= 1.1, scaled(gain))
    for share in OFFSETS:
        yield _Case("actuator offset", f"{share:+.0%}", abs(share) <= 0.02, shifted(share))


def _parameters(rig: Rig) -> Iterator[_Case]:
    """The plant's value differs from the one that the controller is told. Set-points cannot."""
    problem = rig.system.problem

    def wrong(rows: list[int], error: float) -> Problem:
        factors = 1 + error * np.isin(np.arange(rig.system.np), rows)
        return _altered(problem, lambda inputs: {"p": inputs["p"] * factors})

    for name, rows in _in_dynamics(problem, "p"):
        for error in ERRORS:
            yield _Case(
                f"parameter {name}", f"{error:+.0%}", abs(error) <= 0.05, wrong(rows, error)
            )


def _uncertain(rig: Rig, episodes: Episodes) -> Iterator[_Case]:
    problem = rig.system.problem
    middle, high = middles(problem.uncertain), ranges(problem.uncertain)[1]
    for name, rows in _in_dynamics(problem, "uncertain"):
        for reach in sorted([*WIDENINGS, *(-w for w in WIDENINGS)]):
            values, context = (middle + reach * (high - middle))[rows], episodes.context.copy()
            context[rig.system.np + np.array(rows)] = values[:, None]
            level = f"{values[0]:.4g}" if len(rows) == 1 else f"{reach:+g} half-ranges"
            fixed = replace(episodes, context=context)
            yield _Case(f"uncertain {name}", level, abs(reach) == 1, episodes=fixed)


def _in_dynamics(problem: Problem, role: str) -> list[tuple[str, list[int]]]:
    signals = problem.parameters if role == "p" else problem.uncertain
    nodes = problem.formulas["dynamics"].nodes
    rows = sorted({node.data[1] for node in nodes if node.op == "input" and node.data[0] == role})
    if len(rows) > _MOST_SIGNALS:
        return [("(all together)", rows)]
    return [(signals[row].name, [row]) for row in rows]


def _sensors(rig: Rig) -> Iterator[_Case]:
    spread = np.where(np.arange(rig.system.ns) < rig.system.nx, rig.scales.spread, 0)[:, None]

    def noisy(share: float) -> Callable[[Drive], Drive]:
        rng = np.random.default_rng(0)
        return lambda drive: (
            lambda seen, p: drive(seen + share * spread * rng.standard_normal(seen.shape), p)
        )

    for share in NOISES:
        yield _Case("sensor noise", f"{share:.1%}", share == NOISES[0], between=noisy(share))


def _delays(rig: Rig, episodes: Episodes) -> Iterator[_Case]:
    p = ca.SX.sym("p", rig.system.np)
    initial = Batched([p], [column(rig.system.memory.initial_command(p))])
    (first,) = initial(episodes.context[: rig.system.np])

    def late(steps: int) -> Callable[[Drive], Drive]:
        def between(drive: Drive) -> Drive:
            line = deque([first] * steps)

            def delayed(seen: np.ndarray, p: np.ndarray) -> np.ndarray:
                line.append(drive(seen, p))
                return line.popleft()

            return delayed

        return between

    for steps in DELAYS:
        yield _Case(
            "added delay", f"{steps} step{'s' * (steps > 1)}", steps == 1, between=late(steps)
        )


def _integrator(problem: Problem) -> Iterator[_Case]:
    if any(state.continuous for state in problem.states):
        finer = replace(problem, integrator="rk4", substeps=REFINEMENT * problem.substeps)
        yield _Case("finer integrator", f"rk4, {finer.substeps} substeps", True, finer)
