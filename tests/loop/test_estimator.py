"""The estimator in the emitted C, against a textbook Kalman filter and the exact LQG cost."""

import itertools

import casadi as ca
import numpy as np
import pytest
from export_support import WARNINGS, run, saved, with_policy
from filterpy.kalman import ExtendedKalmanFilter, KalmanFilter
from scipy.linalg import solve_discrete_are

import vglgen
from vglgen import Model

A, B = np.array([[1, 0.1], [0.05, 0.98]]), np.array([[0.005], [0.1]])
Q, R, GUST, BLUR, HORIZON = np.diag([1, 0.1]), np.array([[0.1]]), 0.3, 0.05, 80


def cart(start=1.0, blur=BLUR, horizon=HORIZON):
    model = Model("cart", dt=0.1, horizon=horizon)
    x = model.state("x", start=(-start, start), size=2)
    push = model.control("push")
    model.next(x, A @ x + B @ (push + model.noise("gust", GUST)))
    model.cost(x.T @ Q @ x + 0.1 * push**2)
    model.measure("place", x[0], std=blur)
    return model


def kalman(start, blur=BLUR):
    """Yields each step's gain and covariance, after its reading."""
    covariance = np.eye(2) * start**2 / 3
    while True:
        gain = covariance[:, 0] / (covariance[0, 0] + blur**2)
        covariance = covariance - np.outer(gain, covariance[0])
        yield gain, covariance
        covariance = A @ covariance @ A.T + GUST**2 * B @ B.T


def fly(controller, start, count, steps, spoil=lambda step, y: y, blur=BLUR):
    """The costs, and each step's readings, commands, estimates, states and flags."""
    rng, log, costs = np.random.default_rng(0), [], np.zeros(count)
    x = rng.uniform(-start, start, (count, 2))
    controller.reset()
    for step in range(steps):
        y = spoil(step, x[:, :1] + blur * rng.standard_normal((count, 1)))
        u = controller(y).astype(float)
        log.append((y, u, controller.estimate(), x, controller.flags))
        costs += np.einsum("ni,ij,nj->n", x, Q, x) + 0.1 * u[:, 0] ** 2
        x = x @ A.T + (u + GUST * rng.standard_normal((count, 1))) @ B.T
    return costs, [np.array(each) for each in zip(*log, strict=True)]


class Lqg:
    def __init__(self, start):
        value = solve_discrete_are(A, B, Q, R)
        self.start, self.flags = start, 0
        self.gain = np.linalg.solve(R + B.T @ value @ B, B.T @ value @ A)

    def reset(self):
        self.filter, self.prior = kalman(self.start), 0

    def __call__(self, y):
        prior = self.prior + np.zeros((len(y), 2))
        self.x = prior + (y - prior[:, :1]) * next(self.filter)[0]
        u = -self.x @ self.gain.T
        self.prior = self.x @ A.T + u @ B.T
        return u

    def estimate(self):
        return self.x


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return vglgen.build(cart(), tmp_path_factory.mktemp("cart"), extras="selftest,example,fmu")


@pytest.fixture(scope="module")
def controller(built):
    return vglgen.Controller(built.file)


def test_the_cost_is_within_one_percent_of_lqg(built, controller):
    assert "Kalman" in built.recipe
    own, exact = (fly(each, 1.0, 4000, HORIZON)[0].mean() for each in (controller, Lqg(1.0)))
    assert own < 1.01 * exact


def test_the_filter_agrees_with_filterpy_s_on_a_linear_plant(controller):
    _, (readings, commands, estimates, *_) = fly(controller, 1.0, 4, 60)
    for k in range(4):
        peer = KalmanFilter(2, 1)
        peer.F, peer.B, peer.H = A, B, np.eye(1, 2)
        peer.P, peer.Q, peer.R = np.eye(2) / 3, GUST**2 * B @ B.T, np.eye(1) * BLUR**2
        for y, u, estimate in zip(readings[:, k], commands[:, k], estimates[:, k], strict=True):
            peer.update(y)
            np.testing.assert_allclose(estimate, peer.x.ravel(), atol=1e-4)
            peer.predict(u[:, None])


