"""Each operation's enclosure, against NumPy in extended precision and against the emitted C."""

import math
from functools import cache

import casadi as ca
import numpy as np
import pytest
import scipy.special
from backends import scalar_c
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vglgen import table
from vglgen.compiler.graph import Graph
from vglgen.compiler.kernel import Kernel
from vglgen.compiler.numbers import FORMATS
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import to_formula
from vglgen.errors import InputError
from vglgen.loop.actuators import clip
from vglgen.proof.algebra import Algebra
from vglgen.proof.ellipsoids import enclosing_sum, rows
from vglgen.proof.emitted import with_rounding
from vglgen.proof.enclosure import RULES, Enclosure, check_operations
from vglgen.proof.forms import Space, remainder

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
LONG = np.longdouble
GRID, UNEVEN, VALUES = [-2, -1, 0, 1, 2], [-3, -0.5, 0, 0.1, 2], [3, -1, 0.5, 4, 3.5]
TRUTH = {name: getattr(np, name, None) for name in RULES} | {
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "not": np.logical_not,
    "and": np.logical_and,
    "or": np.logical_or,
    "select": lambda a, b: np.where(a != 0, b, a + 1),
    "erf": lambda x: scipy.special.erf(x.astype(float)),
    "remainder": lambda x, y: x - y * np.rint(x / y),
}
# Each is written twice: for CasADi, and for NumPy.
COMPOUND = {
    "clip": (lambda a, b: clip(a, -1, 0.5), lambda a, b: np.clip(a, -1, 0.5)),
    "jump": (
        lambda a, b: ca.if_else(a < b, a * b, 2 - a),
        lambda a, b: np.where(a < b, a * b, 2 - a),
    ),
    "guarded": (
        lambda a, b: ca.if_else(a > 0.5, ca.log(a) / a, b),
        lambda a, b: np.where(a > 0.5, np.log(a) / a, b),
    ),
    "clipped_nan": (
        lambda a, b: clip(ca.sqrt(a), 0, 1),
        lambda a, b: np.clip(np.sqrt(a), 0, 1),
    ),
    "count": (
        lambda a, b: ((a < 1) + (b < 1)) < 2,
        lambda a, b: (1 * (a < 1) + (b < 1)) < 2,
    ),
    "at_limit": (lambda a, b: ca.fmax(a, 0.5) <= 0.5, lambda a, b: a <= 0.5),
    "past_limit": (lambda a, b: ca.fmin(a, 0.5) < 0.5, lambda a, b: a < 0.5),
    "tie": (lambda a, b: (a <= b) - (a < b), lambda a, b: 1 * (a == b)),
    "cancelling": (
        lambda a, b: 3 * ca.tanh(a) + b - 2.5 * (ca.tanh(a) + ca.sin(b) * a),
        lambda a, b: 3 * np.tanh(a) + b - 2.5 * (np.tanh(a) + np.sin(b) * a),
    ),
    "fade": (
        lambda a, b: b * (1 - 1 / (1 + a**2 + b**2)),
        lambda a, b: b * (a**2 + b**2) / (1 + a**2 + b**2),
    ),
    "table": (
        lambda a, b: table(GRID, VALUES, a),
        lambda a, b: np.interp(a.astype(float), GRID, VALUES),
    ),
    "uneven_table": (
        lambda a, b: table(UNEVEN, VALUES, a),
        lambda a, b: np.interp(a.astype(float), UNEVEN, VALUES),
    ),
}
NAMES = [*RULES, *COMPOUND]
SPECIAL = [0, 0.5, -0.5, 1, -1, 2, -2, 0.1, math.pi / 2, -math.pi, 20, -40, 700, 1e-40, 1e9, 1e200]


def expressions(x):
    def one(name, a, b):
        if name in COMPOUND:
            return COMPOUND[name][0](a, b)
        if name == "select":
            return ca.if_else(a, b, a + 1)
        operation = OPERATIONS[name]
        if len(operation.takes) == 1:
            return ca.SX.unary(operation.casadi, a)
        return ca.SX.binary(operation.casadi, a, b)

    return ca.vertcat(*(one(name, x[0], x[1]) for name in NAMES))


