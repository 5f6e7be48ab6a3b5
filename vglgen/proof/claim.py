"""What a proof says, and what it rests on, in plain words."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np

from vglgen.loop.system import LOOKS
from vglgen.problem import Signal
from vglgen.proof.task import Task


def claim(task: Task, distance: np.ndarray | None, final: np.ndarray | None) -> list[str]:
    """Sentences that hold from every proved start."""
    problem = task.problem
    sentences = ["The state stays finite, and the C never needs its fallback."]
    if problem.deadlines:
        where = "at the end of every step"
        where += f", and at {LOOKS} or more even points within it" * problem.continuous
        since = ", each from its deadline on" * any(problem.deadlines)
        sentences.append(f"The constraints hold {where}{since}.")
    if not task.good_stops.all():
        kind = "but a rewarded one" if task.must_stop else "that has a penalty"
        sentences.append(f"The run meets no stop {kind}.")
    stop = "a rewarded stop" if task.must_stop else "a stop"
    if problem.ends and task.must_stop:
        sentences.append(f"It reaches {stop} within {problem.horizon} steps.")
    elif problem.ends:
        sooner = ", or at a stop before that" * bool(task.good_stops.any())
        sentences.append(
            f"The task is over after {problem.horizon} steps{sooner}. Nothing later is claimed."
        )
        if final is not None and not sooner:
            sentences.append(f"It ends with {_bounds(problem.states, final)}.")
    elif distance is not None:
        either = f"reaches {stop}, or " * bool(task.good_stops.any())
        measured = "the state less the model's resting point" if task.prior else "the state"
        turns = ", give or take whole periods," * bool(task.periods.any())
        sentences.append(
            f"It {either}comes to rest: from some step on, for ever, {measured}{turns} "
            f"has {_bounds(problem.states, distance)} at each sample."
        )
    else:
        sentences.append(f"It reaches {stop}.")
    return sentences


def assumptions(task: Task) -> list[str]:
    problem, system = task.problem, task.system
    step = f"its {problem.integrator} step" if problem.continuous else "its step"
    sentences = [
        f"The proof is about the model, and not the real plant. The plant takes {step}, "
        "in exact arithmetic.",
        f"The controller is the emitted {task.precision} C, from a reset with no command given, "
        "built as its header says. Its rounding is covered. The error bounds of its elementary "
        "functions are measured and not proved, and are taken twice over.",
    ]
    if task.varied:
        sentences.append("Parameters and uncertain values stay constant during a run.")
    if system.history:
        sentences.append("The commands before the first step are those that the C assumes.")
    if system.nw:
        sentences.append(
            f"Each noise and sensor error stays within {task.sigmas:g} standard deviations at "
            "every step, however it varies. Normal noise passes any bound sooner or later."
        )
    return sentences


def rounded(value: float, digits: int, up: bool = False) -> str:
    """Never to the nearest, which could claim more than was proved."""
    context = Context(digits, ROUND_CEILING if up else ROUND_FLOOR)
    return f"{float(context.plus(Decimal(value))):.{digits}g}"


def percent(share: float) -> str:
    return f"{float(Context(6, ROUND_FLOOR).multiply(Decimal(share), 100)):g}%"


def _bounds(states: tuple[Signal, ...], box: np.ndarray) -> str:
    parts = []
    for state, (low, high) in zip(states, box.T.tolist(), strict=True):
        digits = 2 + int(np.clip(np.log10(max(-low, high) / max(high - low, 1e-300)) + 1, 0, 12))
        ends = f"{rounded(low, digits)} to {rounded(high, digits, up=True)}"
        parts.append(f"{state.name} from {ends} {state.unit}".strip())
    return ", ".join(parts)