def test_it_agrees_with_filterpy_s_extended_filter_on_nonlinear_sensors_at_two_rates(tmp_path):
    """The plant's and the sensors' Jacobians here are written by hand."""
    dt, gust, blurs = 0.02, 0.5, np.array([0.02, 0.05])
    model = Model("swing", dt=dt, horizon=200, integrator="euler")
    angle, spin = model.state("angle", start=(0.2, 0.8)), model.state("spin", start=(-1, 1))
    torque = model.state("torque", start=(-0.5, 0.5))
    push = model.control("push", bounds=(-1, 1)) + model.noise("gust", gust)
    model.derivative([angle, spin, torque], [spin, torque - 9 * ca.sin(angle), 4 * (push - torque)])
    model.cost(angle**2 + spin**2 + torque**2)
    model.measure("sideways", ca.sin(angle), std=blurs[0])
    model.measure("rising", spin * ca.cos(angle), std=blurs[1])
    own = vglgen.Controller(saved(with_policy(model, lambda _, s, p: -0.3 * s[1]), tmp_path))
    sensors = [
        (lambda x: np.sin(x[:1]), lambda x: np.array([[np.cos(x[0]), 0, 0]])),
        (
            lambda x: x[1:2] * np.cos(x[0]),
            lambda x: np.array([[-x[1] * np.sin(x[0]), np.cos(x[0]), 0]]),
        ),
    ]

    def moved(x, push):
        return x + dt * np.array([x[1], x[2] - 9 * np.sin(x[0]), 4 * (push - x[2])])

    peer, rng, x = ExtendedKalmanFilter(3, 1), np.random.default_rng(0), np.array([0.7, -0.5, 0.3])
    peer.x, peer.P = np.array([0.5, 0, 0]), np.diag([0.3, 1, 0.5]) ** 2 / 3
    peer.Q = np.diag([0, 0, 4 * dt * gust]) ** 2
    for step in range(200):
        y = np.concatenate([read(x) for read, _ in sensors]) + blurs * rng.standard_normal(2)
        y[0] = np.nan if step % 5 else y[0]
        (u,) = own(y)
        for i in np.flatnonzero(np.isfinite(y)):
            peer.update(y[i : i + 1], sensors[i][1], sensors[i][0], blurs[i] ** 2)
        np.testing.assert_allclose(own.estimate(), peer.x, atol=1e-4)
        peer.F = np.eye(3) + dt * np.array([[0, 1, 0], [-9 * np.cos(peer.x[0]), 0, 1], [0, 0, -4]])
        following = moved(peer.x, u)
        peer.predict()
        peer.x, x = following, moved(x, u + gust * rng.standard_normal())


def test_a_constant_gain_is_used_where_it_is_as_good(tmp_path):
    built = vglgen.build(cart(start=0.12, horizon=300), tmp_path)
    assert "constant gain" in built.recipe
    laws = vglgen.Controller(built.file), Lqg(0.12)
    own, exact = (fly(each, 0.12, 1000, 300)[0].mean() for each in laws)
    assert own < 1.01 * exact


def test_one_wild_reading_is_passed_over_and_a_lasting_one_is_flagged(controller):
    def wild(steps):
        return fly(controller, 1.0, 16, 60, lambda step, y: y + 1e4 * (step in steps))[1]

    clean, once, lasting = wild(()), wild([30]), wild(range(30, 34))
    assert abs(once[3] - clean[3]).max() < 0.05 and not (once[4] & 4).any()
    assert (lasting[4][33] & controller.SENSOR_FAULT).all() and np.isfinite(lasting[1]).all()


def test_a_reading_too_large_to_believe_is_flagged_as_soon(controller):
    log = fly(controller, 1.0, 4, 40, lambda step, y: y + 1e25 * (step >= 30))[1]
    assert (log[4][32] & controller.SENSOR_FAULT).all() and abs(log[2] - log[3])[-1].max() < 1


