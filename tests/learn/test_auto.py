"""The default method against Riccati, IPOPT, Gymnasium and published optima."""

import casadi as ca
import numpy as np
import pytest
import scipy.linalg

import vglgen
from benchmarks.deep.tasks import score
from benchmarks.quality import claims
from vglgen import Model
from vglgen.analysis.resting import RestFinder
from vglgen.compiler.kernel import Kernel
from vglgen.evidence.bench import Bench
from vglgen.learn.auto.gradient import value_gradient
from vglgen.learn.auto.learner import Learner
from vglgen.learn.session import Scorer, Session
from vglgen.learn.settings import Settings
from vglgen.loop.rollout import run
from vglgen.loop.system import Episodes, System
from vglgen.model.loading import load_problem
from vglgen.policy.curved import CurvedPolicy
from vglgen.saved.file import load


def session_of(model):
    return Session(System(load_problem(model)), Settings(threads=1))


def scalar(pole, drive=1.0, discount=1.0, effort=1.0, bounds=None):
    model = Model("scalar", dt=1, horizon=40, discount=discount)
    x, u = model.state("x", start=(-1, 1)), model.control("u", bounds=bounds)
    model.next(x, pole * x + drive * u)
    model.cost(x**2 + effort * u**2)
    return model


def crane(length=1.0, price=1.0):
    """With positions in units of 1/`length` metres, and the cost multiplied by `price`."""
    model = Model("crane", dt=0.1, horizon=50)
    place = model.state("place", start=(-2 * length, 2 * length))
    speed = model.state("speed", start=(-length, length))
    sway, spin = model.state("sway", start=(-0.6, 0.6)), model.state("spin", start=(-1, 1))
    push = model.control("push", bounds=(-2 * length, 2 * length))
    model.derivative([place, speed, sway], [speed, push, spin])
    model.derivative(spin, -(9.81 * ca.sin(sway) + push / length * ca.cos(sway)) / 2)
    model.cost(price * ((place / length) ** 2 + 5 * sway**2 + 0.05 * (push / length) ** 2))
    return model


@pytest.mark.parametrize("seed", range(5))
def test_a_linear_quadratic_problem_gets_the_gain_of_lqr(seed, tmp_path):
    a = np.array([[1.02, 0.1, 0], [0, 0.97, 0.2], [0.1, 0, 0.9]])
    b, q, r = np.array([[0, 0.05], [0.1, 0], [0.02, 0.2]]), np.diag([3, 1, 0.5]), np.diag([0.2, 1])
    model = Model("linear", dt=0.1, horizon=80)
    x, u = model.state("x", start=(-1, 1), size=3), model.control("u", size=2)
    model.next(x, a @ x + b @ u)
    model.cost(x.T @ q @ x + u.T @ r @ u)
    controller = vglgen.Controller(vglgen.train(model, tmp_path, seed=seed).file)
    p = scipy.linalg.solve_discrete_are(a, b, q, r)
    gain = np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)
    assert pytest.approx(gain, abs=1e-4) == -controller(np.eye(3)).T


def test_the_lander_is_optimal_and_small(lander_file):
    controller = load(lander_file)
    (cost,) = claims.lander(Bench(controller), lander_file).values()
    assert cost == pytest.approx(27.391, rel=2e-3)
    assert len(controller.weights) < 200


def test_the_linear_crazyflie_beats_tinympc(models, tmp_path):
    file = vglgen.train(models / "crazyflie_linear.py", tmp_path).file
    (cost,) = claims.crazyflie_linear(Bench(load(file)), file).values()
    assert 4686.9 < cost < 4687.0 * 1.002 < 4740.4


def test_the_pendulum_swings_up_in_gymnasium(models, tmp_path):
    trained = vglgen.train(models / "pendulum.py", tmp_path)
    assert "global stage" in trained.recipe
    assert 139 < score("pendulum", trained.file) <= 143.5


def test_the_motor_delivers_its_torque_inside_the_disc(models, tmp_path):
    file = vglgen.train(models / "pmsm.py", tmp_path).file
    torque, voltage = claims.pmsm(Bench(load(file)), file).values()
    assert torque == pytest.approx(10, rel=0.01)
    assert voltage <= 27.713
    found = vglgen.evaluate(file, optimal=16)
    assert found.gap.mean < 0.02
    assert found.success.rate > 0.99


def test_the_reactor_keeps_its_limit_wherever_ipopt_can(models, tmp_path):
    file = vglgen.train(models / "cstr.py", tmp_path).file
    (hottest,) = claims.cstr(Bench(load(file)), file).values()
    assert hottest < 140.5


def test_units_do_not_move_the_gap(tmp_path):
    files = [
        vglgen.train(m, tmp_path / k).file for k, m in {"m": crane(), "mm": crane(1e3, 1e6)}.items()
    ]
    metres, millimetres = (vglgen.evaluate(file, optimal=16).gap.mean for file in files)
    assert 0 < metres < 0.01
    assert abs(metres - millimetres) < 0.002


def test_a_goal_far_from_the_starts_is_reached(tmp_path):
    model = Model("far", dt=0.5, horizon=60)
    x, v = model.state("x", start=(-1e-3, 1e-3)), model.state("v", start=(-1e-3, 1e-3))
    model.derivative([x, v], [v, model.control("u", bounds=(-2, 2))])
    model.cost((x - 100) ** 2 + v**2)
    assert vglgen.evaluate(vglgen.train(model, tmp_path).file, optimal=4).gap.mean < 0.01


