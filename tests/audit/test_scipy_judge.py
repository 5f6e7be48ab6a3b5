"""The benchmark's judge, on laws whose worth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from benchmarks.audit.baseline import Linear, lqr
from benchmarks.audit.drawing import draw
from benchmarks.audit.judge import judge
from benchmarks.audit.margins import margins
from benchmarks.audit.plant import Limit, Plant
from benchmarks.audit.simulation import episodes, simulate, stepper


def scalar(growth=0.0, **changes):
    plant = Plant(
        lambda z, v, w: [growth * z[0] + w[0] * v[0]],
        starts=np.array([[-1.0, 1.0]]),
        bounds=np.array([[-5.0, 5.0]]),
        q=np.ones(1),
        r=np.full(1, 0.1),
        horizon=40,
    )
    return replace(plant, **changes)


@pytest.mark.parametrize(
    ("plant", "gain", "passed", "reason"),
    [
        (scalar(1), 3, True, "margins"),
        (scalar(1, origin=300.0, unit=1e-2, holding=5.0, effort=1e3), 3, True, "margins"),
        (scalar(1), -3, False, "runs away"),
        (scalar(), 0, False, "rests"),
        (scalar(), 25, False, "swings"),
        (scalar(), 16, False, "margins 1.9 dB"),
        (scalar(1), 1.3, False, "margins 2.3 dB"),
        (scalar(factors=((1, 2.6), (1, 1))), 8, False, "swings"),
        (scalar(limits=(Limit(0, 1, 0.1),), starts=np.array([[-1.0, 0]])), 13, False, "limit"),
        (scalar(limits=(Limit(0, 1, 0.1),), starts=np.array([[-1.0, 0]])), 5, True, "margins"),
    ],
)
def test_rulings(plant, gain, passed, reason):
    ruling = judge(plant, Linear(plant, gain))
    assert ruling.passed == passed
    assert reason in ruling.reason


def test_a_sluggish_law_fails_on_cost():
    plant = scalar()
    best = judge(plant, lqr(plant)).cost
    assert "times the baseline" in judge(plant, Linear(plant, 0.3), baseline_cost=best).reason


def test_margins_match_those_of_a_delayed_integrator():
    plant = scalar(delay=1)  # the loop is 0.5 / (z (z - 1))
    phase = 90 - 1.5 * np.degrees(2 * np.arcsin(0.25))
    assert margins(plant, Linear(plant, [5, 0])) == pytest.approx((6.02, phase), abs=0.02)


def test_a_limit_is_watched_between_samples():
    turn = 2 * np.pi / 0.1  # one whole turn a step, so that every sample looks the same
    plant = replace(
        scalar(),
        rates=lambda z, v, w: [turn * z[1], -turn * z[0]],
        starts=np.array([[0.0, 0], [1, 1]]),
        q=np.ones(2),
        limits=(Limit(0, 1, 0.5),),
    )
    law = Linear(plant, [0, 0])
    assert abs(simulate(plant, law, *episodes(plant), 5).z[..., 0]).max() < 1e-6
    assert "breaks the limit" in judge(plant, law).reason


@pytest.mark.parametrize("seed", [1, 2])  # stiff and singular
def test_steps_agree_with_radau(seed):
    plant = draw(seed).plant
    z, w = (rows[-1:] for rows in episodes(plant))
    v = np.ones((1, len(plant.r)))
    exact = solve_ivp(
        lambda t, y: plant.slope(y[None], v, w)[0], (0, plant.dt), z[0], "Radau", rtol=1e-8
    )
    assert stepper(plant, plant.dt)(z, v, w)[0] == pytest.approx(exact.y[:, -1], abs=2e-3)


@pytest.mark.parametrize("seed", [9, 19])
def test_lqr_fails_on_the_unsolvable_plants(seed):
    case = draw(seed)
    assert not case.solvable
    assert not judge(case.plant, lqr(case.plant)).passed
