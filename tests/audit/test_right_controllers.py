"""Plants that fool a judge who looks only at the horizon, flown in C on plants written here."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import expm

import vglgen
from vglgen.io.files import bundled

CASES = Path(__file__).parents[2] / "benchmarks" / "cases"
pytestmark = pytest.mark.filterwarnings("error")


def built(name, folder, seed=0):
    model = CASES / f"{name}.py"
    model = model if model.exists() else bundled("models") / model.name
    return vglgen.Controller(vglgen.build(model, folder, seed=seed).file)


def fly(controller, slope, starts, dt, steps, *, p=None, delay=0, waiting=0.0):
    """States at tenths of a step, by the midpoint rule, and the commands. Episodes are columns."""
    x, states, commands = np.array(starts, float), [], [np.array([waiting])] * delay
    for step in range(steps):
        commands.append((controller(x.T) if p is None else controller(x.T, p)).T.astype(float))
        for _ in range(10):
            half = x + dt / 20 * np.array(slope(*x, *commands[step]))
            states.append(x := x + dt / 10 * np.array(slope(*half, *commands[step])))
    return np.array(states), np.array(commands[delay:])


def test_it_rests_where_the_costs_are_least_though_the_force_is_singular(tmp_path):
    def slope(gap, speed, volts, drive):
        force = 1 - gap - 0.2 * speed - 0.5 * volts**2 / gap**2
        return speed, force, 8 * (drive - volts) - 0.3 * volts * speed / gap**2

    starts = [[0.47, 0.53], [-0.03, 0.03], [0.55, 0.45]]
    states, _ = fly(built("pull_in", tmp_path), slope, starts, 0.1, 1000)
    np.testing.assert_allclose(states[-1, 0], 0.5, atol=1e-3)


def test_it_saves_what_can_be_saved_and_flags_the_rest(tmp_path):
    controller, starts = built("tipping", tmp_path), [[-0.97, -0.5, 0.97]]
    states, _ = fly(controller, lambda lean, push: [2 * (lean + push)], starts, 0.05, 400)
    assert abs(states[-1]).max() < 1e-3
    controller.reset()
    controller([[-1.05], [0.9], [1.05]])
    assert (controller.flags & controller.OUTSIDE_REGION > 0).tolist() == [True, False, True]


def test_it_settles_at_every_load(tmp_path):
    litres = np.array([0.1, 0.5, 2.0])

    def slope(water, power):
        return [(power - 10 * (water - 20)) / (4186 * litres)]

    states, commands = fly(built("kettle", tmp_path), slope, [[55, 65, 55]], 1, 1500, delay=3)
    assert np.ptp(commands[-200:], axis=0).max() < 1 and abs(states[-1] - 60).max() < 0.01


def test_a_state_that_grows_without_end_does_not_matter(tmp_path):
    def slope(distance, speed, drive):
        return speed, drive - 0.001 * speed**2

    states, _ = fly(built("cruise", tmp_path), slope, [[0, 10], [10, 30]], 0.1, 1500)
    np.testing.assert_allclose(states[-1, 1], 25, atol=0.02)


def test_a_limit_that_is_met_only_after_the_horizon_holds(tmp_path):
    def slope(speed, heat, current):
        return 5 * current - 0.5 * speed, (1.2 * current**2 - (heat - 20)) / 120

    states, _ = fly(built("winding", tmp_path), slope, [[0, 80], [40, 20]], 0.5, 1500)
    assert states[:, 1].max() < 100.5
    np.testing.assert_allclose(states[-1, 0], 10 * math.sqrt(80 / 1.2), rtol=0.01)


def test_a_limit_holds_between_samples(tmp_path):
    starts = np.random.default_rng(0).uniform([-3, -0.5], [-2, 0.5], (64, 2)).T
    states, _ = fly(built("post", tmp_path), lambda x, y, u, v: (u, v), starts, 0.25, 60)
    assert np.linalg.norm(states, axis=1).min() > 0.28
    np.testing.assert_allclose(states[-1].T, [[2, 0]] * 64, atol=0.05)


def test_an_unstable_aircraft_keeps_its_limit_and_costs_what_mpc_does(tmp_path):
    slopes = np.zeros((6, 6))
    slopes[:4] = [
        [-0.0151, -60.5651, 0, -32.174, -2.516, -13.136],
        [-0.0001, -1.3411, 0.9929, 0, -0.1689, -0.2514],
        [0.00018, 43.2541, -0.86939, 0, -17.251, -1.5766],
        [0, 0, 1, 0, 0, 0],
    ]
    step, offsets = expm(0.05 * slopes)[:4], []
    for seed in range(3):
        controller, x, before, costs = built("afti16", tmp_path, seed), np.zeros(4), np.zeros(2), []
        for _ in range(1000):
            u = controller(x, [10.0]).astype(float)
            costs.append(100 * (x[1] ** 2 + (x[3] - 10) ** 2) + 0.1 * ((u - before) ** 2).sum())
            x, before = step @ np.r_[x, u], u
            assert abs(x[1]) < 0.505
        assert sum(costs[:100]) < 1.02 * 94_274
        offsets.append(abs(x[3] - 10))
    # The speed drifts far out of the trained region, and with some seeds the pitch follows it.
    assert np.median(offsets) < 0.05 and max(offsets) < 0.2