@pytest.mark.parametrize(
    ("name", "local"), [("two_link_arm", False), ("pmsm", False), ("pendulum", True)]
)
def test_the_gradient_matches_finite_differences(name, local, models):
    session = session_of(models / f"{name}.py")
    policy = CurvedPolicy(session.system, session.scales, session.prior, (5,), local)
    kernel, episodes = Kernel(value_gradient(policy), "double"), session.sample(8)
    episodes = Episodes(episodes.start, episodes.context, episodes.noise[:15])
    exact = {"softness": 0, "damping": 1, "limit": np.inf, "slack": np.inf}
    weights = policy.network.initial_weights(session.rng, last_gain=0.1)
    way = session.rng.standard_normal(len(weights))
    up, down = (
        run(kernel, episodes, weights + h * way, **exact)["cost"].sum() for h in (1e-7, -1e-7)
    )
    gradient = run(kernel, episodes, weights, **exact)["gradients"].sum(axis=0)
    assert gradient @ way == pytest.approx((up - down) / 2e-7, rel=1e-5)


def test_the_motor_rests_where_acados_does(models):
    session = session_of(models / "pmsm.py")
    rest = RestFinder(session.system, session.scales).search(np.array([2000.0, 10.0]))
    assert rest.state[:2] == pytest.approx([-77.397, 77.849], abs=0.02)
    assert np.linalg.norm(rest.command) == pytest.approx(27.713, abs=1e-3)


def test_the_motor_rests_at_its_torque_across_the_parameters(models):
    prior = session_of(models / "pmsm.py").prior
    i_d, i_q = np.transpose([rest.state[:2] for rest in prior.rests])
    assert 7.5 * (0.0138 - 43e-6 * i_d) * i_q == pytest.approx(prior.points[:, 1], abs=0.02)
    assert np.hypot(i_d, i_q).max() < 110


def test_widening_keeps_the_controller():
    session = session_of(crane())
    policy = CurvedPolicy(session.system, session.scales, session.prior, (3, 3))
    narrow = Learner(session, policy, policy.network.initial_weights(session.rng, last_gain=0.2))
    costs = narrow.widened((5, 5)).best.outcome.costs
    assert costs == pytest.approx(narrow.best.outcome.costs, rel=1e-4)


def test_iterations_and_batch_are_exact_and_init_goes_on(tmp_path):
    first = vglgen.train(crane(), tmp_path / "a", iterations=60, batch=48, hidden=(10, 10))
    assert first.steps == 60 * 48 * 50
    again = vglgen.train(crane(), tmp_path / "b", iterations=1, init=first.file)
    afresh = vglgen.train(crane(), tmp_path / "c", iterations=1, hidden=(10, 10))
    assert again.cost == pytest.approx(first.cost, rel=1e-4)
    assert afresh.cost > 1.001 * first.cost


def test_an_unstable_controller_fails_and_spares_the_good_file(tmp_path):
    good = vglgen.train(scalar(1.02), tmp_path).file
    before = good.read_bytes()
    with pytest.raises(vglgen.CheckFailed, match="unstable at its resting point.*discount=0.5"):
        vglgen.train(scalar(1.02, discount=0.5, effort=1e3), tmp_path)
    assert good.read_bytes() == before


def test_a_plant_that_cannot_be_held_fails(tmp_path):
    with pytest.raises(vglgen.CheckFailed, match="diverged.*narrow the start ranges"):
        vglgen.train(scalar(1.6, bounds=(-0.3, 0.3)), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_plant_that_turns_stiff_is_told_its_substeps(tmp_path):
    model = Model("igniting", dt=0.1, horizon=36)
    heat, u = model.state("heat", start=(0, 0.5)), model.control("u", bounds=(-0.1, 0.1))
    model.derivative(heat, 1 + u)
    model.cost(heat**2 + u**2)
    fuel = model.state("fuel", start=(0.5, 1))
    model.derivative(fuel, -(heat**5) * fuel)
    with pytest.raises(vglgen.CheckFailed, match=r"substeps=\d+"):
        vglgen.train(model, tmp_path, iterations=2)


def test_worse_than_lqr_fails():
    session = session_of(scalar(1.0))
    verdict.check_beats_lqr(session, Scorer(session, session.prior.clipped_lqr)(np.zeros(0)))
    timid = Scorer(session, lambda trace, seen, p: -0.4 * seen)(np.zeros(0))
    with pytest.raises(vglgen.CheckFailed, match="worse than clipped LQR"):
        verdict.check_beats_lqr(session, timid)


@pytest.mark.parametrize("noisy", [False, True])
def test_a_controller_that_plans_beat_and_that_never_settles_fails(noisy):
    model = scalar(1.0, drive=0.1, bounds=(-1, 1))
    if noisy:
        model.cost(0.001 * model.noise("hiss", std=1))
    session = session_of(model)
    idle = CurvedPolicy(session.system, session.scales, None, (4, 4))
    with pytest.raises(vglgen.CheckFailed, match="misses its resting point"):
        verdict.check_basins(session, idle, Learner(session, idle).best)
    regulator = CurvedPolicy(session.system, session.scales, session.prior, (4, 4))
    verdict.check_basins(session, regulator, Learner(session, regulator).best)
    assert not session.recipe


def test_a_cost_without_a_gradient_names_another_method(tmp_path):
    model = Model("needle", dt=1, horizon=20)
    x, u = model.state("x", start=(-0.1, 0.1)), model.control("u", bounds=(-1, 1))
    model.next(x, x + u)
    model.terminal_cost(ca.if_else(x > 15, 0, 1))
    with pytest.raises(vglgen.CheckFailed, match="--method sac"):
        vglgen.train(model, tmp_path)