def test_a_nonlinear_estimate_that_has_run_away_starts_again(tmp_path):
    model = Model("spinner", dt=0.05, horizon=40)
    angle, spin = (model.state(name, start=(-0.5, 0.5)) for name in ("angle", "spin"))
    model.derivative([angle, spin], [spin, model.control("push") - ca.sin(angle) - spin**3])
    model.cost(angle**2 + spin**2)
    model.measure("encoder", angle, std=0.01)
    controller = vglgen.Controller(saved(with_policy(model, lambda _, s, p: 0 * s[0]), tmp_path))
    for y in np.random.default_rng(0).normal(0, 1e6, (20, 16, 1)):
        assert np.isfinite(controller(y)).all()
    for _ in range(100):
        controller(np.zeros((16, 1)))
    assert abs(controller.estimate()).max() < 0.01 and not controller.flags.any()


def test_a_slow_sensor_will_do_and_a_silent_one_is_flagged(controller):
    slow = fly(controller, 1.0, 64, 200, lambda step, y: y if step % 5 == 0 else y * np.nan)[1]
    assert not (slow[4] & 5).any() and abs(slow[3][-1]).max() < 1.5
    silent = fly(controller, 1.0, 4, 100, lambda step, y: y if step < 20 else y * np.nan)[1]
    assert not (silent[4][:50] & 4).any() and (silent[4][-1] & 4).all()


def test_it_starts_from_a_first_reading_that_is_far_outside_the_starts(controller):
    controller.reset()
    controller([25.0])
    assert controller.estimate()[0] == pytest.approx(25, abs=0.1)


def test_it_starts_from_the_mean_of_starts_that_lie_on_a_circle(tmp_path):
    model = Model("ring", dt=0.1, horizon=50)
    phase = model.uncertain("phase", (-np.pi, np.pi))
    x = model.state("x", start=[ca.cos(phase), ca.sin(phase)], size=2)
    model.next(x, A @ x + B @ model.control("push"))
    model.cost(ca.sumsqr(x))
    model.measure("place", x[0], std=BLUR)
    controller = vglgen.Controller(saved(with_policy(model, lambda _, s, p: -s[1]), tmp_path))
    controller([np.nan])
    np.testing.assert_allclose(controller.estimate(), 0, atol=0.01)


def test_any_bits_give_a_finite_command_and_it_recovers(controller):
    rng = np.random.default_rng(0)
    controller.reset()
    for _ in range(300):
        bits = rng.integers(2**32, size=(64, 1), dtype=np.uint32).view(np.float32)
        with np.errstate(invalid="ignore"):
            assert np.isfinite(controller(bits)).all()
    for _ in range(300):
        controller(np.full((64, 1), 0.5))
        controller.applied([-0.25])  # which holds the plant there
    np.testing.assert_allclose(controller.estimate(), [[0.5, 0]] * 64, atol=0.05)


def test_the_packages_and_every_command_work_with_sensors(built):
    folder = built.file.parent
    run(
        "gcc",
        "-std=c99",
        *WARNINGS,
        "cart_example.c",
        "cart.c",
        "cart_selftest.c",
        "-o",
        "x",
        folder=folder,
    )
    last = run(folder / "x").splitlines()[-1].split(",")
    assert abs(float(last[1])) < 0.01 and last[-1] == "0"
    assert vglgen.verify(built.file, target="cortex-m4").footprint.most_instructions < 1500
    assert vglgen.evaluate(built.file, optimal=1).ok
    simulated = vglgen.simulate_loop(built.file, {"x": [0.5, 0]})
    assert abs(simulated.columns["x[1] estimate"] - simulated.columns["x[1]"])[20:-1].max() < 0.5
    report = vglgen.report(built.file, targets=[], optimal=1)
    assert report.ok and "Estimates against the truth" in report.html.read_text()
    env, policy = vglgen.ModelEnv(built.file), vglgen.as_policy(built.file)
    assert env.observations[0] == "place" and np.isfinite(policy(env.reset(seed=0)[0])).all()


