"""Model files of the kinds that break tools like this one."""

import math
import re
import warnings

import casadi as ca
import numpy as np
import pytest
from backends import scalar_c, vector_c
from hand import fly
from pytest import approx

import vglgen
from vglgen import InputError, Model
from vglgen.model.loading import load_problem

HEAD = """\
import math, casadi as ca, numpy as np, vglgen
model = vglgen.Model("plant", dt=0.1, horizon=30)
x = model.state("x", start=(-1, 1), size=2)
u = model.control("u", bounds=(-1, 1))
a, b = x[0], x[1]
model.derivative(a, b)
model.cost(ca.sumsqr(x) + u**2)
"""
MOVE = "model.derivative(b, u)\n"
OPAQUE = """\
y = ca.SX.sym("y")
class Outside(ca.Callback):
    def __init__(self): ca.Callback.__init__(self); self.construct("outside")
    def eval(self, args): return args
"""
# What follows HEAD, with the line at fault marked, and words that the message must hold.
MISTAKES = [
    ("model.derivative(b, u + math.sin(a))  # !", "casadi.sin"),
    ("model.derivative(b, ca.if_else(math.cos(a) > 0, u, 0))  # !", "casadi.sin"),
    ("k = float(a)  # !", "casadi.sin"),
    ("f = np.zeros(2)\nf[0] = a  # !", "casadi.vertcat"),
    ("if a > 0:  # !\n    pass", "if_else"),
    ("k = max(a, 0)  # !", "fmax"),
    ("model.constrain(-1 <= a <= 1)  # !", "logic_and"),
    ("model.stop_when((a > 1) | (b > 1))  # !", "logic_or"),
    ("model.stop_when(a == 0)  # !", "inequality"),
    ("model.stop_when(u > 0)  # !", "control 'u'"),
    ("model.derivative(b, u * ca.SX.sym('mass'))  # !", "'mass'.*model.state"),
    (MOVE + "z = model.state('z', 0)  # !", "'z' has no dynamics"),
    (MOVE + "model.next(b, b)  # !", r"'x\[1\]' already has dynamics"),
    ("model.cost(x**2)  # !", "2 elements.*sumsqr"),
    ("model.cost(np.eye(2) * x)  # !", "A @ x"),
    ("model.control('v', bounds=(1, -1))  # !", "'v' is reversed"),
    ("model.control('v', bounds=[-1, 1])  # !", "tuple"),
    ("model.control('v', bounds=(0, a))  # !", "model.constrain"),
    ("model.control('v', bounds=(0, 1), initial=2)  # !", "within its bounds"),
    (MOVE + "model.control('v')  # !", "'v' affects nothing"),
    ("model.state('x', 0)  # !", "'x' is declared twice"),
    ("model.state('z', (0, np.inf))  # !", "finite"),
    ("model.cost(ca.MX.sym('y'))  # !", "MX.*SX symbols"),
    ("model.cost(a * ca.MX.sym('y'))  # !", "MX and SX do not mix"),
    ("model.terminal_cost = a**2  # !", r"model.terminal_cost\(...\)"),
    ("model.horizon = 2.5  # !", "whole number"),
    ("model.add_cost(a)  # !", "no 'add_cost'.*cost_rate"),
    ("model.cost(lambda x, u: u**2)  # !", "Call it"),
    ("model.cost(a^2)  # !", r"x\*\*2"),
    ("model.cost(x(1))  # !", r"x\[0\]"),
    ("model.cost(x[2])  # !", "count from 0"),
    ("model.cost(sum(x))  # !", "sum1"),
    ("model.cost(x @ np.eye(2) @ x)  # !", "x.T @ Q @ x"),
    ("model.cost(sin(a))  # !", "from casadi import sin"),
    ("model.cost(x'*x)  # !", "transpose is x.T"),
    ("model.derivative(b, u + ca.log(a))  # !", r"'x\[1\]' are nan at x\[0\] = -"),
    (MOVE + "model.terminal_cost(ca.sqrt(a))  # !", "terminal cost is nan"),
    (MOVE + "model.cost(ca.if_else(a > 5, np.nan, 0))  # !\nmodel.cost(a)", "contains a NaN"),
    (MOVE + "model.starts([[1, 2, 3]])  # !", r"rows of 2 .* \(1, 3\)"),
    (MOVE + "model.fallback(5)  # !", "within the controls' bounds"),
    ("model.cost(vglgen.table([2, 1], [0, 1], a))  # !", "increasing"),
    (MOVE + "model.cost(1e12)  # !", "float32.* loses the cost"),
    ("model.derivative(b, (1e12 + u) - 1e12 * ca.cos(a / 1e9))  # !", r"dynamics of 'x\[1\]'"),
    (MOVE + "z = model.state('z', (1e12, 1e12 + 1))  # !\nmodel.next(z, z + u)", "'z' is about"),
    (MOVE + "z = model.state('z', 1e5)  # !\nmodel.derivative(z, 1e-3 * u)", "operating point"),
    *(
        (f"{OPAQUE}f = {function}\nmodel.derivative(b, u + {call})  # !", f"'{name}'.*{remedy}")
        for name, function, call, remedy in [
            ("map1", "ca.interpolant('map1', 'linear', [[0, 1]], [0, 1])", "f(a)", "vglgen.table"),
            (
                "flow",
                "ca.integrator('flow', 'cvodes', {'x': y, 'ode': -y})",
                "f(x0=a)['xf']",
                "model.derivative",
            ),
            (
                "root",
                "ca.rootfinder('root', 'newton', {'x': y, 'p': a, 'g': y**3 + y - a})",
                "f(0, a)",
                "Newton steps",
            ),
            ("outside", "Outside()", "f(a)", "callback"),
        ]
    ),
]


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "plant.py").write_text(text)
        return load_problem(tmp_path / "plant.py")

    return load


