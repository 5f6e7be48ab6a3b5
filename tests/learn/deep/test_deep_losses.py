"""The deep RL losses, written again in NumPy and differentiated by finite differences."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import norm

from vglgen import Model
from vglgen.analysis.scales import survey
from vglgen.compiler.kernel import Kernel
from vglgen.learn.deep.minibatch import LANES, Descent, minibatches
from vglgen.learn.deep.networks import Actor
from vglgen.learn.deep.options import resolved
from vglgen.learn.deep.policy_gradient import PolicyGradient
from vglgen.learn.deep.q_learning import QLearning
from vglgen.learn.deep.trust_region import TrustRegion
from vglgen.learn.settings import Settings
from vglgen.loop.system import System

SAMPLES, FEATURES, CONTROLS, FLOOR = 64, 3, 2, 0.3


@cache
def actor():
    model = Model("three", dt=0.1, horizon=10)
    x = model.state("x", start=(-1, 1), size=FEATURES)
    u = model.control("u", bounds=(-1, 1), size=CONTROLS)
    model.next(x, x + 0.1 * u[[0, 1, 0]])
    model.cost(x.T @ x)
    system = System(model.freeze())
    return Actor(system, survey(system), (5, 4))


def learner(kind, method, **options):
    settings = Settings.of(method=method, hidden=(5, 4), critic_hidden=6, **options)
    maths, rng = kind(actor(), resolved(settings, actor().system)), np.random.default_rng(0)
    return maths, rng.normal(0, 0.6, len(maths.initial_weights(rng))), rng


def affine(layer, w, x):
    matrix = w[layer.offset : layer.bias_offset].reshape(layer.outputs, layer.inputs)
    return matrix @ x + w[layer.bias_offset : layer.end, None]


def hidden(network, w, x):
    for layer in network.layers[:-1]:
        x = affine(layer, w, x)
        x = np.tanh(x) if network.activation == "tanh" else np.maximum(x, 0)
    return x


def output(network, w, x):
    return affine(network.layers[-1], w, hidden(network, w, x))


def value(critic, w, *inputs):
    (v,) = output(critic.network, w, np.vstack(inputs))
    return v * (1 + abs(v))


def huber(values, first_values, targets):
    error = abs(values - targets) / np.sqrt(1 + 4 * abs(first_values))
    return np.where(error < 1, error**2 / 2, error - 0.5).sum()


def kernel_gradient(scan, w, sample, **shared):
    """Two steps of an odd number of rows, so that both loops and the ragged block are used."""
    stream = sample.reshape(len(sample), 2, -1).swapaxes(0, 1)[..., :-1]
    found = Kernel(scan, "double", 1)(stream.shape[2], 2, w, sample=stream, **shared)["gradients"]
    return np.pad(found.sum(axis=0), (0, len(w) - found.shape[1]))


def assert_gradient(scan, loss, w, part, sample, **shared):
    used = np.delete(sample, [SAMPLES // 2 - 1, SAMPLES - 1], axis=1)
    expected = np.zeros(len(w))
    for i in range(part.start, part.stop):
        step = 1e-6 * (np.arange(len(w)) == i)
        expected[i] = (loss(w + step, used) - loss(w - step, used)) / 2e-6
    assert np.linalg.norm(expected) > 0.1
    found = kernel_gradient(scan, w, sample, **shared)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


class OnPolicy:
    """Samples that the weights `old` took."""

    def __init__(self, method, **options):
        self.maths, self.old, rng = learner(PolicyGradient, method, **options)
        self.sample = rng.normal(size=(2 + FEATURES + 2 * CONTROLS, SAMPLES))
        self.sample[5:7], std = self.gaussian(self.old, self.sample)
        self.shared = {"floor": FLOOR, "log_std": np.log(std[:, 0]), "penalty": 0.7}
        self.moved = self.old + rng.normal(0, 0.1, len(self.old))

    def gaussian(self, w, sample):
        learned = w[self.maths.spread.offset : self.maths.spread.end, None]
        return output(actor().network, w, sample[2:5]), FLOOR + np.exp(learned)

    def ratio(self, w, sample):
        old, new = self.gaussian(self.old, sample), self.gaussian(w, sample)
        raw = old[0] + old[1] * sample[7:]
        return (norm.pdf(raw, *new) / norm.pdf(raw, *old)).prod(axis=0)

    def divergence(self, w, sample):
        (m0, s0), (m1, s1) = self.gaussian(self.old, sample), self.gaussian(w, sample)
        return (np.log(s1 / s0) + (s0**2 + (m0 - m1) ** 2) / (2 * s1**2) - 0.5).sum(axis=0)


@pytest.mark.parametrize("form", ["plain", "clipped", "penalised"])
def test_the_surrogate_gradient(form):
    options = {"kl_penalty": True} if form == "penalised" else {}
    case = OnPolicy("a2c" if form == "plain" else "ppo", **options)

    def loss(w, sample):
        ratio, advantage = case.ratio(w, sample), sample[0]
        if form == "clipped":
            assert 0.1 < np.mean(abs(ratio - 1) > 0.2) < 0.9
            return np.maximum(ratio * advantage, np.clip(ratio, 0.8, 1.2) * advantage).sum()
        return (ratio * advantage + (form == "penalised") * 0.7 * case.divergence(w, sample)).sum()

    scan, part = case.maths.policy_loss(), case.maths.policy_part
    assert_gradient(scan, loss, case.moved, part, case.sample, **case.shared)


def test_the_state_critics_gradient():
    case = OnPolicy("ppo")
    maths, case.sample[1] = case.maths, 4 * case.sample[1]

    def loss(w, sample):
        now, first = (value(maths.critic, weights, sample[2:5]) for weights in (w, case.old))
        return huber(now, first, sample[1])

    assert_gradient(maths.critic_loss(), loss, case.old, maths.critic_part, case.sample)


def test_the_fisher_product_is_the_divergences_curvature():
    case = OnPolicy("trpo")
    size = case.maths.policy_part.stop
    a, b = np.random.default_rng(1).normal(size=(2, size))
    weights = np.r_[case.old[:size], a]
    found = kernel_gradient(case.maths.fisher_product(), weights, case.sample, **case.shared)
    used, h = np.delete(case.sample, [SAMPLES // 2 - 1, SAMPLES - 1], axis=1), 1e-4
    corners = [
        i * j * case.divergence(case.old[:size] + h * (i * a + j * b), used).sum()
        for i in (1, -1)
        for j in (1, -1)
    ]
    assert found[:size] @ b == pytest.approx(sum(corners) / (4 * h * h), rel=1e-4)


@pytest.mark.parametrize("bound", [1e-3, 0.01, 0.3, 3.0])
def test_trpos_steps_improve_within_the_kl_bound(bound):
    case, rng = OnPolicy("trpo", kl_target=bound), np.random.default_rng(2)
    region, divergences = TrustRegion(case.maths), []
    for _ in range(8):
        case.sample[0] = rng.normal(size=SAMPLES)
        (stream,) = minibatches(case.sample.T.astype(np.float32), np.arange(SAMPLES), SAMPLES)
        w = case.old.astype(np.float32)
        region.step(w, stream, **case.shared)
        divergences.append(case.divergence(w, case.sample).mean())
        assert (case.ratio(w, case.sample) * case.sample[0]).mean() < case.sample[0].mean()
    assert 0.2 * bound < max(divergences) <= bound * (1 + 1e-3)


def squashed(maths, w, features, deviation):
    """SAC's action, and its log density less the number of controls."""
    raw = affine(maths.spread, w, hidden(actor().network, w, features))
    mean, std = output(actor().network, w, features), np.exp(-2 + 3 * np.tanh(raw))
    drawn = mean + std * deviation
    log_density = (norm.logpdf(drawn, mean, std) + 2 * np.log(np.cosh(drawn))).sum(axis=0)
    return np.tanh(drawn), log_density - CONTROLS


