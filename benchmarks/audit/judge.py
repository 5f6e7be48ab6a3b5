"""Is a controller good on its plant? Sizes are in the plant's deviations, where starts reach 1."""

from dataclasses import dataclass

import numpy as np

from benchmarks.audit.margins import margins
from benchmarks.audit.plant import Plant
from benchmarks.audit.simulation import Run, episodes, simulate

HORIZONS = 10
EXCESS = 0.01  # of the starts' mean distance to a limit
OFFSET = 0.05
SWING = 0.02  # of a state, or of a control's range
GAIN, PHASE = 2.95, 19.5  # 3 dB and 20 degrees, less the error of measuring them
DEARER = 2.0  # times the baseline's cost


@dataclass(frozen=True)
class Ruling:
    passed: bool
    reason: str
    cost: float = np.inf


def judge(plant: Plant, law, fine=None, baseline_cost: float = np.inf) -> Ruling:
    """`fine` is `law` in double precision, since float32 would round away a small kick."""
    z, w = episodes(plant)
    run = simulate(plant, law, z, w, HORIZONS * plant.horizon, pieces=4 if plant.limits else 1)
    if fault := _runaway(plant, run) or _broken_limit(plant, run) or _unsettled(plant, run):
        return Ruling(False, fault)
    window = slice(plant.horizon)
    cost = (run.z[window] ** 2 @ plant.q + run.v[window] ** 2 @ plant.r).sum(axis=0).mean()
    if cost > DEARER * baseline_cost:
        return Ruling(False, f"costs {cost / baseline_cost:.1f} times the baseline", cost)
    gain, phase = margins(plant, fine or law)
    passed = bool(gain >= GAIN and phase >= PHASE)
    return Ruling(passed, f"margins {gain:.1f} dB, {phase:.0f} deg", cost)


def _runaway(plant: Plant, run: Run) -> str:
    reach = np.maximum(run.high, -run.low)[:, plant.q > 0]
    return "" if (reach < 1e3).all() else "runs away"


def _broken_limit(plant: Plant, run: Run) -> str:
    for limit in plant.limits:
        typical = limit.bound - limit.sign * plant.starts[limit.state].mean()
        furthest = (run.high if limit.sign > 0 else -run.low)[:, limit.state].max()
        if (excess := (furthest - limit.bound) / typical) > EXCESS:
            return f"breaks the limit on x{limit.state} by {excess:.1%}"
    return ""


def _unsettled(plant: Plant, run: Run) -> str:
    z, v = run.z[-plant.horizon :, :, plant.q > 0], run.v[-plant.horizon :]
    swing = max(np.ptp(z, axis=0).max(), (np.ptp(v, axis=0) / np.ptp(plant.bounds, axis=1)).max())
    if swing > SWING:
        return f"still swings by {swing:.2g}"
    if (offset := abs(z).max()) > OFFSET:
        return f"rests {offset:.2g} from the best steady state"
    return ""
