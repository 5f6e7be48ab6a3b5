"""The audit's verdict as the report gives it, with cautions about what lies beyond the model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from vglgen.analysis.margins import worst_margins
from vglgen.audit.wording import margins_text
from vglgen.evidence.bench import Bench
from vglgen.evidence.collection import Evidence
from vglgen.evidence.outcomes import CONFIDENCE, lower_bound

Level = Literal["fail", "caution", "pass"]
LEVELS: tuple[Level, ...] = ("fail", "caution", "pass")

_USUAL_PHASE, _USUAL_GAIN, _USUAL_SUCCESS = 30.0, 6.0, 0.95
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
    verdict = bench.audit.verdict
    return [
        *(Reason("fail", f"{each.text} {each.remedy}") for each in verdict.failures),
        *(Reason("pass", text) for text in (verdict.tried if verdict.passed else ())),
        *_success(found, min_success),
        *_cost(found, max_gap, bool(bench.system.problem.switched)),
        *_margins(found),
        *_faults(found),
    ]


def _success(found: Evidence, required: float | None) -> Iterator[Reason]:
    count, successes = len(found.episodes), int(found.own.succeeded.sum())
    kind = "sampled" if found.random else "given"
    text = f"{successes} of {count} {kind} episodes succeed within the horizon"
    if found.random:
        bound = math.floor(1000 * lower_bound(successes, count)) / 1000
        text += f", so the rate is at least {bound:.1%} with {CONFIDENCE:.0%} confidence"
    if required is not None and successes < required * count:
        yield Reason("fail", f"Only {text}. At least {100 * required:g}% must succeed.")
    elif not found.random and not found.lasts.all():
        yield Reason(
            "fail",
            f"From {(~found.lasts).sum()} of the {count} given starts "
            "the loop fails in the long run.",
        )
    else:
        yield Reason("pass" if successes >= _USUAL_SUCCESS * count else "caution", f"{text}.")


def _cost(found: Evidence, max_gap: float | None, switched: bool) -> Iterator[Reason]:
    gap = found.gap
    if gap is None or not gap.starts:
        why = "IPOPT solved no start" if gap else "give --optimal N to have IPOPT solve N starts"
        yield Reason("caution", f"The distance from the optimum is unknown: {why}.")
    elif gap.broken:
        yield Reason("caution", "No gap to the optimum is given, since it breaks a constraint.")
    else:
        mean = 0.0 if gap.cost == gap.optimum else gap.mean
        size = f"{abs(mean):.2%} {'below' if mean < 0 else 'above'}" if mean < 100 else "far above"
        text = (
            f"The cost is {size} IPOPT's optimum, over {gap.starts} start{'s' * (gap.starts > 1)}"
        )
        text += ". IPOPT may use commands between the levels, so the true gap is smaller" * switched
        if max_gap is None and gap.hedged and _CLOSE < mean < math.inf:
            hedge = "Part of that pays for noise or uncertainty, which the optimum is spared"
            yield Reason("caution", f"{text}. {hedge}.")
        elif max_gap is not None and not mean <= max_gap:
            yield Reason("fail", f"{text}; at most {100 * max_gap:g}% is allowed.")
        else:
            yield Reason("pass" if mean <= _CLOSE else "caution", f"{text}.")
    if found.lqr is not None and found.lqr.succeeded.sum() >= found.own.succeeded.sum():
        own, lqr = found.own.costs.mean(), found.lqr.costs.mean()
        if math.isfinite(own) and own > lqr + _CLOSE * abs(lqr):
            yield Reason("caution", f"Clipped LQR costs less: {lqr:.4g} against {own:.4g}.")


def _margins(found: Evidence) -> Iterator[Reason]:
    if found.margins:
        least = worst_margins(found.margins)
        if least.phase < _USUAL_PHASE or least.decibels < _USUAL_GAIN:
            usual = f"the usual {_USUAL_PHASE:g}° and {_USUAL_GAIN:g} dB"
            yield Reason("caution", f"Its least margins, {margins_text(least)}, are under {usual}.")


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
                "pass" if abs(case.change) <= _COARSE and not failing else "caution",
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
