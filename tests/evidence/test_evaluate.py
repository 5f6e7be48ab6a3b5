"""`vglgen evaluate`, and the IPOPT baseline under it."""

from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from evidence_support import GAIN, HORIZON, PLANT, Q, R, stick_controller
from running import as_json, invoke

import vglgen
from vglgen.analysis.prior import find_prior
from vglgen.analysis.scales import survey
from vglgen.evidence.bench import Bench
from vglgen.evidence.outcomes import SuccessRule, lower_bound
from vglgen.loop.drives import law_drive
from vglgen.loop.law import ControlLaw
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import LOOKS, System
from vglgen.model.loading import load_problem
from vglgen.optimum.guesses import guesses
from vglgen.optimum.shooting import OptimalControl
from vglgen.saved.file import load, serialised

RNG = np.random.default_rng(0)


def optimum(problem, start, drive=None, rough=False):
    """With no trained controller to offer a guess."""
    system = System(problem)
    scales, episodes = survey(system), system.sample(RNG, 1, np.array([start], float).T)
    prior = find_prior(system, scales)
    drive = drive or law_drive(ControlLaw(system, prior.clipped_lqr))
    (plans,) = guesses(ReferencePlant(system), scales, prior, episodes, lambda count: drive)
    return OptimalControl(system, scales, rough=rough).best(episodes.context[:, 0], plans).cost


def test_ipopt_reproduces_acados(models):
    text = (models / "cartpole_swingup.py").read_text()
    scope = {}
    exec(text.replace("dt=0.02, horizon=100", "dt=0.05, horizon=20, substeps=20"), scope)
    problem = load_problem(scope["model"])
    assert optimum(problem, [0, np.pi, 0, 0]) == pytest.approx(2242.16637, abs=1e-3)
    assert 2242 < optimum(problem, [0, np.pi, 0, 0], rough=True) < 2242.17 * 1.005


def test_ipopt_finds_the_landers_best_final_time(models):
    cost = optimum(load_problem(models / "lander.py"), [100, -2, 50], lambda s, p: 0 * s[:1] + 0.1)
    assert cost == pytest.approx(23.932, abs=1e-3)


def test_ipopt_reproduces_the_linear_crazyflie(models):
    start = [0, 1, -2, 0.2, 0, 0, 0.1, 0, 0, 0, 0, 0]
    assert optimum(load_problem(models / "crazyflie_linear.py"), start) == pytest.approx(
        4687.0, abs=0.1
    )


def test_a_linear_plant_has_the_costs_and_poles_of_riccati(tmp_path):
    a, b = np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]])
    model = vglgen.Model("mass", dt=0.1, horizon=120)
    x, u = model.state("x", start=(-1, 1), size=2), model.control("u")
    model.next(x, a @ x + b @ u)
    model.cost(ca.sumsqr(x) + u**2)
    file = vglgen.train(model, tmp_path).file
    (starts := tmp_path / "starts.csv").write_text("x[1],x[0]\n0.5,1\n-1,0\n")
    found = as_json("evaluate", file, "--starts", starts)

    p = scipy.linalg.solve_discrete_are(a, b, np.eye(2), np.eye(1))
    expected = np.mean([x @ p @ x for x in np.array([[1, 0.5], [0, -1]])])
    poles = np.linalg.eigvals(a - b @ np.linalg.solve(1 + b.T @ p @ b, b.T @ p @ a))
    costs = [found["cost"], found["lqr_cost"], found["gap"]["optimum"]]
    assert costs == pytest.approx([expected] * 3, rel=1e-5)
    reported = [complex(*pole) for pole in found["resting"]["poles"]]
    assert np.sort_complex(reported) == pytest.approx(np.sort_complex(poles), abs=1e-6)
    assert found["episodes"] == 2 and found["success"]["rate"] == 1


def test_a_worse_controller_has_a_larger_gap(lander_file, tmp_path):
    good = load(lander_file)
    (poor := tmp_path / "poor.vgl").write_bytes(
        serialised(replace(good, weights=0.8 * good.weights))
    )
    near, far = (vglgen.evaluate(file, optimal=4).gap for file in (lander_file, poor))
    assert near.mean < 2e-3 and 0.02 < far.mean <= far.worst
    assert far.optimum == pytest.approx(near.optimum, rel=1e-4)


def test_the_summary_and_bad_options(lander_file):
    assert "against IPOPT's" in invoke("evaluate", lander_file, "--optimal", 1).stdout
    assert "--optimal" in as_json("evaluate", lander_file, "--optimal", -1, status=2)["error"]
    assert Bench(load(lander_file)).equilibria == []


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (37, 50), (1024, 1024)])
def test_the_bound_is_clopper_and_pearsons(successes, trials):
    interval = scipy.stats.binomtest(successes, trials, alternative="greater").proportion_ci(0.95)
    assert lower_bound(successes, trials) == pytest.approx(interval.low, abs=1e-9)


def test_a_violation_between_samples_is_seen():
    """A ball thrown up at 1 m/s against 2 m/s² is back at 0 after the 1 s step, via 0.25 m."""
    model = vglgen.Model("ball", dt=1, horizon=1)
    height, speed = model.state("height", start=0), model.state("speed", start=1)
    pull = model.control("pull", bounds=(0, 3))
    model.derivative([height, speed], [speed, -pull])
    model.cost(pull**2)
    model.constrain(height <= 0.1)
    system = System(load_problem(model))
    episodes = system.sample(RNG, 1)
    run = ReferencePlant(system, LOOKS).run(episodes, lambda seen, p: np.full((1, 1), 2.0))
    outcomes = SuccessRule(system, survey(system), None)(episodes, run)
    assert run.states[-1, 0, 0] == pytest.approx(0)
    assert outcomes.violations[0, 0] == pytest.approx(0.15)
    assert not outcomes.succeeded[0]


def test_it_runs_the_precision_of_the_c_on_disk(tmp_path):
    # Off the optimum, where the cost is not flat, rounding shows in it.
    file, starts = stick_controller(tmp_path, gain=0.8 * GAIN), tmp_path / "starts.csv"
    starts.write_text("angle,spin,goal\n0.3,-0.7,0\n")
    x, expected = np.array([0.3, -0.7]), 0.0
    for _ in range(HORIZON):
        u = -0.8 * GAIN @ x
        x, expected = PLANT.A @ x + PLANT.B @ u, expected + x @ Q @ x + R * u @ u

    def error(precision):
        vglgen.emit_c(file, precision)
        return abs(vglgen.evaluate(file, starts, optimal=0).cost / expected - 1)

    assert error("double") < 1e-13 and 1e-11 < error("float") < 1e-5