@pytest.mark.parametrize("text, words", MISTAKES, ids=[words for _, words in MISTAKES])
def test_a_mistake_is_refused_at_its_line_with_the_remedy(load, text, words):
    lines = (HEAD + text).splitlines()
    (line,) = (line for line in lines if line.endswith("# !"))
    with pytest.raises(InputError) as refusal:
        load(HEAD + text)
    place, shown, message = str(refusal.value).split("\n", 2)
    assert place.endswith(f"plant.py, line {lines.index(line) + 1}:") and shown.strip() == line
    assert re.search(words, message), message


@pytest.mark.parametrize("first", ["", "ca.GlobalOptions.setNumpyMode(1)"])
def test_numpy_on_symbols_works_without_a_warning(load, first):
    ca.GlobalOptions.setNumpyMode(0)
    text = "model.derivative(b, 0 * u)\nA = np.array([[1, 2], [3, 4]])\n"
    text += "model.terminal_cost(np.sin(a) + np.clip(u * 0 + a, -1, 0.5) + (A @ x)[1])"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        problem = load(f"{HEAD}{first}\n{text}")
    assert ca.GlobalOptions.getNumpyMode() == 0  # loading leaves no trace
    expected = 30 * 4 + math.sin(2) + 0.5 + 6
    assert fly(problem, lambda seen, p: 0, x=[2, 0]).costs == approx([expected])


def test_structural_zeros_keep_their_rows():
    model = Model("sparse", dt=1, horizon=1)
    x, u, following = model.state("x", 1, size=3), model.control("u"), ca.SX(3, 1)
    following[2] = x[0] + u
    model.next(x, following)
    model.cost(u)
    assert fly(model, lambda seen, p: 4).x[1, :, 0].tolist() == [0, 0, 5]


def guarded_roots(x):
    return ca.if_else(x > 0, ca.sqrt(x), 0) + ca.if_else(x > 1, ca.sqrt(x), x)


# An expression of two variables, a point where its plain gradient is NaN, and the right gradient.
SINGULAR = [
    (ca.norm_2, (0, 0), (0, 0)),
    (lambda v: v[0] * ca.norm_2(v) + v[1], (0, 0), (0, 1)),
    (lambda v: ca.hypot(v[0], v[1]), (0, 0), (0, 0)),
    (lambda v: ca.atan2(v[0], v[1]), (0, 0), (0, 0)),
    (lambda v: ca.sign(v[0]) * ca.sqrt(ca.fabs(v[0])) + v[0], (0, 0), (1, 0)),
    (lambda v: ca.sqrt(ca.fmax(v[0], 0)) + 2 * v[0], (-1, 0), (2, 0)),
    (lambda v: ca.acos(ca.fmin(v[0], 1)) + 2 * v[0], (2, 0), (2, 0)),
    (lambda v: sum(ca.if_else(v[0] > k, v[1] / v[0], v[1]) for k in (1, 2)), (0, 3), (0, 2)),
    (lambda v: 1 / (1 + ca.exp(-v[0])) + v[1], (-89, 0), (0, 1)),
    (lambda v: ca.cse(guarded_roots(v[0])), (-1, 0), (1, 0)),
]


