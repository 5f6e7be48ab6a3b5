"""From a seed to a plant that is known to be solvable, or known not to be."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.audit import families
from benchmarks.audit.baseline import lqr
from benchmarks.audit.functions import tanh
from benchmarks.audit.judge import judge
from benchmarks.audit.plant import Limit, Plant
from benchmarks.audit.simulation import episodes, simulate

KINDS = (
    "unstable",
    "stiff",
    "singular",
    "delayed",
    "drifting",
    "scaled",
    "single-start",
    "uncertain",
    "constrained",
)


@dataclass(frozen=True)
class Case:
    plant: Plant
    kind: str
    solvable: bool
    evidence: str
    baseline_cost: float = np.inf


def draw(seed: int) -> Case:
    """The last digit picks the main kind, and 9 is a plant that cannot be solved."""
    rng = np.random.default_rng(seed)
    if seed % 10 == 9:
        return _too_weak(rng) if seed % 20 == 9 else _impossible_limit(rng)
    extras = rng.choice(KINDS, rng.choice(3, p=[0.35, 0.45, 0.2]), replace=False)
    kinds = list(dict.fromkeys([KINDS[seed % 10], *map(str, extras)]))
    pool = families.UNSTABLE if "unstable" in kinds else families.ORDINARY
    if "singular" in kinds:
        pool = (families.magnet,) if "unstable" in kinds else families.SINGULAR
    while True:
        family = pool[rng.integers(len(pool))]
        plant = _plant(rng, family, kinds)
        if len(plant.q) <= 4 and (case := _solved(plant, kinds, family.__name__)):
            return case


def _plant(rng, family, kinds: list[str]) -> Plant:
    n, m, rates = family(rng)
    widths = rng.uniform(0.15, 1, n)
    widths[rng.integers(n)] = 1
    plant = Plant(
        rates,
        starts=widths[:, None] * rng.uniform(0.6, 1, (n, 2)) * [-1, 1],
        bounds=rng.uniform(1.5, 4, (m, 2)) * [-1, 1],
        q=10 ** rng.uniform(-1, 0.5, n),
        r=10 ** rng.uniform(-2.5, 0, m),
        dt=float(rng.choice([0.08, 0.1, 0.125, 0.15])),
        horizon=int(rng.integers(40, 101)),
    )
    if "stiff" in kinds:
        plant = _stiffened(rng, plant)
    if "drifting" in kinds:
        plant = _with_odometer(plant)
    if "delayed" in kinds:
        plant = replace(plant, delay=int(rng.integers(1, 5)))
    if "uncertain" in kinds:
        spreads = rng.uniform(1.1, [2.2, 1.5]) ** [1, rng.integers(2)]
        plant = replace(plant, factors=tuple((1 / s, s) for s in spreads.tolist()))
    if "single-start" in kinds:
        corner = plant.starts[:, rng.integers(2)]
        start = corner * ((rng.random(len(corner)) < 0.5) | (abs(corner) == abs(corner).max()))
        plant = replace(plant, starts=np.column_stack([start, start]))
    return _in_units(rng, plant, decades=4 if "scaled" in kinds else 0.3)


def _with_state(plant: Plant, rates, start, weight: float) -> Plant:
    starts, q = np.vstack([plant.starts, start]), np.append(plant.q, weight)
    return replace(plant, rates=rates, starts=starts, q=q)


def _stiffened(rng, plant: Plant) -> Plant:
    """Put a lag far shorter than a step in front of the first control."""
    n, m, implicit = len(plant.q), len(plant.r), rng.random() < 0.6
    per_step = 10 ** rng.uniform(1.3, 3) if implicit else rng.uniform(5, 15)

    def rates(z, v, w):
        inputs = [z[n], *(v[i] for i in range(1, m))]
        return [*plant.rates(z, inputs, w), (v[0] - z[n]) * (per_step / plant.dt)]

    stiff = _with_state(plant, rates, [-0.3, 0.3], 0.01)
    if implicit:
        return replace(stiff, integrator="implicit")
    return replace(stiff, substeps=int(per_step) + 1)


def _with_odometer(plant: Plant) -> Plant:
    """Add a state that grows by at least 0.5 a second, whatever the controller does."""

    def rates(z, v, w):
        return [*plant.rates(z, v, w), 1 + 0.5 * tanh(z[0])]

    return _with_state(plant, rates, [0, 1], 0)


def _in_units(rng, plant: Plant, decades: float) -> Plant:
    n, m = len(plant.q), len(plant.r)
    sizes = 10 ** rng.uniform(-decades, decades, n + m + 1)
    offsets = sizes * rng.uniform(-1, 1, len(sizes)) * rng.choice([0, 3, 10 * decades], len(sizes))
    return replace(
        plant,
        unit=sizes[:n],
        origin=offsets[:n],
        effort=sizes[n:-1],
        holding=offsets[n:-1],
        cost_unit=sizes[-1],
    )


def _solved(plant: Plant, kinds: list[str], family: str) -> Case | None:
    """The case, if some clipped LQR passes the judge from every start."""
    limited = "constrained" in kinds
    for detuning in (10, 100) if limited else (1, 10, 100):
        try:
            law = lqr(plant, detuning)
            candidate = _limited(plant, law) if limited else plant
        except (np.linalg.LinAlgError, ValueError):  # the control cannot reach some mode
            return None
        if candidate and (ruling := judge(candidate, law)).passed:
            kind = f"{'+'.join(kinds)} ({family})"
            return Case(candidate, kind, True, f"LQR with {detuning} R", ruling.cost)
    return None


def _limited(plant: Plant, gentle) -> Plant | None:
    """Add a limit that the gentle law keeps and the best unconstrained one breaks."""
    reaches = []
    for law in (gentle, lqr(plant)):
        run = simulate(plant, law, *episodes(plant), 2 * plant.horizon, pieces=4)
        reaches.append(np.array([run.high.max(axis=0), -run.low.min(axis=0)]))
    bounds = 1.05 * reaches[0] + 0.03
    excess = (reaches[1] - bounds) * (plant.q > 0)
    if not excess.max() > 0.02:
        return None
    side, state = map(int, np.unravel_index(excess.argmax(), excess.shape))
    return replace(plant, limits=(Limit(state, 1 - 2 * side, bounds[side, state]),))


def _too_weak(rng) -> Case:
    plant = _plant(rng, families.runaway, [])
    # Cold starts, since hot ones would overflow within the horizon.
    starts = np.column_stack([plant.starts[:, 0], plant.starts[:, 0] / 2])
    starts[1:] = 0
    plant = replace(plant, starts=starts, bounds=plant.bounds * 10 ** rng.uniform(-4, -2.5))
    return Case(plant, "unstable (runaway)", False, "too weak a control")


def _impossible_limit(rng) -> Case:
    family = (families.lags, families.servo, families.van_der_pol)[rng.integers(3)]
    plant = _plant(rng, family, ["drifting"])
    limit = Limit(len(plant.q) - 1, 1, 1 + rng.uniform(0.2, 3) * plant.horizon * plant.dt)
    kind = f"drifting+constrained ({family.__name__})"
    return Case(replace(plant, limits=(limit,)), kind, False, "a limit on what must grow")
