"""Narrowing a trained network."""

import numpy as np
import pytest

from vglgen import Model
from vglgen.learn.auto import pruning
from vglgen.learn.auto.distilling import fitted, forward, narrowed
from vglgen.learn.auto.forms import starting_learner
from vglgen.learn.auto.tuning import TUNING
from vglgen.learn.session import Session
from vglgen.learn.settings import Settings
from vglgen.loop.system import System


def lessons(layers, rng):
    features = rng.uniform(-1, 1, (3, 500))
    targets = forward(layers, features)[1]
    return features, lambda outputs: (outputs - targets, np.tile(np.eye(2)[..., None], 500))


def test_units_that_repeat_others_go_without_a_change():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(4, 4)), rng.normal(size=(4, 9))
    wide = [np.vstack([first, -first]), np.vstack([second, second]), rng.normal(size=(2, 9))]
    narrow = narrowed(wide, *lessons(wide, rng), 4)
    assert [each.shape for each in narrow] == [(4, 4), (4, 5), (2, 5)]
    unseen = rng.uniform(-1, 1, (3, 100))
    np.testing.assert_allclose(forward(narrow, unseen)[1], forward(wide, unseen)[1], atol=1e-3)


def test_a_fit_finds_its_way_back_to_a_network_that_was_disturbed():
    rng = np.random.default_rng(0)
    true = [rng.normal(size=shape) for shape in ((4, 4), (4, 5), (2, 5))]
    disturbed = [each + 0.1 * rng.normal(size=each.shape) for each in true]
    found, unseen = fitted(disturbed, *lessons(true, rng), 30), rng.uniform(-1, 1, (3, 100))
    before, after = (
        abs(forward(k, unseen)[1] - forward(true, unseen)[1]) for k in (disturbed, found)
    )
    assert after.max() < 0.01 < 0.1 < before.max()


@pytest.fixture(scope="module")
def trained():
    model = Model("mover", dt=0.1, horizon=60)
    goal = model.parameter("goal", (-1, 1), rate=0.05, preview=2)
    place, speed = (model.state(name, start=(-2, 2)) for name in ("place", "speed"))
    push = model.control("push", bounds=(-1.5, 1.5))
    model.derivative([place, speed], [speed, push])
    model.cost((place - goal) ** 2 + 0.05 * push**2)
    session = Session(System(model.freeze()), Settings.of(threads=1))
    learner = starting_learner(session, TUNING.sizes[-1])
    learner.train("", TUNING.from_regulator)
    return session, learner.best


def test_the_widest_network_loses_half_its_weights_and_little_else(trained):
    session, wide = trained
    narrow = pruning.pruned(session, wide)
    assert len(narrow.weights) < len(wide.weights) / 2 and narrow.audit.verdict.passed
    unseen = session.system.sample(np.random.default_rng(1), 4096)
    before, after = (each.scorer.deployed(unseen, each.weights).cost for each in (wide, narrow))
    assert after < 1.002 * before


def test_it_stays_as_it_is_if_pruning_costs_too_much(trained, monkeypatch):
    session, wide = trained
    monkeypatch.setattr(pruning, "_width", lambda *_: 1)
    assert pruning.pruned(session, wide) is wide


def test_nothing_is_tried_where_no_width_would_halve_the_step(trained, monkeypatch):
    session, wide = trained
    monkeypatch.setattr(pruning, "_PER_OPERATION", 1000)
    monkeypatch.setattr(pruning, "_Teacher", lambda *_: pytest.fail("it tried"))
    assert pruning.pruned(session, wide) is wide
