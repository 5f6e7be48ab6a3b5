"""The bundled models against their sources."""

from dataclasses import replace

import casadi as ca
import gymnasium
import numpy as np
import pytest
from hand import fly
from pytest import approx
from scipy.integrate import solve_ivp
from scipy.linalg import solve_discrete_are
from scipy.spatial.transform import Rotation

from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import System
from vglgen.model.loading import load_problem


def stepper(path, **changes):
    """One step of the nominal plant, under a command that has filled the delay line."""
    system = System(replace(load_problem(path), **changes))
    plant = ReferencePlant(system)

    def step(x, u, p=()):
        state = np.r_[x, np.tile(u, len(system.rows("previous", "earlier")) // system.nu)]
        following, cost, going, _ = plant.step(state, u, system.nominal_context(np.array(p)), [])
        return following[: system.nx, 0], cost.item(), going.item()

    return step


@pytest.mark.parametrize("changes, error", [({"substeps": 50}, 1e-6), ({}, 1e-3)])
def test_one_step_of_the_reactor_is_that_of_do_mpc(models, changes, error):
    """Its figures are those of an exact integrator."""
    x, cost, _ = stepper(models / "cstr.py", **changes)([0.8, 0.5, 134.14, 130], [20, -3000])
    assert x == approx([0.971839, 0.541206, 133.729672, 130.154502], abs=error)
    assert cost == approx(0.01)


@pytest.mark.parametrize(
    "name, environment, low, high, push",
    [
        ("pendulum", "Pendulum-v1", [-10, -8], [10, 8], 2),
        ("mountain_car", "MountainCarContinuous-v0", [-1.2, -0.07], [0.45, 0.07], 1),
    ],
)
def test_steps_are_those_of_gymnasium(models, name, environment, low, high, push):
    step, rng = stepper(models / f"{name}.py"), np.random.default_rng(0)
    env, ends = gymnasium.make(environment).unwrapped, 0
    for x in rng.uniform(low, high, (1000, 2)):
        env.state, u = x.copy(), rng.uniform(-push, push, 1)
        _, reward, ended, _, _ = env.step(u)
        following, cost, going = step(x, u)
        ends += ended
        assert going != ended
        # The last step is clipped, which spares at most its 0.1 of effort.
        assert cost == approx(-reward, abs=0.1 if ended else 1e-9)
        assert ended or following == approx(env.state, abs=1e-6)
    assert bool(ends) == (name == "mountain_car")


def test_the_cart_pole_moves_as_that_of_gymnasium(models):
    step, env = stepper(models / "cartpole_duration.py"), gymnasium.make("CartPole-v1").unwrapped
    order = [0, 2, 1, 3]
    for k, x in enumerate(np.random.default_rng(0).uniform(-1, 1, (20, 4)) * [2, 0.1, 2, 2]):
        env.state = x[order]
        env.step(k % 2)
        assert step(x, [20 * (k % 2) - 10])[0][order] == approx(env.state)


def test_the_lander_in_free_fall(models):
    """After 9 steps the height is 10 - 0.1·9·8 = 2.8 and the speed -1.8; after 10, 1 and -2."""
    flight = fly(models / "lander.py", lambda seen, p: 0, x=[10, 0, 50])
    assert flight.x[-1, :, 0] == approx([0, -2.1, 50])
    assert flight.costs == approx([2.1**2])


def test_clipped_lqr_on_the_linear_crazyflie_costs_what_tinympcs_matrices_give(models):
    step = stepper(models / "crazyflie_linear.py")
    A = np.array([step(x, np.zeros(4))[0] for x in np.eye(12)]).T
    B = np.array([step(np.zeros(12), u)[0] for u in np.eye(4)]).T
    Q = np.diag([step(x, np.zeros(4))[1] for x in np.eye(12)])
    P = solve_discrete_are(A, B, Q, 4 * np.eye(4))
    gain = np.linalg.solve(4 * np.eye(4) + B.T @ P @ B, B.T @ P @ A)
    start = [0, 1, -2, 0.2, 0, 0, 0.1, 0, 0, 0, 0, 0]
    flight = fly(models / "crazyflie_linear.py", lambda seen, p: -ca.DM(gain) @ seen, x=start)
    assert flight.costs == approx([4895.6], abs=0.06)


def test_the_crazyflie_hovers_and_falls_straight_down_at_any_attitude(models):
    step, level = stepper(models / "crazyflie.py"), np.r_[0, 0, 0, 1, np.zeros(9)]
    x, cost, _ = step(level, [15.77773] * 4)
    assert x == approx(level, abs=1e-6) and cost == approx(0)
    attitude = Rotation.from_rotvec([0.3, -0.8, 0.5]).as_quat()[[3, 0, 1, 2]]
    x, _, _ = step(np.r_[0, 0, 0, attitude, 0, 0, 0, 1, -2, 0.5], np.zeros(4))
    assert x[:3] == approx([0, 0, -9.8066 * 0.015**2 / 2], abs=1e-7)

    starts = System(load_problem(models / "crazyflie.py")).sample(np.random.default_rng(0), 999)
    quaternions = starts.start[3:7]
    assert np.linalg.norm(quaternions, axis=0) == approx(1)
    assert np.degrees(2 * np.arccos(quaternions[0])).max() == approx(30, abs=0.2)


def test_the_motors_end_point_in_acados_gives_the_torque_on_the_voltage_disc(models):
    step, current = stepper(models / "pmsm.py"), np.array([-77.397, 77.849])
    free, cost, _ = step(current, [0, 0], [2000, 10])
    effect = np.array([step(current, u, [2000, 10])[0] - free for u in np.eye(2)]).T
    assert np.linalg.norm(np.linalg.solve(effect, current - free)) == approx(27.713, abs=2e-3)
    assert (cost - 0.05 * current @ current) / 1000 < 1e-3  # the error in torque


def test_the_swing_up_keeps_its_energy_and_momentum(models):
    def invariants(x):
        _, angle, speed, spin = x
        across, up = speed - 0.8 * spin * np.cos(angle), 0.8 * spin * np.sin(angle)
        energy = speed**2 / 2 + 0.1 * ((across**2 + up**2) / 2 + 9.81 * 0.8 * np.cos(angle))
        return energy, speed + 0.1 * across

    x = fly(models / "cartpole_swingup.py", lambda seen, p: 0, x=[0, 1, 0.5, -1]).x[..., 0]
    assert invariants(x[-1]) == approx(invariants(x[0]), abs=1e-5) and np.ptp(x[:, 1]) > 2


@pytest.mark.parametrize("progress, bend", [(0.5, 0), (1.3, -4), (8.7105 * 3 + 2, 4), (-0.7, -4)])
def test_the_race_car_follows_acados_equations(models, progress, bend):
    def slope(t, x):
        _, n, alpha, v, throttle, steering = x
        force = (0.28 - 0.05 * v) * throttle - 0.006 * v**2 - 0.011 * np.tanh(5 * v)
        advance = v * np.cos(alpha + steering / 2) / (1 - bend * n)
        turning = 15.5 * v * steering - bend * advance
        across = v * np.sin(alpha + steering / 2)
        return advance, across, turning, force * np.cos(steering / 2) / 0.043, 3, -1

    x = [progress, 0.05, -0.1, 1.2, 0.4, 0.2]
    exact = solve_ivp(slope, (0, 0.02), x, rtol=1e-10, atol=1e-12).y[:, -1]
    assert stepper(models / "racecar.py")(x, [3, -1])[0] == approx(exact, abs=1e-6)
