"""Faults that only show in the model as a whole."""

import logging
import math

import casadi as ca
import numpy as np

from vglgen.analysis.structure import continuous_modes
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.limits import LIMITS
from vglgen.loop.actuators import Actuators
from vglgen.loop.system import Episodes, System
from vglgen.model.blame import Fault
from vglgen.model.rounding import check_rounding
from vglgen.problem import Problem, middles, ranges

_SAMPLES = 64


def check(problem: Problem) -> None:
    check_size(problem)
    check_limits(problem)
    _check_dead_time(problem)
    system = System(problem)
    episodes = system.sample(np.random.default_rng(0), _SAMPLES)
    _check_influence(system)
    _warn_of_stops(system, episodes)
    _check_finite(system, episodes)
    _check_stiffness(system, episodes)
    check_rounding(system, episodes)


def check_size(problem: Problem) -> None:
    system = System(problem)
    for limit, count, remedy in (
        ("operations per step", problem.operations, "Simplify it, or use fewer substeps."),
        ("states with memory", system.ns, "Shorten the delays, or make them more alike."),
        (
            "random numbers per episode",
            system.nw * problem.horizon,
            f"Shorten the horizon{' or the preview' * bool(problem.previews)}.",
        ),
    ):
        if count > LIMITS[limit]:
            raise Fault(
                f"The model has {count:,} {limit}, and the limit is {LIMITS[limit]:,}. {remedy}"
            )


def check_limits(problem: Problem) -> None:
    low, high = ranges(problem.controls)
    commands = {
        "bounds": np.clip(0, low, high),
        "initial values": np.array([c.initial or 0.0 for c in problem.controls]),
    }
    if isinstance(problem.fallback, tuple):
        commands["fallback values"] = safe = np.array(problem.fallback)
        if ((safe < low) | (safe > high)).any():
            raise Fault(
                "The fallback values must lie within the controls' bounds.", ("fallback", 0)
            )
        for i in problem.switched:
            if safe[i] not in (control := problem.controls[i]).levels:
                raise Fault(
                    f"The fallback of '{control.name}' must be one of its levels.", ("fallback", 0)
                )
    for disc in problem.discs:
        for control in (problem.controls[i] for i in disc.controls if i in problem.switched):
            raise Fault(
                f"'{control.name}' has levels, so it cannot be in a limit_norm. Use constrain.",
                control.name,
            )
        for what, command in commands.items():
            room = disc.radius * (0.999 if what == "bounds" else 1)
            if np.linalg.norm(command[list(disc.controls)]) > room:
                names = ", ".join(problem.controls[i].name for i in disc.controls)
                raise Fault(
                    f"The {what} of {names} lie outside their limit_norm.",
                    problem.controls[disc.controls[0]].name,
                )


def _check_dead_time(problem: Problem) -> None:
    if not problem.dead_time:
        return
    if problem.horizon <= max(problem.delays):
        raise Fault(
            f"No command arrives within the horizon of {problem.horizon} steps. Make it the "
            f"delay of {max(problem.delays)} steps, plus the time that the plant takes to settle.",
            ("delay", 0),
        )
    if any(problem.rows_read(name, "previous") for name in ("dynamics", "measurements")):
        raise Fault(
            "With so long a delay, model.previous may not be in the dynamics or a measurement, "
            "where it would act ahead of the delay. Keep that value as a state.",
            ("delay", 0),
        )


def _check_influence(system: System) -> None:
    problem = system.problem
    s, u, context, noise = system.symbols()
    signals = system.signals(s, context) | {"u": u, "noise": noise[: len(problem.noises), 0]}
    costs = column(*(problem(k, **signals) for k in ("cost", "cost_rate", "terminal_cost")))
    if costs.is_constant() and not (problem.strict_stops or problem.size("constraints")):
        raise Fault("The model has nothing to minimise. Add model.cost or terminal_cost.")
    effects = column(problem("dynamics", **signals), costs)
    used = {symbol.element_hash() for symbol in ca.symvar(effects)}
    for i, control in enumerate(problem.controls):
        symbols = [u[i], *([signals["previous"][i]] if "previous" in signals else [])]
        if used.isdisjoint(symbol.element_hash() for symbol in symbols):
            raise Fault(
                f"The control '{control.name}' affects nothing. Use it in the dynamics.",
                control.name,
            )


def _warn_of_stops(system: System, episodes: Episodes) -> None:
    s, _, context, _ = system.symbols()
    boundaries = Batched([s, context], [system.boundaries(s, context)])
    if (boundaries(episodes.start, episodes.context)[0] < 0).any(axis=0).all():
        logging.getLogger("vglgen").warning(
            "warning: episodes start beyond a stop_when, so they take no step. "
            "Give the condition that ends an episode, not the one that keeps it going."
        )


def _check_finite(system: System, episodes: Episodes) -> None:
    problem = system.problem
    s, u, context, noise = system.symbols()
    dynamics, rate, cost = system.slope(s, u, context, noise)
    stopped = ca.mmin(column(1, system.boundaries(s, context))) <= 0
    values = ca.if_else(stopped, 0, column(s[: system.nx] + dynamics, rate, cost))
    values = column(values, system.terminal_cost(s, context))
    low, high = Actuators(problem).extent
    middle = middles(problem.controls)
    names = [f"The dynamics of '{state.name}' are" for state in problem.states]
    names += ["The cost rate is", "The cost is", "The terminal cost is"]
    subjects = [("dynamics", i) for i in range(system.nx)]
    subjects += [("cost_rate", 0), ("cost", 0), ("terminal_cost", 0)]
    function = Batched([s, u, context, noise], [values])
    for command in (middle, *(np.where(np.isfinite(end), end, middle) for end in (low, high))):
        (result,) = function(episodes.start, command, episodes.context, np.zeros(system.nw))
        for row, episode in np.argwhere(~(abs(result) < np.finfo(np.float32).max))[:1]:
            signals = zip(
                problem.states + problem.controls,
                [*episodes.start[: system.nx, episode], *command],
                strict=True,
            )
            place = ", ".join(f"{signal.name} = {value:.4g}" for signal, value in signals)
            raise Fault(
                f"{names[row]} {result[row, episode]:.3g} at {place}. Look for a division by zero "
                "or the root or log of a negative, and guard it with casadi.fmax or if_else.",
                subjects[row],
            )


def _check_stiffness(system: System, episodes: Episodes) -> None:
    problem = system.problem
    modes = continuous_modes(system, episodes[: max(2**16 // system.nx**2, 8)])  # if large, a few

    def unstable(substeps: int) -> bool:
        z = modes * problem.dt / substeps
        order = 4 if problem.integrator == "rk4" else 1
        growth = abs(sum(z**k / math.factorial(k) for k in range(order + 1)))
        spurious = (abs(z) > 1) & (z.real <= 0) & (growth > 1)
        return bool(spurious.any(axis=1).mean() > 0.1)

    if modes.size and problem.integrator != "implicit" and unstable(problem.substeps):
        fastest = abs(modes).max()
        enough = math.ceil(fastest * problem.dt / (2 if problem.integrator == "rk4" else 1))
        remedy = (
            f"Give Model(..., substeps={enough}), or integrator='implicit'."
            if enough <= LIMITS["substeps"]
            else "Give Model(..., integrator='implicit'), or replace the fastest dynamics by their "
            "steady state."
        )
        raise Fault(
            f"The plant is stiff: it has a time constant of {1 / fastest:.3g}, so steps of "
            f"{problem.dt / problem.substeps:.3g} make {problem.integrator} diverge. {remedy}"
        )
