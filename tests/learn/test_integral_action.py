"""The C of a controller with `integral`, on a plant with a load that the model never mentions."""

import numpy as np
import pytest

import vglgen

DT, RANGE, RATE = 0.05, 20.0, 0.1


def cruise(folder, seed=0, rate=None):
    model = vglgen.Model("cruise", dt=DT, horizon=150)
    goal = model.parameter("goal", (5, 5 + RANGE))
    speed = model.state("speed", start=(0, 28))
    throttle = model.control("throttle", bounds=(-1, 1), rate=rate)
    model.next(speed, following(speed, throttle))
    total = model.integral("total", (speed - goal) * DT)
    model.cost((speed - goal) ** 2 + total**2 + 0.5 * throttle**2)
    return vglgen.Controller(vglgen.train(model, folder, seed=seed).file)


@pytest.fixture(scope="module", params=[0, 1])
def controller(request, tmp_path_factory):
    return cruise(tmp_path_factory.mktemp("cruise"), request.param)


def following(speed, throttle, load=0.0):
    return speed + DT * (12 * throttle - 0.012 * speed**2 - load)


def drive(controller, goal, loads):
    controller.reset()
    speeds = [goal]
    for load in loads:
        speeds.append(following(speeds[-1], float(controller([speeds[-1]], [goal])[0]), load))
    return np.array(speeds) - goal


@pytest.mark.parametrize("goal", [5.0, 14.0, 25.0])
@pytest.mark.parametrize("load", [-4.0, 3.0])
def test_a_constant_load_leaves_no_error(controller, goal, load):
    errors = drive(controller, goal, [load] * 600)
    assert abs(errors).max() > 1e-3 * RANGE
    assert abs(errors[-100:]).max() < 1e-3 * RANGE


def test_a_long_saturation_causes_no_wind_up(controller):
    brief, long = (drive(controller, 22.0, [10.0] * n + [0.0] * 400)[n:] for n in (1000, 20_000))
    assert long[0] < -5  # the throttle was not enough
    assert long == pytest.approx(brief, abs=0.01)
    assert long.max() < 0.03 * RANGE


def test_a_rate_limit_that_noise_keeps_busy_leaves_no_offset(tmp_path):
    controller, goal, speeds, commands = cruise(tmp_path, rate=RATE), 14.0, [14.0], []
    for noise in np.random.default_rng(0).normal(0, 0.5, 6000):
        commands.append(controller([speeds[-1] + noise], [goal])[0])
        speeds.append(following(speeds[-1], commands[-1], load=3.0))
    assert np.mean(abs(np.diff(commands)) > 0.999 * RATE) > 0.5
    assert abs(np.mean(speeds[1000:]) - goal) < 1e-3 * RANGE


@pytest.mark.parametrize("load", [-4.0, 3.0])
def test_a_reset_to_the_applied_input_is_bumpless(controller, load):
    """An operator has held the speed against the load, and hands over."""
    goal = 14.0
    held = (0.012 * goal**2 + load) / 12

    def largest_bump(applied):
        controller.reset(applied)
        speed, commands = goal, []
        for _ in range(100):
            commands.append(controller([speed], [goal])[0])
            speed = following(speed, commands[-1], load)
        return abs(np.array(commands) - held).max()

    assert largest_bump([held]) < 2e-3 and largest_bump(None) > 0.2
