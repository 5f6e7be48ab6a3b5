"""What the deep RL methods make of an episode: advantages, targets, stops and time-outs."""

import numpy as np
import pytest
from test_deep_losses import value

from vglgen import Model
from vglgen.learn.deep.off_policy import OffPolicy, Replay
from vglgen.learn.deep.on_policy import OnPolicy, adapted
from vglgen.learn.deep.options import resolved
from vglgen.learn.session import Session
from vglgen.learn.settings import Settings
from vglgen.loop.system import System

HORIZON, EPISODES, DISCOUNT = 6, 40, 0.9


def learner(kind, method, timed=False, **options):
    """A cart that drifts right at 1 m per step, and stops at 6 m if it gets there."""
    model = Model("drift", dt=1.0, horizon=HORIZON, discount=DISCOUNT)
    x, u = model.state("x", start=(-4, 4)), model.control("u", bounds=(-1, 1))
    model.next(x, x + 1)
    model.cost(1 + u**2 + (0.1 * model.clock() if timed else 0))
    model.stop_when(x >= 6, cost=5)
    settings = Settings.of(method=method, hidden=(4,), discount=DISCOUNT, threads=1, **options)
    session = Session(System(model.freeze()), settings)
    made = kind(session, resolved(settings, session.system))
    made.weights[:] = np.random.default_rng(0).normal(0, 0.3, len(made.weights))
    return made


def recording(seen):
    seen.scan.record("charged", seen.cost * seen.unit)
    seen.scan.result("last", seen.last_features)
    return seen.collector()


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("lambda_", [0.0, 0.6, 1.0])
def test_advantages_run_from_the_td_error_to_the_return_less_the_value(lambda_, timed):
    made = learner(OnPolicy, "ppo", timed, lambda_=lambda_)
    seen, w = made.maths.experience(made.session), made.weights
    deviation = np.random.default_rng(1).normal(size=(HORIZON, 1, EPISODES))
    out = recording(seen)(EPISODES, w, deviation=deviation, log_std=0.0)
    lengths = out["steps"][0].astype(int)
    assert lengths.min() < HORIZON - 1
    timed_out = []
    for i, length in enumerate(lengths):
        sample, costs = out["sample"][:length, :, i].T, out["charged"][:length, 0, i]
        decay = DISCOUNT ** np.arange(length)
        assert decay @ costs == pytest.approx(out["cost"][0, i], rel=1e-4)
        timed_out.append(costs[-1] < 3)
        # Only a time-out that the controller cannot see coming is bootstrapped.
        last = value(made.maths.critic, w, out["last"][:, [i]]) * (timed_out[-1] and not timed)
        values, costs = np.r_[value(made.maths.critic, w, sample[2:-2]), last], costs / seen.unit
        errors = costs + DISCOUNT * values[1:] - values[:-1]
        if lambda_ == 0:
            expected = errors
        elif lambda_ == 1:
            tail = np.r_[costs, last]
            returns = [tail[t:] @ DISCOUNT ** np.arange(length + 1 - t) for t in range(length)]
            expected = returns - values[:-1]
        else:
            weights = (DISCOUNT * lambda_) ** np.arange(length)
            expected = [errors[t:] @ weights[: length - t] for t in range(length)]
        np.testing.assert_allclose(sample[0], expected, atol=1e-4, rtol=1e-4)
        np.testing.assert_allclose(sample[1], expected + values[:-1], atol=1e-4, rtol=1e-4)
    assert 5 < sum(timed_out) < EPISODES - 5


@pytest.mark.parametrize("lookahead", [1, 3])
def test_a_replay_sample_bootstraps_at_a_time_out_and_not_at_a_stop(lookahead):
    made = learner(OffPolicy, "td3", lookahead=lookahead)
    seen, draws = made.experience(), np.random.default_rng(1).normal(size=(HORIZON, 1, EPISODES))
    out = recording(seen)(EPISODES, made.weights, first_draw=0.0, draw=draws, memory=0.0, size=0.3)
    for i, length in enumerate(out["steps"][0].astype(int)):
        features, _, cost, onward, following = out["sample"][:length, :, i].T
        costs, features = out["charged"][:length, 0, i], np.r_[features, out["last"][:, i]]
        for t in range(length):
            span = min(lookahead, length - t)
            expected = costs[t : t + span] @ DISCOUNT ** np.arange(span)
            assert cost[t] * seen.unit == pytest.approx(expected, rel=1e-4)
            if t + span == length and costs[-1] > 3:
                assert onward[t] == 0
            else:
                assert onward[t] == pytest.approx(DISCOUNT**span)
                assert following[t] == pytest.approx(features[t + span])


def test_the_replay_keeps_the_latest_samples():
    replay = Replay(5, 2)
    for first in (0, 3, 6):
        replay.add(np.arange(first, first + 3)[:, None])
    assert len(replay) == 5 and sorted(replay.table[:, 0]) == [4, 5, 6, 7, 8]


def test_the_kl_penalty_follows_the_divergence():
    assert [adapted(1.0, excess) for excess in (0.5, 1.0, 2.0)] == [0.5, 1.0, 2.0]
