"""Checking a problem that came from a file and not from a `Model`."""

from dataclasses import replace
from typing import Any

import numpy as np

from vglgen.analysis.resting import Rest
from vglgen.analysis.scales import Scales
from vglgen.compiler.validation import fits_float, validated
from vglgen.errors import InputError
from vglgen.limits import LIMITS
from vglgen.loop.system import System
from vglgen.model.arguments import model_name
from vglgen.model.checks import check_limits, check_size
from vglgen.problem import INPUTS, Problem, Signal


def restored(problem: Problem) -> Problem:
    """The problem with its formulas validated, or a `ValueError` naming what is wrong."""
    p = replace(problem, formulas={key: validated(f) for key, f in problem.formulas.items()})
    nx, nu, stops = len(p.states), len(p.controls), len(p.strict_stops)
    sizes = [
        nx,
        nu,
        *map(len, (p.parameters, p.uncertain, p.noises)),
        p.timed,
        nu,
        len(p.integrals),
    ]
    outputs = {"dynamics": nx, "start": nx, "resting_input": nu, "errors": len(p.integrals)}
    outputs |= {
        "stops": stops,
        "stop_costs": stops,
        "measurements": len(p.sensors),
        "binding": 1,
        "cost": 1,
        "cost_rate": 1,
        "terminal_cost": 1,
    }
    ranged = (*p.states, *p.parameters, *p.uncertain)
    rules = {
        "sizes": nx and nu and max(sizes) <= LIMITS["signals of one kind"],
        "time steps": p.dt > 0 and fits_float(p.dt) and 0 < p.discount <= 1,
        "step counts": 0 < p.horizon <= LIMITS["horizon"]
        and 0 < p.substeps <= LIMITS["substeps"]
        and min(p.delay, p.dead_time, *(c.delay for c in p.controls)) >= 0
        and max(p.delays, default=0) <= LIMITS["delay"],
        "signals": all(map(_sound, (*ranged, *p.controls, *p.noises, *p.sensors)))
        and all(fits_float(end) for s in ranged for end in (s.low, s.high)),
        "formulas": set(p.formulas) == {*outputs, "constraints", "targets", "features"}
        and all(f.inputs == tuple(zip(INPUTS, sizes, strict=True)) for f in p.formulas.values())
        and all(len(f.outputs) == 1 for f in p.formulas.values())
        and all(p.size(name) == size for name, size in outputs.items()),
        "deadlines": len(p.deadlines) == p.size("constraints")
        and all(0 <= step <= p.clock_limit + 1 and (p.timed or not step) for step in p.deadlines)
        and len(p.learned) <= len(p.deadlines)
        and p.clock_limit >= 0
        and (p.timed or not p.ends),
        "margins": 0 <= p.margins.phase < 180 and 0 <= p.margins.gain <= 100,
        "levels": all(map(_sound_levels, p.controls)),
        "previews": all(0 <= s.preview <= LIMITS["preview"] for s in p.parameters)
        and all(s.rate and s.high > s.low and s in p.given for s in p.parameters if s.preview),
        "sensors": _sound_filter(p),
        "discs": all(
            d.radius > 0
            and fits_float(d.radius)
            and d.controls
            and set(d.controls) <= set(range(nu))
            for d in p.discs
        ),
        "fallback values": isinstance(p.fallback, str)
        or (len(p.fallback) == nu and all(map(fits_float, p.fallback))),
        "starts": all(len(row) == nx and all(map(fits_float, row)) for row in p.starts),
    }
    for what, holds in rules.items():
        if not holds:
            raise ValueError(f"the model's {what} are malformed")
    try:
        model_name(p.name)
        check_size(p)
        check_limits(p)
    except InputError as error:
        raise ValueError(str(error)) from error
    return p


def _sound_filter(problem: Problem) -> bool:
    if (found := problem.filter) is None or not problem.sensors:
        return found is None and not problem.sensors
    n, ny = len(problem.states) + found.hidden, len(problem.sensors)
    shapes: list[tuple[Any, tuple[int, ...]]] = [
        (found.first, (n, n)),
        (found.sizes, (n,)),
        (found.variances, (ny,)),
    ]
    shapes += [(found.gains, (2, n, ny)), (found.innovations, (ny,))] if found.gains else []
    shapes += [(found.offset, (len(problem.states),))] if found.offset else []
    shapes += [(found.noise, (n, len(found.noise[0]) if found.noise else 0))]
    sound = all(np.shape(a) == shape and all(map(fits_float, np.ravel(a))) for a, shape in shapes)
    return (
        sound
        and 0 <= found.hidden <= len(problem.parameters)
        and min(found.sizes + found.variances) > 0
    )


def _sound_levels(control: Signal) -> bool:
    levels = control.levels or (control.low, control.high)
    rising = 2 <= len(levels) <= LIMITS["levels"] and (np.diff(levels) > 0).all()
    bounded = (levels[0], levels[-1]) == (control.low, control.high)
    if not control.levels:
        return control.dwell == 1
    return bool(
        rising
        and bounded
        and all(map(fits_float, levels))
        and 1 <= control.dwell <= LIMITS["dwell"]
    )


def _sound(signal: Signal) -> bool:
    sizes = (signal.period or 0, signal.rate or 0, signal.std, signal.resolution)
    ordered = signal.high - signal.low >= 0
    return ordered and min(sizes) >= 0 and all(map(fits_float, (*sizes, signal.initial or 0)))


def check_design(
    system: System, scales: Scales, points: np.ndarray, rests: list[Rest], offsets: np.ndarray
) -> None:
    ns, nu, problem, samples = system.ns, system.nu, system.problem, scales.states.shape[-1]
    sizes = (scales.spread, scales.command_spread, scales.constraints, scales.boundaries)
    shapes = [
        (scales.middle, (ns,)),
        (scales.command_middle, (nu,)),
        *zip(
            sizes,
            [(ns,), (nu,), (problem.size("constraints"),), (problem.size("stops"),)],
            strict=True,
        ),
        (scales.states, (ns, samples)),
        (scales.contexts, (system.nc, samples)),
        (points, (len(rests), system.np) if rests else (0,)),
    ]
    shapes += (
        [
            (offsets, (len(offsets), ns)),
            (rests[0].value, (ns, ns)),
            (rests[0].hessian, (ns + nu, ns + nu)),
        ]
        if rests
        else []
    )
    for rest in rests:
        shapes += [(rest.state, (ns,)), (rest.command, (nu,)), (rest.slope, (nu,))]
        shapes += [(rest.gain, (nu, ns)), (rest.curvature, (nu, nu))]
        shapes += [(rest.preview, (nu, len(problem.previews)))] if problem.previews else []
    positive = samples and scales.step_cost > 0 and all((size > 0).all() for size in sizes)
    if not positive or any(array.shape != shape for array, shape in shapes):
        raise ValueError("the design does not fit the model")