def truth(name, a, b):
    if name in COMPOUND:
        return COMPOUND[name][1](a, b)
    return TRUTH[name](*(a, b)[: len(OPERATIONS[name].takes)])


def compiled(algebra, outputs):
    formula, scan = algebra.formula(outputs), Scan()
    ports = {name: scan.row(name, size) for name, size in formula.inputs}
    for name, value in scan.call(formula, **ports).items():
        scan.result(name, value)
    kernel = Kernel(scan, "double", 1)
    return lambda **inputs: kernel(next(iter(inputs.values())).shape[1], **inputs)


@cache
def enclosures(precision=None):
    """Of every operation, exactly over a box and a ball, or at a point as the C rounds it."""
    x, algebra = ca.SX.sym("x", 2), Algebra()
    formula = to_formula({"x": x}, {"y": expressions(x)})
    space = Space(algebra, 0, 0) if precision else Space(algebra, 1, 2)
    if precision:
        formula = with_rounding(formula, FORMATS[precision], np.zeros(0))
    tangents = rows(algebra.vector("tangents", 2 * (space.box + space.ball)), 2)
    inputs = list(map(space.form, algebra.vector("centre", 2), tangents))
    forms = Enclosure(formula, space, {"x": inputs}).outputs["y"]
    outputs = {k: [getattr(f.tight, k) for f in forms] for k in ("low", "high", "fault")}
    outputs |= {"middle": [f.centre for f in forms], "error": [remainder(f).bound for f in forms]}
    return compiled(algebra, outputs | {"slopes": [t for f in forms for t in f.tangents]})


def escapes(centre, tangents, rng):
    """The operations whose true value leaves its enclosure somewhere in these sets."""
    count, found = centre.shape[1], enclosures()(centre=centre, tangents=tangents.reshape(6, -1))
    box = np.r_[[-1.0, 1.0, 0.0] * 4, rng.uniform(-1, 1, 20)]
    turn = rng.uniform(0, 2 * np.pi, 32).astype(LONG)
    reach = np.r_[[0] * 3, [1] * 9, rng.random(20)] * (1 - LONG(1e-18))
    points = np.array([box, reach * np.cos(turn), reach * np.sin(turn)], LONG)
    a, b = centre[..., None] + np.einsum("ikn,kp->inp", tangents.astype(LONG), points)
    slopes, escaped = found["slopes"].reshape(-1, 3, count).astype(LONG), []
    for k, name in enumerate(NAMES):
        low, high, fault, middle, error = (
            found[key][k, :, None] for key in ("low", "high", "fault", "middle", "error")
        )
        value = truth(name, a, b).astype(LONG)
        inside = (low <= value) & (value <= high)
        inside &= abs(value - middle - slopes[k].T @ points) <= error
        escaped += [name] * (not (inside | (fault != 0)).all())
    return escaped


def test_every_operation_has_a_rule_or_is_refused_by_name():
    for name in OPERATIONS.keys() - RULES.keys():
        graph = Graph()
        x = graph.input("x", len(OPERATIONS[name].takes))
        with pytest.raises(InputError, match=f"The model uses '{name}'"):
            check_operations(graph.extract({"x": x}, {"y": [graph.add(name, *x)]}), "The model")
    usable = {name for name, operation in OPERATIONS.items() if operation.casadi is not None}
    assert usable - RULES.keys() == {"erfinv"}