def off_policy(method):
    maths, first, rng = learner(QLearning, method)
    return maths, first, rng.normal(size=(2 * (FEATURES + CONTROLS + 1), SAMPLES))


@pytest.mark.parametrize("method", ["sac", "td3", "ddpg"])
def test_the_action_critics_gradient(method):
    maths, first, sample = off_policy(method)
    trailing = np.split(first, 2)[1]
    assert len(maths.critics) == (1 if method == "ddpg" else 2)

    def loss(w, sample):
        given, cost, onward, features, noise = np.split(sample, [5, 6, 7, 10])
        action, entropy_cost = np.tanh(output(actor().network, trailing, features)), 0
        if method == "td3":
            action = np.clip(action + np.clip(0.2 * noise, -0.5, 0.5), -1, 1)
        if method == "sac":
            action, surprise = squashed(maths, first, features, noise)
            entropy_cost = np.exp(first[maths.temperature.offset]) * surprise
        ahead = np.max([value(c, trailing, features, action) for c in maths.critics], axis=0)
        target = cost[0] + onward[0] * (ahead + entropy_cost)
        return sum(huber(value(c, w, given), value(c, first, given), target) for c in maths.critics)

    assert_gradient(maths.critic_loss(), loss, first, maths.critic_part, sample)


@pytest.mark.parametrize("method", ["sac", "td3"])
def test_the_actors_and_the_temperatures_gradient(method):
    maths, first, sample = off_policy(method)
    first[actor().network.end - 1] = 2.5  # so that some means are saturated

    def terms(w, sample):
        if method == "sac":
            action, surprise = squashed(maths, w, sample[:3], sample[10:])
            return np.max([value(c, w, sample[:3], action) for c in maths.critics], 0), surprise
        mean = output(actor().network, w, sample[:3])
        saturation = 1e-3 * (np.maximum(abs(mean) - 2.5, 0) ** 2).sum(axis=0)
        return value(maths.critics[0], w, sample[:3], np.tanh(mean)), saturation

    def loss(w, sample):
        (q, other), (first_q, first_other) = terms(w, sample), terms(first, sample)
        unit, at = np.sqrt(1 + 4 * abs(first_q)), maths.temperature.offset
        if method == "td3":
            return (q / unit + other).sum()
        return ((q + np.exp(first[at]) * other) / unit - w[at] * first_other).sum()

    assert_gradient(maths.actor_loss(), loss, first, maths.actor_part, sample)


def test_the_compiled_optimiser_is_adam_with_a_trailing_copy():
    maths, first, sample = off_policy("ddpg")
    part, loss, w = maths.critic_part, maths.critic_loss(), first.astype(np.float32)
    (stream,) = minibatches(sample.T.astype(np.float32), np.arange(SAMPLES), SAMPLES)
    step, kernel = Descent(loss, w, part, 0.1).on(stream), Kernel(loss, threads=1)
    expected, mean, square = w.astype(float), 0, 0
    for t in range(1, 6):
        (g,) = kernel(LANES, len(stream), w, sample=stream)["gradients"][:, part] / SAMPLES
        mean, square = 0.9 * mean + 0.1 * g, 0.99 * square + 0.01 * g**2
        expected[part] -= 0.01 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.99**t)) + 1e-12)
        trailing = np.split(expected, 2)[1]
        trailing[part] += 0.1 * (expected[part] - trailing[part])
        step(0.01)
        np.testing.assert_allclose(w, expected, atol=2e-5)
