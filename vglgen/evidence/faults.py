"""What happens when the plant is not the model: one fault at a time, on the same episodes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from vglgen.analysis.scales import middle_and_spread
from vglgen.compiler.processes import in_processes
from vglgen.evidence.bench import Bench
from vglgen.evidence.outcomes import lower_bound
from vglgen.loop.stages import Ports
from vglgen.loop.system import Episodes
from vglgen.problem import Problem, middles, ranges

GAINS = (0.5, 0.8, 0.9, 1.1, 1.2, 1.5)
OFFSETS = (-0.1, -0.02, 0.02, 0.1)  # of half of each control's range
ERRORS = (-0.2, -0.05, 0.05, 0.2)  # of a plant parameter's value
WIDENINGS = (1.0, 1.5, 2.0)  # of an uncertain value's range
NOISES = (0.002, 0.01, 0.05)  # of each state's spread
DELAYS = (1, 2, 4, 8)
_MOST_SIGNALS = 4  # past this many, parameters or uncertain values are changed together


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
    episodes: Episodes | None = None


def degradations(bench: Bench, episodes: Episodes) -> list[Degradation]:
    """The first entry has no fault."""
    cases = [
        _Case("none", "", False),
        *_actuators(bench),
        *_parameters(bench),
        *_uncertain(bench, episodes),
    ]
    cases += [*_sensors(bench), *_delays(bench.system.problem), *_integrator(bench.system.problem)]

    def tried(case: _Case) -> tuple[float, int]:
        faulty = bench.on(case.plant) if case.plant else bench
        given = faulty.system.adopted(case.episodes or episodes)
        with np.errstate(all="ignore"):
            run = faulty.run(given)
            result = bench.success(given, replace(run, states=run.states[:, : bench.system.ns]))
            return result.costs.mean(), int(result.succeeded.sum())

    results, found = list(in_processes(tried, cases)), []
    base = results[0][0]
    for case, (cost, successes) in zip(cases, results, strict=True):
        with np.errstate(all="ignore"):
            change = 0.0 if cost == base else float((cost - base) / abs(base))
        rates = successes / len(episodes), lower_bound(successes, len(episodes))
        found.append(Degradation(case.fault, case.level, case.mild, float(cost), change, *rates))
    return found


def _altered(problem: Problem, change: Callable[[Ports], Ports]) -> Problem:
    """The problem with other inputs to its dynamics. Costs and limits see the true ones."""
    return problem.with_formula(
        "dynamics", lambda inputs: problem("dynamics", **inputs | change(inputs))
    )


def _actuators(bench: Bench) -> Iterator[_Case]:
    problem, spread = bench.system.problem, bench.scales.command_spread

    def scaled(gain: float) -> Problem:
        def change(inputs: Ports) -> Ports:
            held = bench.prior and bench.prior.attracts
            rest = problem("resting_input", p=inputs["p"]) if held else 0
            return {"u": rest + gain * (inputs["u"] - rest)}

        return _altered(problem, change)

    def shifted(offset: float) -> Problem:
        return _altered(problem, lambda inputs: {"u": inputs["u"] + offset * spread})

    for gain in GAINS:
        yield _Case("actuator gain", f"× {gain:g}", 0.9 <= gain <= 1.1, scaled(gain))
    for share in OFFSETS:
        yield _Case("actuator offset", f"{share:+.0%}", abs(share) <= 0.02, shifted(share))


def _parameters(bench: Bench) -> Iterator[_Case]:
    """The plant's value differs from the one that the controller is told. Set-points cannot."""
    problem = bench.system.problem

    def wrong(rows: list[int], error: float) -> Problem:
        factors = 1 + error * np.isin(np.arange(bench.system.np), rows)
        return _altered(problem, lambda inputs: {"p": inputs["p"] * factors})

    for name, rows in _in_dynamics(problem, "p"):
        for error in ERRORS:
            yield _Case(
                f"parameter {name}", f"{error:+.0%}", abs(error) <= 0.05, wrong(rows, error)
            )


def _uncertain(bench: Bench, episodes: Episodes) -> Iterator[_Case]:
    problem = bench.system.problem
    middle, high = middles(problem.uncertain), ranges(problem.uncertain)[1]
    for name, rows in _in_dynamics(problem, "uncertain"):
        for reach in sorted([*WIDENINGS, *(-w for w in WIDENINGS)]):
            values, context = (middle + reach * (high - middle))[rows], episodes.context.copy()
            ends = (middle + np.sign(reach) * (high - middle))[rows]
            # A value that is declared with one sign, such as an inertia, keeps it.
            shrinks = (ends * middle[rows] >= 0) & (abs(ends) < abs(middle[rows]))
            values = np.where(shrinks & (values * ends <= 0), ends / abs(reach), values)
            context[bench.system.np + np.array(rows)] = values[:, None]
            level = f"{values[0]:.4g}" if len(rows) == 1 else f"{reach:+g} half-ranges"
            fixed = replace(episodes, context=context, noise=episodes.noise.copy())
            fixed.noise[:, bench.system.moves.noise] = 0  # which would take it elsewhere
            yield _Case(f"uncertain {name}", level, abs(reach) == 1, episodes=fixed)


def _in_dynamics(problem: Problem, role: str) -> list[tuple[str, list[int]]]:
    signals = problem.parameters if role == "p" else problem.uncertain
    rows = sorted(problem.rows_read("dynamics", role))
    if len(rows) > _MOST_SIGNALS:
        return [("(all together)", rows)]
    return [(signals[row].name, [row]) for row in rows]


def _sensors(bench: Bench) -> Iterator[_Case]:
    problem = bench.system.problem
    scales, quiet = bench.scales, np.zeros(bench.system.nw)
    sizes = middle_and_spread(bench.plant.observe(scales.states, scales.contexts, quiet)[0])[1][
        bench.system.ns :
    ]
    for share in NOISES:
        pairs = zip(problem.states, share * bench.scales.spread, strict=False)
        states = tuple(replace(state, std=math.hypot(state.std, more)) for state, more in pairs)
        sensors = tuple(
            replace(each, std=math.hypot(each.std, share * size))
            for each, size in zip(problem.sensors, sizes, strict=True)
        )
        noisy = replace(problem, sensors=sensors) if sensors else replace(problem, states=states)
        yield _Case("sensor noise", f"{share:.1%}", share == NOISES[0], noisy)


def _delays(problem: Problem) -> Iterator[_Case]:
    for steps in DELAYS:
        level, late = (
            f"{steps} step{'s' * (steps > 1)}",
            replace(problem, delay=problem.delay + steps),
        )
        yield _Case("added delay", level, steps == 1, late)


def _integrator(problem: Problem) -> Iterator[_Case]:
    if problem.continuous:
        finer = problem.refined(4)
        yield _Case(
            "finer integrator", f"{finer.integrator}, {finer.substeps} substeps", True, finer
        )
