"""What happens when the plant is not the model: one fault at a time, on the same episodes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import casadi as ca
import numpy as np

from vglgen.analysis.scales import middle_and_spread
from vglgen.compiler.processes import in_processes
from vglgen.evidence.bench import Bench
from vglgen.evidence.outcomes import lower_bound
from vglgen.loop.simulation import Trajectories
from vglgen.loop.stages import Ports
from vglgen.loop.system import Episodes
from vglgen.problem import Problem, Signal, middles, ranges

GAINS = (0.5, 0.8, 0.9, 1.1, 1.2, 1.5)
OFFSETS = (-0.1, -0.02, 0.02, 0.1)  # of half of each control's range
ERRORS = (-0.2, -0.05, 0.05, 0.2)  # of a plant parameter's value
WIDENINGS = (1.0, 1.5, 2.0)  # of an uncertain value's range
NOISES = (0.002, 0.01, 0.05)  # of each state's spread
DELAYS = (1, 2, 4, 8)
_GAIN, _OFFSET, _PARAMETERS = range(3)
_NUMBERS_AT_ONCE = 2**22  # in a batch of trajectories, which bounds the memory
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
    """It has a `plant` of its own, or else runs with the others on the adjustable one."""

    fault: str
    level: str
    mild: bool
    plant: Problem | None = None
    episodes: Episodes | None = None
    errors: Mapping[int, float] = field(default_factory=dict)  # by their place in `_adjustable`


def degradations(bench: Bench, episodes: Episodes) -> list[Degradation]:
    """The first entry has no fault."""
    problem = bench.system.problem
    shared = [_Case("none", "", False), *_actuators(), *_parameters(problem)]
    shared += _uncertain(bench, episodes)
    apart = [*_sensors(bench), *_delays(problem), *_integrator(problem)]
    jobs = [partial(_together, bench, episodes, shared)]
    jobs += [partial(_alone, bench, episodes, case) for case in apart]
    # The last is the slowest, and so should not be left until the end.
    last, *others = in_processes(lambda job: job(), [jobs[-1], *jobs[:-1]])
    results, found = [each for part in (*others, last) for each in part], []
    base = results[0][0]
    for case, (cost, successes) in zip(shared + apart, results, strict=True):
        with np.errstate(all="ignore"):
            change = 0.0 if cost == base else float((cost - base) / abs(base))
        rates = successes / len(episodes), lower_bound(successes, len(episodes))
        found.append(Degradation(case.fault, case.level, case.mild, float(cost), change, *rates))
    return found


def _alone(bench: Bench, episodes: Episodes, case: _Case) -> list[tuple[float, int]]:
    assert case.plant
    faulty = bench.on(case.plant)
    given = faulty.system.adopted(episodes)
    return _scores(bench, given, faulty.run(given), 1)


def _together(bench: Bench, episodes: Episodes, cases: list[_Case]) -> list[tuple[float, int]]:
    """One plant, with the cases side by side, spares building and stepping one for each."""
    system, faulty, found = bench.system, bench.on(_adjustable(bench)), []
    extra = np.arange(_PARAMETERS + system.np) + system.penalty.start
    at_once = max(_NUMBERS_AT_ONCE // (len(episodes) * system.problem.horizon * system.ns), 1)
    for first in range(0, len(cases), at_once):
        group = cases[first : first + at_once]
        given = Episodes.joined(*(case.episodes or episodes for case in group))
        errors = [[case.errors.get(k, 0.0) for case in group] for k in range(len(extra))]
        before, after = np.split(given.context, extra[:1])
        context = np.vstack([before, np.repeat(errors, len(episodes), axis=1), after])
        run = faulty.run(replace(given, context=context))
        run = replace(run, context=np.delete(run.context, extra, axis=0))
        found += _scores(bench, given, run, len(group))
    return found


def _scores(
    bench: Bench, episodes: Episodes, run: Trajectories, cases: int
) -> list[tuple[float, int]]:
    """The mean cost of each case, and its successes."""
    with np.errstate(all="ignore"):
        result = bench.success(episodes, replace(run, states=run.states[:, : bench.system.ns]))
        costs, succeeded = (each.reshape(cases, -1) for each in (result.costs, result.succeeded))
        return list(zip(costs.mean(axis=1), succeeded.sum(axis=1).tolist(), strict=True))


def _adjustable(bench: Bench) -> Problem:
    """The problem with further uncertain values, which spoil the inputs of its dynamics.

    They are errors in the actuators' gain and offset, and in each parameter. Costs and limits see
    the true inputs.
    """
    problem, own = bench.system.problem, len(bench.system.problem.uncertain)
    added = [Signal(f"fault {k}", low=0, high=0) for k in range(_PARAMETERS + bench.system.np)]
    formulas = {
        name: replace(
            f, inputs=tuple((k, n + len(added) * (k == "uncertain")) for k, n in f.inputs)
        )
        for name, f in problem.formulas.items()
    }

    def spoiled(inputs: Ports) -> ca.SX:
        u, p = inputs["u"], inputs["p"]
        uncertain, errors = inputs["uncertain"][:own, 0], inputs["uncertain"][own:, 0]
        rest = problem("resting_input", p=p) if bench.prior and bench.prior.attracts else 0
        u = u + errors[_GAIN] * (u - rest) + errors[_OFFSET] * bench.scales.command_spread
        changed = {"u": u, "p": p * (1 + errors[_PARAMETERS:, 0]), "uncertain": uncertain}
        return problem("dynamics", **inputs | changed)

    wider = replace(problem, formulas=formulas, uncertain=(*problem.uncertain, *added))
    return wider.with_formula("dynamics", spoiled)


def _actuators() -> Iterator[_Case]:
    for gain in GAINS:
        yield _Case("actuator gain", f"× {gain:g}", 0.9 <= gain <= 1.1, errors={_GAIN: gain - 1})
    for share in OFFSETS:
        yield _Case("actuator offset", f"{share:+.0%}", abs(share) <= 0.02, errors={_OFFSET: share})


def _parameters(problem: Problem) -> Iterator[_Case]:
    """The plant's value differs from the one that the controller is told. Set-points cannot."""
    for name, rows in _in_dynamics(problem, "p"):
        for error in ERRORS:
            wrong = {_PARAMETERS + row: error for row in rows}
            yield _Case(f"parameter {name}", f"{error:+.0%}", abs(error) <= 0.05, errors=wrong)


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
