"""From the evidence to a verdict: fixed rules, each giving one sentence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from vglgen.evidence.bench import Bench
from vglgen.evidence.collection import LONGER, MIN_SUCCESS, Evidence
from vglgen.evidence.outcomes import CONFIDENCE, lower_bound

Level = Literal["fail", "caution", "pass"]
LEVELS: tuple[Level, ...] = ("fail", "caution", "pass")

MAX_GAP = 0.1
LEAST_PHASE, LEAST_GAIN = 30.0, 2.0  # degrees, and a factor either way
_CLOSE = 0.02  # to the optimum
_SUCCESS_LOST, _COST_ADDED = 0.1, 0.5  # by a fault that counts as harmful
_COARSE = 0.05  # a change of cost under a finer integrator


@dataclass(frozen=True)
class Reason:
    level: Level
    text: str


def reasons(
    bench: Bench, found: Evidence, min_success: float | None, max_gap: float | None
) -> list[Reason]:
    return [
        *_success(bench, found, min_success),
        *_cost(found, max_gap),
        *_constraints(bench, found),
        *_stability(bench, found),
        *_faults(found),
    ]


def _success(bench: Bench, found: Evidence, required: float | None) -> Iterator[Reason]:
    count, successes = len(found.episodes), int(found.own.succeeded.sum())
    if lost := int(np.isinf(found.own.costs).sum()):
        yield Reason("fail", f"{lost} of {count} episodes diverge to an overflow or a NaN.")
    text = f"{successes} of {count} {'sampled' if found.random else 'given'} episodes succeed"
    if found.random:
        bound = math.floor(1000 * lower_bound(successes, count)) / 1000
        text += f", so the rate is at least {bound:.1%} with {CONFIDENCE:.0%} confidence"
    least = MIN_SUCCESS if required is None else required
    if successes >= least * count:
        if bench.referee.criterion == "stays finite":
            yield Reason("caution", f"{text}; but in this model that means only staying finite.")
        else:
            yield Reason("pass", f"{text}.")
        return

    text, slow = f"Only {text}.", found.prolonged
    if slow.any():
        text += (
            f" Of {len(slow)} failures that were run for {LONGER} horizons, {slow.sum()} settle by "
            "then: the loop is slow."
        )
    hopeless = bool(found.hopeless) and all(found.hopeless)
    if hopeless:
        text += (
            f" From each of {len(found.hopeless)} failed starts IPOPT's optimum fails too, at much "
            "the same cost, so look at the model's starts, costs and horizon."
        )
    if required is None and (found.eventually >= least or hopeless):
        yield Reason("caution", text)
    else:
        yield Reason("fail", f"{text} At least {100 * least:g}% must succeed.")


def _cost(found: Evidence, max_gap: float | None) -> Iterator[Reason]:
    gap = found.gap
    if gap is None or not gap.starts:
        why = "IPOPT solved no start" if gap else "give --optimal N to have IPOPT solve N starts"
        yield Reason("caution", f"The distance from the optimum is unknown: {why}.")
    else:
        mean = 0.0 if gap.cost == gap.optimum else gap.mean
        size = f"{abs(mean):.2%} {'below' if mean < 0 else 'above'}" if mean < 100 else "far above"
        text = (
            f"The cost is {size} IPOPT's optimum, over {gap.starts} start{'s' * (gap.starts > 1)}"
        )
        most = MAX_GAP if max_gap is None else max_gap
        if max_gap is None and gap.hedged and _CLOSE < mean < math.inf:
            hedge = "Part of that pays for noise or uncertainty, which the optimum is spared"
            yield Reason("caution", f"{text}. {hedge}.")
        elif not mean <= most:
            yield Reason("fail", f"{text}; at most {100 * most:g}% is allowed.")
        else:
            yield Reason("pass" if mean <= _CLOSE else "caution", f"{text}.")
    if found.lqr is not None and found.lqr.succeeded.sum() >= found.own.succeeded.sum():
        own, lqr = found.own.costs.mean(), found.lqr.costs.mean()
        if math.isfinite(own) and own > lqr + _CLOSE * abs(lqr):
            yield Reason("caution", f"Clipped LQR costs less: {lqr:.4g} against {own:.4g}.")


def _constraints(bench: Bench, found: Evidence) -> Iterator[Reason]:
    if len(found.own.violations):
        broken = int(bench.referee.breaks(found.own.violations).any(axis=0).sum())
        text = f"of {len(found.episodes)} episodes break a soft constraint by more than a trace."
        yield Reason("caution" if broken else "pass", f"{broken or 'None'} {text}")


def _stability(bench: Bench, found: Evidence) -> Iterator[Reason]:
    if not (points := bench.equilibria):
        return
    radius = max(point.radius for point in points)
    if not all(point.stable for point in points):
        text = f"The loop is unstable at its resting point, with a pole of radius {radius:.4f}."
        yield Reason("fail", text)
        return
    if any(not point.found for point in points):
        yield Reason("caution", "No steady state of the loop was found near the resting point.")
    phase = min(each.phase for each in found.margins)
    down, up = max(m.gain_down for m in found.margins), min(m.gain_up for m in found.margins)
    shift = f"{phase:.0f}° of phase" if math.isfinite(phase) else "any phase"
    gains = f"× {down:.2g} to × {up:.3g}" if math.isfinite(up) else f"× {down:.2g} upwards"
    text = f"The loop is stable at rest. Each input alone tolerates {shift}, or gains from {gains}"
    if phase >= LEAST_PHASE and up >= LEAST_GAIN and down <= 1 / LEAST_GAIN:
        yield Reason("pass", f"{text}.")
    else:
        yield Reason("caution", f"{text}: less than the usual {LEAST_PHASE:g}° and 6 dB.")


def _faults(found: Evidence) -> Iterator[Reason]:
    base, *cases = found.degradations
    if not (math.isfinite(base.cost) and base.success):
        return
    harmful = []
    for case in cases:
        failing = case.success < base.success - _SUCCESS_LOST
        if case.fault == "finer integrator":
            change = f"changes by {case.change:+z.1%}" if math.isfinite(case.change) else "diverges"
            yield Reason(
                "fail" if failing else "pass" if abs(case.change) <= _COARSE else "caution",
                f"With a finer integrator the cost {change}, and success goes from "
                f"{base.success:.0%} to {case.success:.0%} of {found.faulted} episodes.",
            )
        elif case.mild and (failing or not case.change <= _COST_ADDED):
            harmful.append(f"{case.fault} {case.level}")
    harm = f"loses {100 * _SUCCESS_LOST:g} points of success or adds {_COST_ADDED:.0%} to the cost"
    if harmful:
        yield Reason("caution", f"Each of these mild faults {harm}: {'; '.join(harmful)}.")
    else:
        yield Reason("pass", f"No mild fault of the actuators, sensors, plant or timing {harm}.")