def heater():
    model = Model("heater", dt=1.0, horizon=150)
    loss = model.uncertain("loss", (0.7, 1.3))
    goal = model.parameter("goal", (40, 70))
    core, skin = (model.state(name, start=(20, 70)) for name in ("core", "skin"))
    duty = model.control("duty", bounds=(0, 1))
    model.derivative(core, (100 * duty - loss * (core - 20)) / 60)
    model.derivative(skin, (core - skin) / 15)
    model.cost((skin - goal) ** 2 + 10 * (duty - model.previous(duty)) ** 2)
    model.measure("thermocouple", skin, std=0.05, resolution=0.1)
    return model


def test_an_unknown_loss_is_estimated_so_that_no_offset_is_left(tmp_path):
    assert "the states, loss from thermocouple" in vglgen.check(heater()).estimator
    controller = vglgen.Controller(vglgen.build(heater(), tmp_path).file)
    assert controller.parameters == ["goal"]
    loss, core, skin = np.array([0.7, 1.0, 1.3]), np.full(3, 25.0), np.full(3, 25.0)
    for _ in range(1500):
        duty = controller(skin[:, None], [60.0])[:, 0]
        for _ in range(10):
            core, skin = core + (100 * duty - loss * (core - 20)) / 600, skin + (core - skin) / 150
    np.testing.assert_allclose(skin, 60, atol=0.02)


def test_a_state_that_cannot_be_seen_is_refused_by_name():
    model = Model("blind", dt=0.1, horizon=50)
    place, speed = (model.state(name, start=(-1, 1)) for name in ("place", "speed"))
    model.derivative([place, speed], [speed, model.control("push")])
    model.cost(ca.sumsqr(ca.vertcat(place, speed)))
    model.measure("tacho", speed)
    with pytest.raises(vglgen.InputError, match="reveals 'place'.*model.measure..place"):
        vglgen.check(model)


MARATHON = """
#include <stdio.h>
#include <stdlib.h>
#include "cart.h"
static double normal(void) {
    double sum = 0;
    for (int i = 0; i < 3; i++) sum += 2.0 * rand() / RAND_MAX - 1;
    return sum;
}
int main(int argc, char **argv) {
    cart_t c;
    double place = 0.5, speed = 0, blur = atof(argv[argc - 1]), squares[2] = {0, 0};
    float y, u, x[2];
    int flags = 0;
    cart_reset(&c, NULL);
    for (long step = 0; step < 10000000; step++) {
        y = (float)(place + blur * normal());
        flags |= cart_step(&c, &y, NULL, &u);
        cart_estimate(&c, x);
        if (step >= 9000000) {
            squares[0] += (x[0] - place) * (x[0] - place) / 1e6;
            squares[1] += (x[1] - speed) * (x[1] - speed) / 1e6;
        }
        double push = u + 0.3 * normal(), next = place + 0.1 * speed + 0.005 * push;
        speed = 0.05 * place + 0.98 * speed + 0.1 * push;
        place = next;
    }
    printf("%g %g %d", squares[0], squares[1], flags);
}
"""


@pytest.mark.parametrize("blur", [BLUR, 1e-4 / 3**0.5])
def test_after_ten_million_steps_its_errors_are_still_kalman_s(tmp_path, blur):
    assert "constant" not in vglgen.build(cart(blur=blur), tmp_path).recipe
    (tmp_path / "main.c").write_text(MARATHON)
    run("gcc", "-O2", "main.c", "cart.c", "-o", "main", folder=tmp_path)
    *squares, flags = run(tmp_path / "main", str(blur), folder=tmp_path).split()
    _, covariance = next(itertools.islice(kalman(1.0, blur), 2000, None))
    np.testing.assert_allclose(np.array(squares, float), np.diag(covariance), rtol=0.05)
    assert not int(flags) & 5
