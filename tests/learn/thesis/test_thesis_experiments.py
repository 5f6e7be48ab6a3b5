"""The thesis's results, in short runs of the benchmark's experiments."""

import numpy as np
import pytest

from benchmarks.thesis import (
    clipping,
    divergence,
    exploration,
    pontryagin,
    second_order,
    steadiness,
)
from benchmarks.thesis.common import log_marks, settled
from vglgen.policy.network import Network


@pytest.mark.parametrize(
    ("name", "plain", "mixed"),
    [
        ("DHP", [[-0.75, 0.5], [-24.75, -50.5]], [[117, -38.25], [189, -27]]),
        ("VGL(1)", [[-0.2625, -24.75], [-0.495, -50.5]], [[2.7665, 0.1295], [4.4954, 0.2222]]),
    ],
)
def test_the_matrices_are_those_printed_in_9_2_1(name, plain, mixed):
    unmixed = divergence.CASES[name][0]._replace(mixing=np.eye(2))
    assert divergence.matrix(divergence.mean_update(name, unmixed)) == pytest.approx(
        np.array(plain)
    )
    assert divergence.matrix(divergence.mean_update(name)) == pytest.approx(np.array(mixed))


def test_the_eigenvalues_of_dhp():
    roots = np.sort(np.linalg.eigvals(divergence.matrix(divergence.mean_update("DHP"))))
    assert roots == pytest.approx([45 - 45.22j, 45 + 45.22j], abs=0.005)


@pytest.mark.parametrize("name", ["DHP", "VGL(1)", "VGLΩ(0)", "TD(0)", "TD(1)"])
def test_the_other_rules_diverge(name):
    assert divergence.distances(divergence.mean_update(name))[-1] > 100


def test_vgl_omega_1_converges_where_vgl_1_diverges():
    path = divergence.distances(divergence.mean_update("VGLΩ(1)"))
    assert path[-1] < 1e-4 and (np.diff(path) < 0).all()


def test_without_exploration_td_stalls_and_vgl_reaches_the_optimum():
    assert (exploration.quadratic_gaps("td", 0, 0, 3, [3000]) > 0.1).all()
    assert (abs(exploration.quadratic_gaps("vgl", 0, 0, 3, [200])) < 1e-5).all()
    assert (exploration.lander_gaps("td", 0.9, 0, 2, [10_000]) > 15).all()
    assert (abs(exploration.lander_gaps("vgl", 1, 0, 2, [10_000])) < 0.2).all()


def test_with_exploration_td_learns_but_takes_far_longer():
    slow, fast = (
        np.median(settled(exploration.quadratic_gaps(method, 1, 0.01, 3, marks), marks, 0.1))
        for method, marks in (("td", log_marks(20_000)), ("vgl", log_marks(200)))
    )
    assert 300 < slow / fast < np.inf


def test_under_rprop_only_vgl_omega_1_is_steady():
    relapses = {
        case: steadiness.relapse(
            steadiness.learner("cartpole", case).curves(21, range(500), "rprop")
        )
        for case in ("VGL(0)", "VGL(1)", "VGLΩ(1)")
    }
    assert relapses.pop("VGLΩ(1)").max() < 0.03
    assert all(np.quantile(each, 0.75) > 0.06 for each in relapses.values())


@pytest.mark.parametrize("lambda_", [0, 1])
def test_a_critic_that_meets_its_targets_meets_pontryagins_conditions(lambda_):
    early, late = pontryagin.history(lambda_, 0, [0, 30_000])
    assert (early[:3] > 1).all() and (late[:3] < 0.05).all()
    assert late[3] == pytest.approx(pontryagin.optimum(), abs=1e-4)


@pytest.mark.parametrize("name", ["BPTT", "VGL(1)"])
def test_the_pole_is_balanced_with_clipping_and_not_without(name):
    def steps(clipped):
        runs = clipping.outcomes(clipping.pole_setup(), name, clipping.POLE, clipped, 2, [10_000])
        return np.array([outcome.steps for (outcome,) in runs])

    assert steps(True).min() == 300 and steps(False).max() < 50


def test_the_lander_does_better_with_clipping():
    def costs(clipped):
        runs = clipping.outcomes(
            clipping.lander_setup(1), "BPTT", clipping.LANDER, clipped, 3, [5000]
        )
        return [outcome.cost for (outcome,) in runs]

    assert max(costs(True)) + 0.5 < min(costs(False))


@pytest.mark.parametrize(
    "network", [Network(4, (4, 4, 4), 1), Network(4, (5, 3), 1, "logistic", shortcuts=True)]
)
def test_hessian_vector_products_match_finite_differences(network):
    assert second_order.product_errors(network, 100).max() < 1e-8


def test_the_wave_is_learned():
    wave, x = second_order.Wave(), second_order.WAVE["x"]
    for seed in range(3):
        weights, _ = wave.fit(seed)
        behind, here, ahead = (
            wave.kernel(5, 1, weights, x=x + h, slope=0)["y"][0] for h in (-1e-6, 0, 1e-6)
        )
        assert here == pytest.approx(0, abs=0.005)
        assert (ahead - behind) / 2e-6 == pytest.approx([20, -20, 20, -20, 20], abs=0.005)


@pytest.mark.parametrize("critic", ["vector", "scalar"])
def test_both_kinds_of_critic_solve_the_one_step_problem(critic):
    assert second_order.one_step_curves(critic, 10, [100]).max() < 1e-3
