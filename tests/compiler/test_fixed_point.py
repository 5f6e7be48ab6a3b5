"""Formulas in integers, against Python's own integers and CasADi's float64."""

import casadi as ca
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vglgen.compiler.fixed import functions
from vglgen.compiler.fixed.integers import HALF, MOST, Integer
from vglgen.compiler.fixed.lowering import Slot, lowered
from vglgen.compiler.fixed.needs import capacity
from vglgen.compiler.graph import Graph
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.symbolic import column, to_function
from vglgen.compiler.trace import Trace
from vglgen.errors import InputError
from vglgen.export.folding import folded
from vglgen.policy.network import ACTIVATIONS, Network

EXACT = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "not": np.logical_not,
    "and": np.logical_and,
    "or": np.logical_or,
    "select": np.where,
    "clamp": np.clip,
    "down": np.right_shift,
    "mask": np.bitwise_and,
    "power": lambda n: 1 << n,
    "label": lambda a: a,
    "pack": lambda *items: np.array(items),
}


def computed(nodes, roots, inputs):
    """In 64 bits, checking that every value fits 32, as does every partial sum of a layer."""
    graph, values = Graph(), {}
    graph.nodes = list(nodes)
    for index in graph.ancestors(roots):
        op, arg_nodes, data = nodes[index]
        args = [values[arg] for arg in arg_nodes]
        if op in ("const", "input"):
            value = np.full(inputs.shape[-1], int(data)) if op == "const" else inputs[data[1]]
        elif op == "call":
            value = called(data, *args)
        elif op == "each":
            (value,) = computed(data.nodes, data.outputs[0][1], args[0].reshape(1, -1))
            value = value.reshape(args[0].shape)
        elif op == "dense":
            terms = (np.array(data.weights)[..., None] * args[0]) >> (16 * data.long)
            sums = np.array(data.biases)[:, None, None] + terms.cumsum(axis=1)
            assert abs(np.array(data.weights)).max() < 2**15
            assert max(abs(sums).max(), abs(terms).max()) <= MOST
            value = sums[:, -1]
        elif op in ("item", "gather"):
            assert op == "item" or args[0].min() >= 0
            value = args[0][data] if op == "item" else np.take(data, args[0])
        else:
            assert op not in ("down", "power") or 0 <= args[-1].min() <= args[-1].max() <= 31
            value = EXACT[op](*args)
        values[index] = value.astype(np.int64)
        assert abs(values[index]).max() <= MOST, op
    return [values[root] for root in roots]


def called(function, *args):
    for arg, (low, high) in zip(args, function.domains, strict=True):
        assert low <= arg.min() and arg.max() <= high, function.name
    result = function.traced()[1]
    (value,) = computed(result.graph.nodes, [result.node], np.array(args))
    assert result.low <= value.min() and value.max() <= result.high, function.name
    return value


def integers(rng, low, high, count=2000):
    """Of every size, with the ends and the edges of the powers of two among them."""
    edges = [s * 2**k + d for s in (1, -1) for k in range(32) for d in (-1, 0, 1)]
    kinds = [
        rng.choice([low, high], count),
        rng.choice(edges, count),
        rng.integers(low, high + 1, count) >> rng.integers(32, size=count),
        rng.integers(low, high + 1, count),
    ]
    return np.choose(rng.integers(4, size=count), kinds).clip(low, high)


def in_fixed_point(formula, ends, weights=(), tolerance=2.0**-16):
    """The worst error within `ends`, as a share of the largest result. Any input is tried too."""
    rng, low, high = np.random.default_rng(0), *np.array(ends, float).T[..., None]
    weights = np.array(weights)
    truth = to_function(formula, weights)
    samples = rng.uniform(low, high, (len(ends), 2000))
    sizes = np.nan_to_num(abs(truth(samples).full()), posinf=0).max(axis=1).clip(1e-6, 1e12)
    shifts = np.array([capacity(4 * max(-a, b)) for a, b in ends])
    slots = {
        "x": [Slot(int(shift), -HALF, HALF) for shift in shifts],
        "y": [Slot(capacity(2 * size), -MOST, MOST) for size in sizes],
    }
    tolerances = {"y": np.outer(tolerance * sizes, np.ones(2000))}
    results = lowered(formula, weights, slots, {"x": samples}, tolerances)[1]["y"]

    x = np.rint(np.ldexp(rng.uniform(low, high, (len(ends), 500)), shifts[:, None])).astype(int)
    anything = np.array([integers(rng, -HALF, HALF) for _ in ends])
    y = computed(results[0].graph.nodes, [r.node for r in results], np.c_[x, anything])
    for values, result in zip(y, results, strict=True):
        assert result.low <= values.min() and values.max() <= result.high
    reals = np.ldexp(np.array(y, float)[:, :500], [[-slot.shift] for slot in slots["y"]])
    return (abs(reals - truth(np.ldexp(x, -shifts[:, None])).full()) / sizes[:, None]).max()


