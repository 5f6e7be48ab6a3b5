"""The margins of the whole pipeline, against python-control and against eigenvalues."""

import math

import casadi as ca
import control
import numpy as np
import pytest
from evidence_support import DT, GAIN, PLANT, stick, stick_controller
from export_support import with_policy

import vglgen
from vglgen.analysis.equilibria import Linear
from vglgen.analysis.margins import Response, margins
from vglgen.evidence.bench import Bench
from vglgen.saved.file import load

LAG = control.tf([1], [1, 0], DT)


def measured(bench, index=0):
    linear = bench.equilibria[0].linear
    return margins(Response(linear, index), "", bench.system.problem.dt)


def assert_agrees(found, loop):
    """python-control looks for crossings below the Nyquist frequency, so that one is added."""
    gains, phases, nearest, _, crossovers, _ = control.stability_margins(loop, returnall=True)
    gains = np.r_[gains, [-1 / g for g in np.real(loop([1 + 1e-9, -1])) if -1e5 < g < 0]]
    assert found.gain_down == pytest.approx(gains[gains < 1].max(initial=0), rel=1e-5, abs=1e-5)
    assert found.gain_up == pytest.approx(gains[gains > 1].min(), rel=1e-5)
    assert found.phase == pytest.approx(abs(phases).min(), rel=1e-5)
    assert found.crossover == pytest.approx(crossovers[abs(phases).argmin()], rel=1e-5)
    assert found.delay == pytest.approx((np.radians(phases % 360) / crossovers).min(), rel=1e-5)
    assert found.sensitivity == pytest.approx(1 / min([*nearest, abs(1 + loop(-1))]), rel=1e-3)


@pytest.mark.filterwarnings("ignore:stability_margins")
@pytest.mark.parametrize("delay", [0, 1])
def test_margins_of_an_unstable_plant_with_and_without_an_unmodelled_delay(tmp_path, delay):
    other = stick("model.delay(1)").freeze() if delay else None
    bench = Bench(load(stick_controller(tmp_path)), other)
    loop = control.ss(PLANT.A, PLANT.B, GAIN, 0, DT) * LAG**delay
    assert_agrees(measured(bench), loop)
    poles = np.sort_complex(control.feedback(loop).poles())
    np.testing.assert_allclose(np.sort_complex(bench.equilibria[0].poles), poles, atol=1e-7)


@pytest.mark.filterwarnings("ignore:stability_margins")
def test_margins_of_a_controller_with_an_integral():
    model = vglgen.Model("lag", dt=DT, horizon=50)
    x, u = model.state("x", (-1, 1)), model.control("u")
    total = model.integral("total", x)
    model.next(x, 0.9 * x + 0.2 * u)
    model.cost(x**2 + u**2 + total**2)
    bench = Bench(with_policy(model, lambda _, s, p: -2 * s[0] - 0.3 * s[1]))
    law = 2 + control.tf([0.3], [1, -1], DT)
    assert_agrees(measured(bench), law * control.tf([0.2], [1, -0.9], DT))


@pytest.mark.filterwarnings("ignore:stability_margins")
@pytest.mark.parametrize("opened", [0, 1])
def test_each_input_is_opened_with_the_other_closed(opened):
    a, b = np.array([[1.05, 0.1], [0, 1.02]]), np.array([[0.1, 0.03], [0.05, 0.2]])
    gain = control.dlqr(a, b, np.eye(2), 0.1 * np.eye(2))[0]
    model = vglgen.Model("pair", dt=DT, horizon=50)
    x, u = model.state("x", (-1, 1), size=2), model.control("u", size=2)
    model.next(x, a @ x + b @ u)
    model.cost(ca.sumsqr(x) + ca.sumsqr(u))
    bench = Bench(with_policy(model, lambda _, s, p: -ca.DM(gain) @ s))
    inner = a - np.outer(b[:, 1 - opened], gain[1 - opened])
    assert_agrees(measured(bench, opened), control.ss(inner, b[:, [opened]], gain[[opened]], 0, DT))


@pytest.mark.parametrize("seed", range(20))
def test_a_gain_margin_is_where_the_poles_cross_the_circle(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(6, 6)), rng.normal(size=(6, 1)), rng.normal(size=(1, 6))
    a *= 0.999 / abs(np.linalg.eigvals(a)).max()
    found = margins(Response(Linear(a, b, c), 0), "", 1)

    def radius(gain):
        return abs(np.linalg.eigvals(a + (gain - 1) * b @ c)).max()

    inside = np.linspace(found.gain_down, min(found.gain_up, 100), 50)[1:-1]
    assert max(map(radius, inside)) < 1
    for end in {found.gain_down, found.gain_up} - {0, math.inf}:
        assert radius(end) == pytest.approx(1, abs=1e-6)
