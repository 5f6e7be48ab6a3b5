"""How the emitted C follows a set-point and rejects a load: in time, and over frequency.

Both are measured on runs of the nominal plant, so they take in every stage of the loop.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from vglgen.evidence.bench import Bench
from vglgen.loop.system import Episodes
from vglgen.problem import Problem, Signal

_MOST_SIGNALS = 3  # of each kind
_BAND = 0.02  # of a step, or of a load's largest effect, within which the loop has settled
_FREQUENCIES, _AMPLITUDE = 24, 0.05  # of the range


@dataclass(frozen=True)
class StepResponse:
    """In the model's units of time. A figure that the run does not show is NaN."""

    signal: str  # that moved, from a quarter of its range to three quarters
    state: str  # that answered most
    load: bool  # the controller is not told of it
    change: float  # of the state, in the end
    peak: float  # its farthest from where it was
    rise_time: float  # from 10% to 90% of the change
    overshoot: float  # as a share of the change
    settling_time: float  # from the start of the move


@dataclass(frozen=True)
class Tracking:
    figures: StepResponse
    signal: Signal
    state: Signal
    times: np.ndarray  # zero where the move begins
    inputs: np.ndarray
    outputs: np.ndarray
    frequencies: np.ndarray  # in radians per unit of time
    gains: np.ndarray  # complex, of the state to the signal


def tracking(bench: Bench) -> list[Tracking]:
    """For a task that is to hold a resting point."""
    problem, prior = bench.system.problem, bench.prior
    if problem.ends or not (prior and prior.attracts):
        return []
    drawn, told = problem.parameters + problem.uncertain, len(problem.given)
    ranked = sorted(
        (i for i, s in enumerate(drawn) if s.high > s.low), key=lambda i: not drawn[i].rate
    )
    rows = [i for i in ranked if i < told][:_MOST_SIGNALS] + [i for i in ranked if i >= told][
        :_MOST_SIGNALS
    ]
    if not rows:
        return []
    moving = bench.on(_movable(problem, rows))
    found = (_tracking(moving, row, drawn[row], row >= told) for row in rows)
    return [each for each in found if each]


def _movable(problem: Problem, rows: list[int]) -> Problem:
    drawn, count = problem.parameters + problem.uncertain, len(problem.parameters)
    drawn = tuple(
        replace(s, rate=s.rate or math.inf) if i in rows else s for i, s in enumerate(drawn)
    )
    return replace(problem, parameters=drawn[:count], uncertain=drawn[count:])


def _tracking(bench: Bench, row: int, signal: Signal, load: bool) -> Tracking | None:
    """None if the signal hardly moves a state that the task depends on."""
    system, problem = bench.system, bench.system.problem
    assert bench.prior
    horizon, moves, width = max(problem.horizon, 50), system.moves, signal.high - signal.low
    rate = min(signal.rate or math.inf, width)
    wait, steps = (
        2 * horizon + signal.preview,
        4 * horizon + signal.preview + math.ceil(min(width / rate, 4 * horizon)),
    )
    times = np.arange(steps + max(each.preview for each in moves.signals))
    # Whole cycles in the last two horizons, after two in which the start dies away.
    cycles = np.unique(np.geomspace(1, 0.8 * horizon, _FREQUENCIES).round())
    angles = math.pi * cycles / horizon
    sizes = np.minimum(_AMPLITUDE * width * (4 if problem.switched else 1), rate / angles)
    path = np.zeros((len(times), len(moves.rows), 1 + len(cycles)))
    step = np.clip(rate * (times - wait + 1), 0, width / 2) - width / 4
    path[:, moves.rows.index(row)] = np.c_[step, sizes * np.sin(np.outer(times, angles))]
    contexts = np.tile(system.nominal_context(bench.prior.points[0])[:, None], path.shape[2])
    episodes = system.started(
        np.tile(bench.prior.rests[0].state[: system.nx, None], path.shape[2]), contexts, 0
    )
    noise = np.zeros((steps, system.nw, path.shape[2]))
    moves.follow(noise, path)
    states = bench.run(Episodes(episodes.start, contexts, noise)).states[:-1, : system.nx]
    if len(states) < steps or not np.isfinite(states[..., 0]).all():
        return None

    tail, first = horizon // 5, wait - signal.preview
    before, after = (
        states[first - tail : first, :, 0].mean(axis=0),
        states[-tail:, :, 0].mean(axis=0),
    )
    moved = states[first:, :, 0] - before
    effects = (abs(moved).max(axis=0) if load else abs(after - before)) / bench.scales.spread[
        : system.nx
    ]
    charged = set[int]().union(
        *(problem.rows_read(name, "x") for name in ("errors", "cost", "cost_rate"))
    )
    i = max(sorted(charged) or problem.relevant or [0], key=lambda i: effects[i])
    if effects[i] < 1e-3:
        return None
    clock, state = problem.dt * (times[:steps] - wait), problem.states[i]
    figures = _figures(clock[first:], moved[:, i], np.ptp(states[-tail:, i, 0]), tail, load)
    waves = np.exp(-1j * np.outer(times[steps - 2 * horizon : steps], angles))
    gains = 1j * (states[-2 * horizon :, i, 1:] * waves).sum(axis=0) / (horizon * sizes)
    shown = slice(first - tail, steps)
    return Tracking(
        StepResponse(signal.name, state.name, load, *figures),
        signal,
        state,
        clock[shown],
        contexts[row, 0] + step[shown],
        states[shown, i, 0],
        angles / problem.dt,
        gains,
    )


def _figures(
    times: np.ndarray, moved: np.ndarray, ripple: float, tail: int, load: bool
) -> tuple[float, ...]:
    change, peak = float(moved[-tail:].mean()), float(moved[abs(moved).argmax()])
    outside = np.flatnonzero(abs(moved - change) > _BAND * abs(peak if load else change) + ripple)
    last = outside[-1] + 1 if len(outside) else 0
    settling = max(float(times[last]), 0.0) if last < len(moved) - 2 * tail else math.nan
    if load:
        return change, peak, math.nan, math.nan, settling
    shares = moved / change

    def reached(level: float) -> float:
        k = max(int((shares >= level).argmax()), 1)
        return float(np.interp(level, shares[k - 1 : k + 1], times[k - 1 : k + 1]))

    return change, peak, reached(0.9) - reached(0.1), max(float(shares.max()) - 1, 0.0), settling
