"""The report's figures, other than signals against time."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from vglgen.analysis.margins import Response
from vglgen.evidence.maps import Map
from vglgen.plots.drawing import BLUE, GREY, RED, WIDTH, label, legend, panels
from vglgen.problem import Problem, Signal

MOST_CONTROLS = 4  # in maps and Bode plots
# Light throughout, so that hatching shows on it, also in grey print.
_COSTS = LinearSegmentedColormap.from_list("costs", ["#ffffe0", "#b5e2b8", "#5bb8c8", "#3b82c4"])


def learning(curve: tuple[tuple[int, float], ...]) -> Figure:
    figure, (axes,) = panels(1, 1, 1.9)
    steps, costs = np.array(curve).T
    costs = np.where(np.isfinite(costs), costs, np.nan)
    axes.plot(steps / 1e6, costs, ".", color=GREY, markersize=3, label="each candidate")
    least = np.fmin.accumulate(costs)
    axes.plot(steps / 1e6, least, color=BLUE, drawstyle="steps-post", label="the cheapest so far")
    low, high = np.nanmin(costs), np.nanmax(costs)
    if low > 0 and high > 20 * low:
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter("")
    axes.locator_params("x", nbins=8)
    axes.set(xlabel="plant steps simulated (millions)", ylabel="mean cost (–)")
    legend(figure)
    return figure


def maps(problem: Problem, found: Map) -> Figure:
    """The cost with the region that fails, then the first command of each control."""
    controls = problem.controls[:MOST_CONTROLS]
    count = 1 + len(controls)
    figure, axes = panels(count, 2, 2.3, 0.05)
    figure.set_layout_engine("constrained", h_pad=0.08)
    layers = [
        (Signal("cost of the episode"), np.where(np.isfinite(found.costs), found.costs, np.nan)),
        *zip(controls, found.commands, strict=False),
    ]
    for each, (signal, values) in zip(axes, layers, strict=True):
        each.set_xlabel(label(problem.states[found.pair[0]], 40))
        if len(found.pair) == 1:
            each.plot(found.axes[0], values[0], color=BLUE)
            each.plot(*(v[~found.succeeded[0]] for v in (found.axes[0], values[0])), "x", color=RED)
            each.set_ylabel(label(signal, 24))
            continue
        costs = each is axes[0]
        image = each.imshow(
            values,
            cmap=_COSTS if costs else "coolwarm",
            norm=_norm(values, logarithmic=costs),
            origin="lower",
            extent=(*_edges(found.axes[0]), *_edges(found.axes[1])),
            aspect="auto",
            interpolation="none",
        )
        figure.colorbar(image, ax=each, label=label(signal, 24)).minorticks_off()
        each.set_ylabel(label(problem.states[found.pair[1]], 24))
        _outline(each, problem, found, hatched=costs)
    return figure


def loop(problem: Problem, poles: list[np.ndarray], responses: list[Response], unit: str) -> Figure:
    """The poles, the middle parameters' first, beside a Bode plot if the loop is stable."""
    figure = Figure((WIDTH, 2.9), layout="constrained")
    layout = [["poles", "gain"], ["poles", "phase"]]
    axes = figure.subplot_mosaic(layout, width_ratios=[1, 1.45])  # type: ignore[arg-type]
    circle, plane = np.exp(1j * np.linspace(0, math.tau, 200)), axes["poles"]
    plane.plot(circle.real, circle.imag, color=GREY, linewidth=0.6)
    for others in poles[1:]:
        plane.plot(others.real, others.imag, ".", color=GREY, markersize=2)
    for outside, colour in ((False, BLUE), (True, RED)):
        chosen = poles[0][(abs(poles[0]) > 1 + 1e-5) == outside]
        plane.plot(chosen.real, chosen.imag, "x", color=colour)
    plane.set(xlabel="real part (–)", ylabel="imaginary part (–)", aspect="equal")
    plane.locator_params(nbins=4)
    if not responses:
        axes["gain"].remove()
        axes["phase"].remove()
        return figure

    frequencies = np.geomspace(min(1e-3, 0.3 / problem.horizon), math.pi, 400)
    for control, response in zip(problem.controls[:MOST_CONTROLS], responses, strict=False):
        gain, name = response.loop_gain(frequencies), label(control, 60).rpartition(" (")[0]
        level = 20 * np.log10(abs(gain).clip(1e-6, 1e6))
        axes["gain"].semilogx(frequencies / problem.dt, level, label=f" {name}")
        phase = np.unwrap(np.degrees(np.angle(gain)), period=360)
        phase -= 360 * np.round((phase[abs(level).argmin()] + 180) / 360)
        axes["phase"].semilogx(frequencies / problem.dt, phase)
    axes["gain"].set(ylabel="loop gain (dB)", xticklabels=[])
    axes["phase"].set(xlabel=label(Signal("frequency", f"rad/{unit}"), 40), ylabel="phase (°)")
    for name, line in (("gain", 0), ("phase", -180)):
        axes[name].axhline(line, color=GREY, linewidth=0.5, linestyle=":")
    if len(responses) > 1:
        legend(figure)
    return figure


def _norm(values: np.ndarray, logarithmic: bool) -> Normalize:
    finite = values[np.isfinite(values)]
    if not len(finite):
        return Normalize(0, 1)
    low, high = finite.min(), np.quantile(finite, 0.98) if logarithmic else finite.max()
    if logarithmic and low >= 0 and high > 100 * low:
        return LogNorm(max(low, high / 1e3), high, clip=True)
    room = max(1e-3 * max(abs(low), abs(high)) - (high - low), 0) if low or high else 1
    return Normalize(low - room, high + room)


def _edges(centres: np.ndarray) -> tuple[float, float]:
    half = (centres[1] - centres[0]) / 2
    return centres[0] - half, centres[-1] + half


def _outline(axes: Axes, problem: Problem, found: Map, hatched: bool) -> None:
    """The range of the starts, and the region that fails."""
    axes.set_autoscale_on(False)
    a, b = (problem.states[i] for i in found.pair)
    corner, sides = (a.low, b.low), (a.high - a.low, b.high - b.low)
    if all(sides):
        axes.add_patch(Rectangle(corner, *sides, fill=False, linestyle="--", linewidth=0.7))
    failed = (~found.succeeded).astype(float)
    if hatched and failed.any():
        region = axes.contourf(*found.axes, failed, [0.5, 2], colors="none", hatches=["////"])
        region.set(edgecolor=RED, linewidth=0.8)
