"""Signals against time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vglgen.evidence.bench import Bench
from vglgen.evidence.scenario import Run, time_signal
from vglgen.plots.drawing import GREY, ORANGE, label, legend, panels
from vglgen.problem import Problem, Signal

MOST_PANELS = 24
_LARGEST = 1e30  # a run that has diverged this far is no longer drawn


class Curve(NamedTuple):
    name: str
    states: np.ndarray  # (steps + 1, at least nx)
    held: np.ndarray  # (steps, signals): the commands, then whatever else is held over a step
    style: dict[str, Any]
    scales: bool = True  # False for a baseline that may diverge, and would flatten the rest


def responses(problem: Problem, curves: Sequence[Curve], also: Sequence[Signal] = ()) -> Figure:
    """One panel for each state, each control and each of `also`, as far as a page has room."""
    held = list(enumerate([*problem.controls, *also]))[: MOST_PANELS // 2]
    states = list(enumerate(problem.states))[: MOST_PANELS - len(held)]
    count = len(states) + len(held)
    figure, axes = panels(count, 2 if count in (2, 4) else 3 if count < 13 else 4, 1.45)
    for each, (i, signal) in zip(axes, states, strict=False):
        _draw(each, problem, signal, curves, [curve.states[:, i] for curve in curves], "default")
    for each, (i, signal) in zip(axes[len(states) :], held, strict=True):
        values = [np.r_[curve.held[:, i], curve.held[-1, i]] for curve in curves]
        _draw(each, problem, signal, curves, values, "steps-post")
        each.set_ylim(each.get_ylim())
        for bound in (signal.low, signal.high) if i < len(problem.controls) else ():
            if np.isfinite(bound):
                each.axhline(bound, color=GREY, linewidth=0.5, linestyle=":", zorder=0)
    if len(curves) > 1:
        legend(figure)
    return figure


def _draw(
    axes: Axes,
    problem: Problem,
    signal: Signal,
    curves: Sequence[Curve],
    values: list[np.ndarray],
    drawstyle: str,
) -> None:
    values = [np.where(abs(line) < _LARGEST, line, np.nan) for line in values]
    for curve, line in zip(curves, values, strict=True):
        times = problem.dt * np.arange(len(line))
        axes.plot(times, line, label=curve.name, drawstyle=drawstyle, **curve.style)
    main = np.concatenate([v for v, curve in zip(values, curves, strict=True) if curve.scales])
    if len(main := main[np.isfinite(main)]):
        # A signal that only rounding moves is drawn flat.
        room = max(np.ptp(main), 1e-4 * abs(main).max()) or 1.0
        low, high = axes.get_ylim()
        low, high = max(low, main.min() - room), min(high, main.max() + room)
        axes.set_ylim(min(low, main.min() - room / 20), max(high, main.max() + room / 20))
    axes.set(xlabel=label(time_signal(problem)), ylabel=label(signal, 16))


def estimate_curves(bench: Bench, run: Run) -> list[Curve]:
    """The controller's estimates, to draw over the plant's states of the same names."""
    if not len(run.estimates):
        return []
    own = [state.name for state in bench.controller.problem.states]
    states = np.full((len(run.estimates), bench.system.nx), np.nan)
    for i, state in enumerate(bench.system.problem.states):
        if state.name in own:
            states[:, i] = run.estimates[:, own.index(state.name)]
    held = np.full((1, MOST_PANELS), np.nan)
    return [Curve("estimate", states, held, {"color": ORANGE, "linewidth": 0.8, "linestyle": "--"})]