@pytest.mark.parametrize("c", [vector_c, scalar_c])
def test_singular_points_have_finite_subgradients_in_float32(c):
    def describe(trace, x):
        pairs = zip(SINGULAR, ca.vertsplit(x, 2), strict=True)
        return ca.vertcat(*(trace.gradient(function(v), v) for (function, *_), v in pairs))

    points, gradients = (np.ravel([case[k] for case in SINGULAR]) for k in (1, 2))
    assert c(describe, points[:, None], "float").ravel() == approx(gradients)


def test_a_model_that_starts_and_rests_on_singular_points_trains(tmp_path):
    model = Model("singular", dt=0.1, horizon=30)
    x, u = model.state("x", 0, size=2), model.control("u", (-2, 2), size=2)
    model.starts([[0, 0], [1, -1], [-1, 0.5], [0, 1], [-1, -1]])
    model.derivative(x, u - x * ca.norm_2(x) - 0.1 * ca.sign(x) * ca.sqrt(ca.fabs(x)))
    model.cost(ca.norm_2(x) + ca.hypot(x[0], x[1]) + 0.1 * ca.sumsqr(u))
    rest = ca.atan2(x[0], x[1]) ** 2 + ca.acos(ca.fmin(x[0] + 2, 1)) + ca.cse(guarded_roots(x[1]))
    model.cost(1e-3 * (rest + ca.sqrt(ca.fmax(x[0], 0)) + 1 / (1 + ca.exp(89 - x[0]))))
    proportional = fly(model, lambda seen, p: -4 * seen, count=5).costs.mean()
    assert vglgen.build(model, tmp_path, threads=1).cost < proportional


@pytest.mark.parametrize("c", [vector_c, scalar_c])
def test_the_three_kinds_of_remainder(c):
    def describe(trace, x):
        return ca.vertcat(ca.fmod(x[0], x[1]), ca.remainder(x[0], x[1]), x[0] % x[1])

    found = c(describe, np.array([[-5, 5, 5, -5], [3, 3, -3, -3]]), "float")
    assert found.tolist() == [[-2, 2, 2, -2], [1, -1, -1, 1], [1, 2, -1, -2]]


@pytest.mark.parametrize("integrator", ["rk4", "euler"])
def test_a_stiff_plant_is_named_with_substeps_that_suffice(load, integrator):
    text = f"{HEAD}model.derivative(b, 500 * (u - b))\nmodel.integrator = {integrator!r}\n"
    with pytest.raises(InputError, match="line 2(.|\n)*stiff.*0.002") as refusal:
        load(text)
    remedy = re.search(r"substeps=\d+", str(refusal.value))[0]
    flight = fly(load(f"{text}model.{remedy}"), lambda seen, p: 1, x=[0, 0])
    assert flight.x[-1, :, 0] == approx([3 - 0.002, 1])


def test_odd_units_give_the_result_of_tidy_ones(tmp_path):
    def cost(large, small, force, price):
        model = Model("units", dt=0.1, horizon=40)
        x, v = model.state("x", (-large, large)), model.state("v", (-small, small))
        u = model.control("u", (-force, force))
        model.derivative(x, v / small * large)
        model.derivative(v, (u / force + 0.5 * ca.sin(x / large)) * small)
        model.cost(price * ((x / large) ** 2 + 0.1 * (v / small) ** 2 + 0.05 * (u / force) ** 2))
        return vglgen.build(model, tmp_path, threads=1).cost / price

    assert cost(1e5, 1e-4, 1e-6, 1e12) == approx(cost(1, 1, 1, 1), rel=0.005)


def test_a_stop_that_ends_every_episode_at_once_draws_a_warning(load, caplog):
    load(f"{HEAD}{MOVE}model.stop_when(a > 0.5)")
    assert not caplog.text
    load(f"{HEAD}{MOVE}model.stop_when(ca.fabs(a) < 2)")
    assert "take no step" in caplog.text


def test_a_plant_that_starts_at_rest_with_a_short_step_is_not_taken_for_a_rounding_fault():
    model = Model("fine", dt=1e-4, horizon=2000)
    x, v, u = model.state("x", 1), model.state("v", 0), model.control("u", (-5, 5))
    model.next(x, x + v * model.dt + u * model.dt**2 / 2)
    model.next(v, v + u * model.dt)
    model.cost(x**2)
    assert fly(model, lambda seen, p: 5).x[-1, :, 0] == approx([1.1, 1])


def test_a_subclass_may_keep_attributes_but_not_replace_a_call():
    class Plant(Model):
        pass

    plant = Plant("plant", dt=1, horizon=0.7 / 0.1)
    plant.mass = 2
    assert (plant.mass, plant.horizon) == (2, 7)
    with pytest.raises(InputError, match=r"model.cost\("):
        plant.cost = 1
