"""The C of a controller with `integral`, on a plant with a load that the model never mentions."""

import numpy as np
import pytest

import vglgen

DT, RANGE = 0.05, 20.0


@pytest.fixture(scope="module", params=[0, 1])
def controller(request, tmp_path_factory):
    model = vglgen.Model("cruise", dt=DT, horizon=150)
    goal = model.parameter("goal", (5, 5 + RANGE))
    speed, throttle = model.state("speed", start=(0, 28)), model.control("throttle", bounds=(-1, 1))
    model.next(speed, following(speed, throttle))
    total = model.integral("total", (speed - goal) * DT)
    model.cost((speed - goal) ** 2 + total**2 + 0.5 * throttle**2)
    out = tmp_path_factory.mktemp("cruise")
    return vglgen.Controller(vglgen.train(model, out, seed=request.param).file)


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
