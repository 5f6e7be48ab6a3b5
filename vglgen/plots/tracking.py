"""A step of a set-point or a load, beside the closed loop's frequency response to it."""

import numpy as np
from matplotlib.figure import Figure

from vglgen.evidence.scenario import time_signal
from vglgen.evidence.tracking import Tracking
from vglgen.plots.drawing import BLUE, GREY, WIDTH, label
from vglgen.problem import Problem, Signal


def tracking_figure(problem: Problem, found: Tracking) -> Figure:
    figure = Figure((WIDTH, 2.6), layout="constrained")
    (moved, gain), (answer, phase) = figure.subplots(2, 2, sharex="col")
    moved.plot(found.times, found.inputs, color=GREY, drawstyle="steps-post")
    moved.set_ylabel(label(found.signal, 16))
    answer.plot(found.times, found.outputs, color=BLUE)
    answer.set(xlabel=label(time_signal(problem)), ylabel=label(found.state, 16))
    if found.figures.settling_time > 0:
        answer.axvline(found.figures.settling_time, color=GREY, linewidth=0.5, linestyle=":")
    gain.semilogx(found.frequencies, 20 * np.log10(abs(found.gains).clip(1e-6)), ".-", color=BLUE)
    gain.set_ylabel("gain (dB)")
    # A delay turns the phase too fast to unwrap, so its share is taken out first.
    lag = 0 if found.signal.preview else found.frequencies * problem.dt * min(problem.delays)
    lag = lag * (not found.figures.load)
    turned = np.degrees(np.unwrap(np.angle(found.gains * np.exp(1j * lag))) - lag)
    phase.semilogx(found.frequencies, turned, ".-", color=BLUE)
    phase.set(xlabel=label(Signal("frequency", f"rad/{problem.time_unit}"), 40), ylabel="phase (°)")
    return figure
