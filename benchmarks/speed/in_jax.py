"""VGLΩ(1)'s gradient in JAX: `jit(grad)` over `lax.scan`, in float32, on whole batches.

It is the same critic, greedy law, plant and cost, and the two gradients are checked to agree.
JAX is timed on the gradient alone, without its compilation, sampling, optimiser or judging.
"""

import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.speed.plants import DT, EFFORT, HORIZON, Plant
from vglgen.analysis.scales import Scales, survey
from vglgen.compiler.kernel import Kernel
from vglgen.learn.thesis.gradients import vgl_omega
from vglgen.loop.rollout import run
from vglgen.loop.system import System
from vglgen.policy.greedy import GreedyPolicy


def gradient(plant: Plant, policy: GreedyPolicy, scales: Scales, axis: int) -> Callable:
    """Episodes lie along `axis`. Which layout is faster depends on the sizes."""

    def spread_out(values: np.ndarray) -> jax.Array:
        return jnp.expand_dims(jnp.asarray(values, jnp.float32), axis)

    def slope(x: jax.Array, u: jax.Array) -> jax.Array:
        parts = (jnp.unstack(vector, axis=1 - axis) for vector in (x, u))
        return jnp.stack(plant.slope(jnp, *parts), 1 - axis)

    def advance(x: jax.Array, u: jax.Array) -> jax.Array:
        k1 = slope(x, u)
        if plant.integrator == "euler":
            return x + DT * k1
        k2 = slope(x + DT / 2 * k1, u)
        k3 = slope(x + DT / 2 * k2, u)
        return x + DT / 6 * (k1 + 2 * (k2 + k3) + slope(x + DT * k3, u))

    def cost(layers: list[tuple[jax.Array, jax.Array]], start: jax.Array) -> jax.Array:
        idle = jnp.zeros((len(start), plant.controls))

        def step(x: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
            y = (x - spread_out(scales.middle)) * spread_out(1 / scales.spread)
            for i, (matrix, bias) in enumerate(layers):
                y = jnp.tanh(y) if i else y
                y = (matrix @ y if axis else y @ matrix.T) + spread_out(bias)
            _, pull = jax.vjp(lambda u: advance(x, u), idle.T if axis else idle)
            u = jnp.tanh(-pull(y * spread_out(policy.critic.scale))[0] / (2 * DT * EFFORT))
            return advance(x, u), DT * ((x * x).sum() + EFFORT * (u * u).sum())

        return jax.lax.scan(step, start.T if axis else start, length=HORIZON)[1].sum()

    return jax.jit(jax.grad(cost))


def steps_per_second(plant: Plant, hidden: tuple[int, ...], batch: int, seconds: float) -> float:
    system, rng = System(plant.model().freeze()), np.random.default_rng(0)
    scales = survey(system)
    policy, episodes = GreedyPolicy(system, scales, hidden), system.sample(rng, batch)
    weights = policy.network.initial_weights(rng, last_gain=0.01).astype(np.float32)
    ours = run(Kernel(vgl_omega(system, policy)), episodes, weights)["gradients"].sum(axis=0)
    layers = [
        (weights[n.offset : n.bias_offset].reshape(-1, n.inputs), weights[n.bias_offset : n.end])
        for n in policy.network.layers
    ]
    given, rates = jax.device_put((layers, episodes.start.T.astype(np.float32))), []
    for axis in (0, 1):
        function = gradient(plant, policy, scales, axis)
        theirs = np.concatenate([np.ravel(part) for part in jax.tree.leaves(function(*given))])
        difference = np.linalg.norm(theirs - ours) / np.linalg.norm(ours)
        if not difference < 1e-2:
            raise AssertionError(f"The two gradients differ by {difference:.2g}")
        began, calls = time.perf_counter(), 0
        while time.perf_counter() - began < seconds / 2:
            jax.block_until_ready(function(*given))
            calls += 1
        rates.append(calls * batch * HORIZON / (time.perf_counter() - began))
    return max(rates)
