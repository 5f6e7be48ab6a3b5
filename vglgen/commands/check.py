"""`vglgen check`."""

import math
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from vglgen.analysis.constraints import constraint_texts
from vglgen.analysis.estimation import estimator_text
from vglgen.analysis.prior import Prior
from vglgen.analysis.singularities import Singularity, kinks, singularities
from vglgen.analysis.structure import Controllability, Stiffness, controllability, stiffness
from vglgen.learn.auto.forms import forms
from vglgen.learn.session import Session
from vglgen.learn.settings import Settings
from vglgen.loop.system import System
from vglgen.model.loading import ModelSource, load_problem
from vglgen.problem import Problem

_COARSE = 0.01  # an error of one step, as a share of a state's spread


@dataclass(frozen=True)
class RestingPoint:
    """With the parameters and uncertain values in the middle of their ranges."""

    state: dict[str, float]
    command: dict[str, float]
    parameters: dict[str, float]
    cost: float  # of one step
    saturated: list[str]  # controls that rest on a limit
    follows_parameters: bool


@dataclass(frozen=True)
class Checked:
    name: str
    description: str
    dt: float
    time_unit: str
    horizon: int
    integration: str
    sizes: dict[str, int]
    units: dict[str, str]
    resting: RestingPoint | None  # None if the task is not to come to rest
    controllability: Controllability | None
    stiffness: Stiffness | None
    singularities: list[Singularity]
    kinks: dict[str, list[str]]
    greedy_law: str
    estimator: str | None  # None without sensors
    warnings: list[str]


def check(model: ModelSource) -> Checked:
    """Explain a model as training will see it. One that cannot be trained is an `InputError`."""
    problem = load_problem(model)
    system = System(problem)
    with threadpool_limits(1), np.errstate(all="ignore"):
        session = Session(system, Settings())
        scales, prior = session.scales, session.prior
        resting = _resting(system, prior) if prior and prior.attracts else None
        modes = controllability(system, scales, prior.rests[0]) if prior and resting else None
        stiff, singular = stiffness(system, scales), singularities(system, scales)
    signals = problem.states + problem.controls + problem.parameters
    return Checked(
        name=problem.name,
        description=problem.description,
        dt=problem.dt,
        time_unit=problem.time_unit,
        horizon=problem.horizon,
        integration=f"{problem.integrator} × {problem.substeps}" if stiff else "discrete time",
        sizes=_sizes(system),
        units={signal.name: signal.unit for signal in signals},
        resting=resting,
        controllability=modes,
        stiffness=stiff,
        singularities=singular,
        kinks=kinks(system),
        greedy_law=_greedy_law(session),
        estimator=estimator_text(system) if problem.sensors else None,
        warnings=_warnings(problem, resting, modes, stiff, singular),
    )


def _sizes(system: System) -> dict[str, int]:
    problem = system.problem
    return {
        "states": system.nx,
        "controls": system.nu,
        "sensors": len(problem.sensors),
        "parameters": len(problem.given),
        "uncertain": len(problem.uncertain) + system.np - len(problem.given),
        "noises": system.nw - len(problem.sensors) - len(system.moves.rows) - len(problem.previews),
        "delay": max(problem.delays),
        "memory": system.ns - system.nx,
        "constraints": problem.size("constraints"),
        "stops": problem.size("stops"),
        "operations": problem.operations,
    }


def _resting(system: System, prior: Prior) -> RestingPoint:
    problem, rest = system.problem, prior.rests[0]
    state, command, parameters = (
        {signal.name: float(value) for signal, value in zip(signals, values, strict=False)}
        for signals, values in (
            (problem.states, rest.state),
            (problem.controls, rest.command),
            (problem.parameters, prior.points[0]),
        )
    )
    pinned = np.flatnonzero(system.actuators.saturated(rest.command))
    saturated = [problem.controls[i].name for i in pinned]
    return RestingPoint(state, command, parameters, rest.cost, saturated, prior.follows_parameters)


def _greedy_law(session: Session) -> str:
    problem, controls = session.system.problem, session.system.problem.controls
    limits = ["bounds"] * any(math.isfinite(c.low) or math.isfinite(c.high) for c in controls)
    limits += ["rate limits"] * any(c.rate for c in controls)
    limits += ["norm limits"] * bool(problem.discs)
    limits += ["levels"] * bool(problem.switched)
    within = f" within the {' and '.join(limits)}" if limits else ""
    policies = forms(session, ())
    texts = constraint_texts(problem)
    within += "".join(f", keeping {texts[row][0]}" for row in policies[0].barrier.rows)
    within += f", {session.deployed.problem.dead_time} predicted steps ahead" * bool(
        session.deployed.problem.dead_time
    )
    critics = [str(policy.critic) for policy in policies]
    choice = "whichever learns best of: " if len(critics) > 1 else ""
    return f"one Newton step{within}, on {choice}{'; '.join(critics)}"


def _warnings(
    problem: Problem,
    resting: RestingPoint | None,
    modes: Controllability | None,
    stiff: Stiffness | None,
    singular: list[Singularity],
) -> list[str]:
    found = []
    if modes and not modes.stabilisable:
        growing = [mode for mode in modes.unreachable if math.hypot(*mode.pole) > 1]
        names = ", ".join(dict.fromkeys(name for mode in growing for name in mode.states))
        found.append(
            f"A mode of {names} grows, and no control reaches it, so no smooth controller can hold "
            "the resting point. Look for a missing term in the dynamics."
        )
    if resting and resting.saturated:
        found.append(
            f"At rest, {', '.join(resting.saturated)} is on its limit, and so can correct in one "
            "direction only. Check that the bounds allow the set-point."
        )
    if stiff and stiff.step_error > _COARSE:
        found.append(
            f"One step of {problem.integrator} is off by up to {stiff.step_error:.1%} of the "
            f"spread of {stiff.state}. Give the model more substeps, with rk4."
        )
    found += [
        f"Near {', '.join(f'{name} = {value:.4g}' for name, value in each.point.items())}, "
        f"{each.operation} makes {each.formula} huge or NaN. If an episode can get there, guard it "
        "with casadi.fmax, or end the episode before with model.stop_when."
        for each in singular
        if not each.finite
    ]
    return found