def formula_of(function, count):
    trace = Trace()
    return trace.formula({"y": column(function(*trace.input("x", count).nonzeros()))})


def test_an_integer_that_could_overflow_is_never_built():
    graph = Graph()
    x = Integer(graph, graph.input("x", 1)[0], -(2**16), 2**16)
    assert (x * (2**15 - 1)).high == 2**31 - 2**16
    with pytest.raises(OverflowError):
        x * 2**15


def test_the_products_are_those_of_exact_arithmetic():
    rng = np.random.default_rng(0)
    x, y, short = (integers(rng, -most, most, 20000) for most in (MOST, MOST, 2**15 - 1))
    assert (called(functions.times_short, x, short) == (x * short) >> 16).all()
    assert set(((x * y) >> 32) - called(functions.times_long, x, y)) == {0, 1, 2}
    shift = rng.integers(31, size=len(x))
    exact = ((x >> 1) * (y >> 1)) >> shift
    found = called(functions.times_shifted, x >> 1, y >> 1, shift)
    assert (found == exact.clip(-(2**30), HALF)).all()


@pytest.mark.parametrize("fine", [False, True])
@pytest.mark.parametrize("name", functions.CURVES)
def test_each_curve_is_as_accurate_as_the_manual_says(name, fine):
    x = integers(np.random.default_rng(0), 0, HALF, 50000)
    error = called(functions.curve(name, fine), x) / 2**29 - functions.CURVES[name][1](x / 2**30)
    assert abs(error).max() < (1e-6 if fine else 6e-5)


DOMAINS = dict.fromkeys(("sqrt", "log", "log1p", "pow"), (0.01, 30)) | {"acosh": (1.01, 9)}
DOMAINS |= dict.fromkeys(("asin", "acos", "atanh", "tan"), (-0.99, 0.99))


@pytest.mark.parametrize("name", [k for k, op in OPERATIONS.items() if op.casadi and k != "erfinv"])
def test_every_operation_matches_casadi(name):
    operation = OPERATIONS[name]
    apply = ca.SX.unary if len(operation.takes) == 1 else ca.SX.binary
    second = (0.3, 4) if name in ("div", "fmod", "remainder") else (-2, 3)
    ends = [DOMAINS.get(name, (-7, 5)), second][: len(operation.takes)]
    formula = formula_of(lambda *x: apply(operation.casadi, *x), len(ends))
    assert in_fixed_point(formula, ends) < 2e-4


def test_what_has_no_integer_form_is_refused_by_name():
    with pytest.raises(InputError, match="no erfinv"):
        in_fixed_point(formula_of(ca.erfinv, 1), [(-0.5, 0.5)])


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_accuracy_does_not_depend_on_units_or_on_how_wide_intervals_are(unit):
    def faded(a, b):
        return (a / unit - 3 * b) * (1 - 1 / (1 + (100 * (a / unit) ** 2 + 50 * b**2) ** 2))

    assert in_fixed_point(formula_of(faded, 2), [(-unit, unit), (-2, 2)]) < 2e-4


@pytest.mark.parametrize("shortcuts", [False, True])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("gain", [1, 8])
def test_networks_match_casadi(activation, shortcuts, gain):
    trace, network = Trace(), Network(3, (12, 7), 2, activation, shortcuts=shortcuts)
    formula = trace.formula({"y": network(trace, trace.input("x", 3) * ca.DM([1, 1e3, 1e-2]))})
    law = folded(formula, gain**0.5 * network.initial_weights(np.random.default_rng(1), 1.0))
    assert in_fixed_point(law.formula, [(-1, 1), (0, 1e-3), (-50, 200)], law.weights) < 1e-3


CODES = [op for name, op in OPERATIONS.items() if op.casadi and name != "erfinv"]
CODES += [OPERATIONS[name] for name in ("add", "sub", "mul", "div")] * 6


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_no_formula_overflows_on_any_input(seed):
    """Most of these are singular somewhere, so only the bounds are checked."""
    rng = np.random.default_rng(seed)

    def tangle(*values):
        values = list(values)
        for _ in range(14):
            operation = CODES[rng.integers(len(CODES))]
            a, b, c = (values[k] for k in rng.integers(len(values), size=3))
            b = ca.SX(rng.normal() * 10.0 ** rng.integers(-8, 9)) if rng.random() < 0.3 else b
            apply = ca.SX.unary if len(operation.takes) == 1 else ca.SX.binary
            value = apply(operation.casadi, *(a, b)[: len(operation.takes)])
            values.append(ca.if_else(c > 0, value, b) if rng.random() < 0.15 else value)
        return column(*values[-4:])

    ends = [np.sort(rng.normal(size=2)) * 10.0 ** rng.integers(-5, 6) for _ in range(3)]
    with np.errstate(all="ignore"):
        in_fixed_point(formula_of(tangle, 3), ends)
