"""`--resume` and `--init` never end worse than they began."""

import shutil

import numpy as np
import pytest

import vglgen

DT, HORIZON, TARGET = 0.1, 80, 20.0


def cart(effort=0.1):
    """Its target is far outside the starts, so training has to widen its scales."""
    model = vglgen.Model("cart", dt=DT, horizon=HORIZON)
    x, v = model.state("x", start=(-0.1, 0.1)), model.state("v", start=(-0.1, 0.1))
    push = model.control("push", bounds=(-5, 5))
    model.next([x, v], following(x, v, push))
    model.cost(step_cost(x, v, push, effort))
    return model


def following(x, v, push):
    return [x + DT * v, v + DT * (push - 0.05 * v * (v**2 + 1) ** 0.5)]


def step_cost(x, v, push, effort=0.1):
    return DT * ((x - TARGET) ** 2 + v**2 + effort * push**2)


def cost_by_hand(file):
    controller, total = vglgen.Controller(file), 0
    x, v = np.random.default_rng(0).uniform(-0.1, 0.1, (2, 64))
    for _ in range(HORIZON):
        push = controller(np.c_[x, v])[:, 0]
        total += step_cost(x, v, push).mean()
        x, v = following(x, v, push)
    return total


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return vglgen.train(cart(), tmp_path_factory.mktemp("cart"), hidden=(10, 10), threads=1).file


@pytest.mark.parametrize("iterations", [1, 40])
@pytest.mark.parametrize("way", ["resume", "init"])
def test_a_few_more_updates_never_spoil_a_good_controller(good, tmp_path, way, iterations):
    file = shutil.copy(good, tmp_path)
    option = {"resume": True} if way == "resume" else {"init": file}
    again = vglgen.train(cart(), tmp_path, iterations=iterations, threads=1, **option)
    assert again.verdict.passed
    assert cost_by_hand(file) <= cost_by_hand(good) * (1 + 1e-5)


def test_weights_keep_their_meaning_in_a_model_that_has_changed_a_little(good, tmp_path):
    """Here the earlier controller cannot simply be kept, since it is for another model."""
    again = vglgen.train(cart(effort=0.1001), tmp_path, init=good, iterations=1, threads=1)
    assert cost_by_hand(again.file) == pytest.approx(cost_by_hand(good), rel=1e-3)
