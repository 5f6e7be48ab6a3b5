"""Folding changes no value, and removes the work that it should."""

import casadi as ca
import numpy as np
import pytest

from vglgen.compiler.graph import Dense
from vglgen.compiler.symbolic import column, to_function
from vglgen.compiler.trace import Trace
from vglgen.export.folding import folded
from vglgen.loop.actuators import clip
from vglgen.policy.network import Network

RNG = np.random.default_rng(0)


def fold(law, size, weights=()):
    """The folded formula, once it is seen to equal the original."""
    trace, weights = Trace(), np.array(weights, float)
    formula = trace.formula({"y": law(trace, trace.input("x", size))})
    tuned, table, *_ = folded(formula, weights)
    points = np.random.default_rng(1).normal(size=(size, 20))
    before, after = to_function(formula, weights)(points), to_function(tuned, table)(points)
    np.testing.assert_allclose(after, before, rtol=1e-9, atol=1e-11)
    return tuned, table


def shapes(formula):
    return [(n.data.inputs, n.data.outputs) for n in formula.nodes if n.op == "dense"]


def products(formula):
    return sum(a * b for a, b in shapes(formula)) + sum(n.op == "mul" for n in formula.nodes)


def test_scaling_and_a_constant_matrix_go_into_the_layers():
    network, effect = Network(6, (8, 8), 6), RNG.normal(size=(2, 6))

    def law(trace, x):
        features = trace.label("feature", (x - 0.5) * np.arange(1, 7))
        return effect @ trace.label("critic", 3 * network(trace, features)) / 7 + 1

    tuned, _ = fold(law, 6, network.initial_weights(RNG, 1.0))
    assert shapes(tuned) == [(6, 8), (8, 8), (8, 2)]
    assert products(tuned) == 48 + 64 + 16


def test_unread_outputs_and_networks_are_dropped():
    used = Network(3, (8,), 5)
    unused = Network(3, (8,), 1, offset=used.end)
    weights = np.r_[used.initial_weights(RNG, 1.0), unused.initial_weights(RNG)]
    tuned, table = fold(lambda trace, x: used(trace, x)[1] + unused(trace, x), 3, weights)
    assert shapes(tuned) == [(3, 8), (8, 1)]
    assert len(table) == 32 + 9


def test_a_network_at_a_fixed_point_becomes_a_number():
    network = Network(3, (8,), 2)

    def law(trace, x):
        return network(trace, x) - network(trace, column([1, 2, 3]))

    assert shapes(fold(law, 3, network.initial_weights(RNG, 1.0))[0]) == [(3, 8), (8, 2)]


def test_a_network_that_runs_twice_keeps_one_set_of_tables():
    network = Network(3, (8, 8), 1)

    def law(trace, x):
        return network(trace, x[:3]) * network(trace, x[3:])

    assert len(fold(law, 6, network.initial_weights(RNG, 1.0))[1]) == network.end


def test_sweeps_share_one_product_of_a_chain_of_matrices():
    chain = [RNG.normal(size=shape) for shape in [(12, 12), (12, 12), (4, 12)]]
    coupling = RNG.normal(size=(4, 4)) * (1 - np.eye(4)) / 10

    def law(trace, x):
        aim, u = chain[2] @ (chain[1] @ (chain[0] @ x)) / 100, ca.SX.zeros(4)
        for i in [0, 1, 2, 3] * 3:
            u[i] = clip(aim[i] - coupling[[i]] @ u, -1, 1)
        return u

    assert products(fold(law, 12)[0]) <= 48 + 12 * 4


def test_a_bottleneck_is_not_multiplied_out():
    narrow, wide = Dense(0, 20, 2), Dense(42, 2, 20)

    def law(trace, x):
        return trace.each(ca.tanh, trace.dense(wide, trace.dense(narrow, x)))

    assert shapes(fold(law, 20, RNG.normal(size=wide.end))[0]) == [(20, 2), (2, 20)]


def test_an_offset_is_subtracted_before_anything_is_multiplied():
    tuned, _ = fold(lambda _, x: 3 * ((x[0] - 1e5) * 10 + 2 * (x[1] - x[2])), 3)
    inputs = {i for i, node in enumerate(tuned.nodes) if node.op == "input"}
    assert {node.op for node in tuned.nodes if inputs.intersection(node.args)} <= {"add", "sub"}
    assert max(abs(node.data) for node in tuned.nodes if node.op == "const") == 1e5


def test_the_gradient_of_a_scalar_critic():
    network = Network(4, (9, 9), 1)

    def law(trace, x):
        return trace.gradient(network(trace, column(ca.sin(x[0]), 2 * x[1:])), x)[:2]

    assert len(shapes(fold(law, 4, network.initial_weights(RNG, 1.0))[0])) >= 3


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_keep_their_values(seed):
    rng = np.random.default_rng(seed)

    def law(trace, x):
        pool, offset = [*x.nonzeros(), ca.SX(2)], 0
        for _ in range(14):
            a, b = (column(*(pool[i] for i in rng.integers(len(pool), size=6))) for _ in "ab")
            layer = Dense(offset, 6, 6, *[(True, False), (False, True)][rng.integers(2)])
            offset = layer.end
            pool += [
                lambda a=a, layer=layer: trace.dense(layer, a),
                lambda a=a, layer=layer: trace.each(ca.tanh, trace.dense(layer, a)),
                lambda a=a, b=b: trace.each(ca.atan2, a, b**2 + 1),
                lambda a=a, b=b: trace.label("named", a - 0.5 * b, "A stage"),
                lambda a=a: rng.normal(size=(6, 6)) @ a / 3,
                lambda a=a, b=b: ca.if_else(a > 0.123, ca.sin(a * b), -b),
                lambda a=a, b=b: trace.detach(b - a + a),
            ][rng.integers(7)]().nonzeros()
        return column(*pool[-9:], pool[0], 1.5)

    fold(law, 4, rng.normal(size=14 * 42) * (rng.random(14 * 42) > 0.1) / 2)