def test_no_value_escapes_from_sets_of_any_size_round_kinks_and_singular_points():
    rng, count = np.random.default_rng(0), 6000
    sizes = 10 ** rng.uniform(-9, 1.3, (2, 1, count)) * (rng.random((2, 1, count)) < 0.9)
    sizes[..., ::2] = 10 ** rng.uniform(-2, 0.5, (2, 1, count // 2))
    tangents = sizes * rng.normal(size=(2, 3, count)) * (rng.random((2, 3, count)) < 0.6)
    near = rng.choice(SPECIAL, (2, count)) + tangents[:, 0] * rng.choice([-1, 0, 0.3, 1], count)
    centre = np.where(rng.random((2, count)) < 0.5, near, rng.normal(0, 2, (2, count)))
    assert escapes(centre, tangents, rng) == []


numbers = st.one_of(st.sampled_from(SPECIAL), st.floats(-5, 5), st.floats(allow_nan=False))


@settings(max_examples=150)
@example([0] * 7 + [1e-200])  # its square underflows
@given(st.lists(numbers, min_size=8, max_size=8))
def test_no_value_escapes_at_the_edges_of_floating_point(values):
    centre, tangents = np.array(values[:2])[:, None], np.reshape(values[2:], (2, 3, 1))
    assert escapes(centre, tangents, np.random.default_rng(0)) == []


def test_where_a_function_is_smooth_its_error_is_of_second_order():
    centre = np.array([[0.3, 1.3], [0.7, 0.6]])
    found = enclosures()(centre=centre, tangents=np.full((6, 2), 1e-4))
    for k, name in enumerate(NAMES):
        defined = np.isfinite(truth(name, *centre))
        assert (found["fault"][k] == ~defined).all(), name
        assert (found["error"][k, defined] < 1e-4 / 10).all(), name


def test_ties_are_decided_for_a_count_of_truths_and_for_a_value_at_its_limit():
    found = enclosures()(centre=np.zeros((2, 1)), tangents=np.full((6, 1), 0.1))
    assert found["high"][NAMES.index("count"), 0] < 1e-9
    assert found["low"][NAMES.index("at_limit"), 0] > 1 - 1e-9


@pytest.mark.parametrize("precision", FORMATS)
def test_the_rounding_of_the_c_is_covered(precision):
    rng, format = np.random.default_rng(1), FORMATS[precision]
    x = rng.normal(size=(2, 40_000)) * 10 ** rng.uniform(-3, 3, (2, 40_000))
    x = np.c_[x, rng.choice(SPECIAL[:-1], (2, 2000))].astype(format.dtype)
    values = scalar_c(lambda _, x: expressions(x), x, precision)
    found = enclosures(precision)(centre=x.astype(float), tangents=np.zeros((0, x.shape[1])))
    inside = (found["low"] <= values) & (values <= found["high"])
    inside &= abs(values - found["middle"]) <= found["error"]
    sound = found["fault"] == 0
    assert [name for k, name in enumerate(NAMES) if not inside[k, sound[k]].all()] == []
    assert sound.mean(axis=1).min() > 0.1


def test_an_ellipsoid_holds_the_sum_of_its_parts_however_thin_they_are():
    rng, algebra, count = np.random.default_rng(2), Algebra(), 3000
    columns = rows(algebra.vector("columns", 15), 5)
    metric = [[algebra.number(float(i == j)) for j in range(3)] for i in range(3)]
    factor = enclosing_sum(algebra, [columns[:3], columns[3:4], columns[4:]], metric)
    given = rng.normal(size=(5, 3, count)) * 10 ** rng.uniform(-8, 3, (5, 1, count))
    given[:, 1, ::2] = 3 * given[:, 0, ::2]  # all of them in one plane
    given[..., ::7] *= rng.random((5, 1, 1)) < 0.5
    run = compiled(algebra, {"factor": [entry for row in factor for entry in row]})
    found = run(columns=given.reshape(15, -1))["factor"].reshape(3, 3, -1).astype(LONG)
    # One convex set holds another if it reaches at least as far in every direction.
    for direction in np.r_[rng.normal(size=(200, 3)), [[3, -1, 0]]].astype(LONG):
        along = np.einsum("kin,i->kn", given.astype(LONG), direction)
        needed = np.sqrt((along[:3] ** 2).sum(axis=0)) + abs(along[3:]).sum(axis=0)
        assert (
            np.sqrt((np.einsum("ikn,i->kn", found, direction) ** 2).sum(axis=0)) >= needed
        ).all()
