"""What the emitted C does with memory, parameters, limits and bad input."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cache

import casadi as ca
import numpy as np
import pytest
from export_support import compiled, everything, integrator, saved, small, with_network, with_policy
from hypothesis import given, settings
from hypothesis import strategies as st

import vglgen
from vglgen.compiler.symbolic import column, to_formula
from vglgen.export.compiled import BAD_INPUT, OUTSIDE_REGION
from vglgen.export.source import encoded_source
from vglgen.export.verification import verify_sources


def step(c, *x, p=()):
    u, flags = c.step(np.array(x, float), np.array(p, float))
    return u[0].tolist(), int(flags[0])


def echo(model):
    """Wants the measured state, whatever it is."""
    return compiled(with_policy(model, lambda _, s, p: s[0]))


@pytest.mark.parametrize("precision", ["float", "double"])
def test_every_feature_at_once_matches_python(precision):
    result = verify_sources(everything(), encoded_source(everything(), precision), precision)
    assert result.command_error < {"float": 1e-5, "double": 1e-13}[precision]


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize(("choice", "safe"), [("hold", 0.75), ("rest", 1.0), (-0.25, -0.25)])
def test_bad_input_gives_a_flag_and_the_chosen_command(choice, safe, bad):
    model = integrator(bounds=(-1, 3))
    model.fallback(choice)
    c = echo(model)
    assert step(c, 0.75) == ([0.75], 0)
    assert step(c, bad) == ([safe], BAD_INPUT)
    assert step(c, 0.5) == ([0.5], 0)


def test_a_nan_that_arises_inside_is_not_clamped_to_full_actuation():
    c = compiled(with_policy(integrator(), lambda _, s, p: ca.sqrt(s[0])))
    assert step(c, 0.25) == ([0.5], 0)
    assert step(c, -1) == ([0.5], BAD_INPUT)


@pytest.mark.parametrize("state", [(0, 0, 1e6), (0, 0, -1e38), (1e38, 0, 0), (0, -3e38, 0)])
def test_huge_inputs_give_a_bounded_and_flagged_command(state):
    u, flags = step(compiled(everything()), *state, p=[0])
    assert flags and np.isfinite(u).all() and np.hypot(*u[:2]) <= 0.9


@pytest.mark.parametrize("width", [8, 16, 100])
def test_saturated_units_keep_their_signs_when_the_compiler_vectorises(width):
    controller, x = with_network(integrator(bounds=None), (width,)), np.linspace(-99, 99, 64)
    c, (w, b, v) = compiled(controller), controller.weights[:-1].reshape(3, width)
    c.reset(len(x))
    expected = np.tanh(np.outer(x, w) + b) @ v + controller.weights[-1]
    np.testing.assert_allclose(c.step(x[:, None], ())[0][:, 0], expected, atol=1e-5)


def test_the_rate_limit_starts_from_initial_reset_or_applied():
    c = echo(integrator(rate=0.25, initial=-0.5))
    assert step(c, 1)[0] == pytest.approx([-0.25], abs=1e-6)
    c.reset(1, np.array([0.5]))
    assert step(c, -1)[0] == pytest.approx([0.25], abs=1e-6)
    c.applied(np.array([-0.75]))
    assert step(c, 1)[0] == pytest.approx([-0.5], abs=1e-6)
    c.applied(np.array([math.nan]))
    assert step(c, 1)[0] == pytest.approx([-0.25], abs=1e-6)
    c.reset(1, np.array([math.nan]))
    assert step(c, 1)[0] == pytest.approx([-0.25], abs=1e-6)
    c.reset(1, np.array([7.0]))
    assert step(c, math.nan) == ([1.0], BAD_INPUT)


def test_the_delay_line_holds_past_commands_and_what_was_applied():
    model = integrator(bounds=(-9, 9), initial=2)
    model.delay(3)
    c = compiled(with_policy(model, lambda _, s, p: s[0] + s[3] / 2))  # adds half the third last
    assert [step(c, x)[0][0] for x in (0, 1, 2, 0, 0)] == [1, 2, 3, 0.5, 1]
    c.applied(np.array([8.0]))
    assert [step(c, 0)[0][0] for _ in range(3)] == [1.5, 0.25, 4]


def integrating():
    model = vglgen.Model("plant", dt=1, horizon=9)
    x, u = model.state("x", start=(-1, 1)), model.control("u", bounds=(-1, 1))
    total = model.integral("total", x - model.parameter("goal", (0, 1)))
    model.next(x, x + u)
    model.cost(total**2 + u**2)
    return compiled(with_policy(model, lambda _, s, p: s[1]))


def test_the_integral_sums_errors_and_ignores_bad_input():
    c = integrating()
    assert [step(c, 0.75, p=[0.5])[0][0] for _ in range(2)] == [0, 0.25]
    assert step(c, math.nan, p=[0.5]) == step(c, 0.75, p=[math.inf]) == ([0.25], BAD_INPUT)
    assert step(c, 0, p=[2]) == ([0.5], OUTSIDE_REGION)


def test_a_long_saturation_does_not_wind_the_integral_up():
    c = integrating()
    assert [step(c, 0.5, p=[0])[0][0] for _ in range(500)][-1] == 1
    assert [step(c, -0.5, p=[0])[0][0] for _ in range(3)] == [1, 0.5, 0]


def test_the_resting_input_follows_the_parameters_and_stays_finite():
    model = integrator(bounds=(-5, 5), rate=1)
    model.parameter("load", (1, 9))
    model.fallback("rest")
    controller = with_policy(model, lambda _, s, p: s[0])
    problem = controller.problem
    inputs = {name: ca.SX.sym(name, size) for name, size in problem.formulas["cost"].inputs}
    rest = {"resting_input": to_formula(inputs, {"resting_input": ca.sqrt(inputs["p"])})}
    c = compiled(replace(controller, problem=replace(problem, formulas=problem.formulas | rest)))
    assert step(c, 0, p=[9])[0] == pytest.approx([2], abs=1e-5)
    assert step(c, math.nan, p=[6.25])[0] == pytest.approx([2.5])
    assert step(c, math.nan, p=[-1])[0] == pytest.approx([2.5])
    c.reset(1)
    assert step(c, 0, p=[-1])[0] == pytest.approx([math.sqrt(5) - 1], abs=1e-5)


def test_the_clock_counts_steps_and_flags_the_end_of_the_horizon():
    model = integrator(bounds=(0, 99))
    model.cost(model.clock())
    c = compiled(with_policy(model, lambda _, s, p: s[1]))
    assert [step(c, 0) for _ in range(13)][-2:] == [([11], 0), ([12], OUTSIDE_REGION)]


def test_tables_interpolate_and_are_flat_outside():
    grid, values = [-1, -0.2, 0.1, 2], [0.3, -1, 0.5, 0.9]

    def policy(_, s, p):
        plane = vglgen.table(([-9, 9], [-9, 0, 9]), [[-27, -9, 9], [-9, 9, 27]], [s[0], s[0] / 2])
        return vglgen.table(grid, values, s[0]) + plane

    c, points = compiled(with_policy(integrator(bounds=None), policy)), np.linspace(-3, 3, 61)
    expected = np.interp(points, grid, values) + 2 * points
    np.testing.assert_allclose([step(c, x)[0][0] for x in points], expected, atol=1e-5)


LIMITS = {
    "bounds": ((-0.1, 0.7), None, None),
    "rate": (None, 0.1, None),
    "bounds and rate": ((1000.1, 1000.7), 0.003, None),
    "disc": (None, None, 27.713),
    "disc and bounds": ((0.1, 0.9), None, 1.1),
    "disc and rate": (None, 0.4, 0.7),
    "all": ((-0.3, 0.9), 0.35, 0.8),
}


@cache
def limited(case):
    bounds, rate, radius = LIMITS[case]
    model = vglgen.Model("limited", dt=1, horizon=5)
    x = model.state("x", start=(-1, 1), size=3)
    u = model.control("u", bounds=bounds, size=3, rate=rate)
    model.next(x, x + u)
    model.cost(ca.sumsqr(column(x, u)))
    if radius:
        model.limit_norm(u, radius)
    return compiled(with_policy(model, lambda _, s, p: s[:3]))


def assert_within(case, u, last):
    """In rational arithmetic, against the limits as the user wrote them."""
    bounds, rate, radius = LIMITS[case]
    assert np.isfinite(u).all()
    exact = [Fraction(v) for v in u]
    assert bounds is None or all(bounds[0] <= v <= bounds[1] for v in exact)
    assert radius is None or sum(v * v for v in exact) <= Fraction(radius) ** 2
    if rate and last is not None:
        assert all(abs(v - Fraction(w)) <= rate for v, w in zip(exact, last, strict=True))


VECTORS = st.tuples(*[st.floats(width=32) | st.floats(-2, 2, width=32)] * 3)


@pytest.mark.parametrize("case", LIMITS)
@settings(max_examples=60)
@given(first=VECTORS, calls=st.lists(st.tuples(VECTORS, st.integers(0, 6)), max_size=12))
def test_limits_hold_exactly_for_any_floats(case, first, calls):
    c, last = limited(case), None
    c.reset(1, np.array(first))
    for x, repeats in calls:
        if not repeats:
            c.applied(np.array(x))
            last = None
        for _ in range(repeats):
            u, _ = step(c, *x)
            assert_within(case, u, last)
            last = u


@pytest.mark.parametrize("case", LIMITS)
def test_limits_hold_on_a_million_random_steps(case):
    """Float64 holds each float32's square exactly, and rounds their sum far below its last bit."""
    (bounds, rate, radius), rng, count = LIMITS[case], np.random.default_rng(0), 20_000
    c, last = limited(case), None
    c.reset(count)
    for _ in range(50):
        patterns = rng.integers(2**32, size=(count, 3), dtype=np.uint32).view(np.float32)
        near = (np.mean(bounds or 0) + rng.normal(0, radius or 1, (count, 3))).astype(np.float32)
        u = c.step(np.where(rng.random((count, 3)) < 0.2, patterns, near), ())[0].astype(float)
        assert np.isfinite(u).all()
        assert bounds is None or (bounds[0] <= u.min() and u.max() <= bounds[1])
        assert radius is None or (u**2).sum(axis=1).max() <= radius**2
        assert rate is None or last is None or abs(u - last).max() <= rate
        last = u


def test_controller_takes_one_state_or_a_batch(tmp_path):
    controller = vglgen.Controller(saved(small(), tmp_path))
    w = small().weights
    states = np.array([[0.3], [-0.2], [11.0]])
    expected = np.clip(np.tanh(states * w[:5] + w[5:10]) @ w[10:15] + w[15], -1, 1)
    assert controller([0.3]) == pytest.approx(expected[:1], abs=1e-6)
    assert controller.flags == 0
    assert controller(states)[:, 0] == pytest.approx(expected, abs=1e-6)
    assert controller.flags.tolist() == [0, 0, controller.OUTSIDE_REGION]
    assert vglgen.Controller(tmp_path / "small.vgl", "double")(0.3) == pytest.approx(
        expected[:1], abs=1e-14
    )
    with pytest.raises(vglgen.InputError, match=r"shape \(2,\).*for: x"):
        controller([1, 2])


def test_controller_keeps_one_memory_per_row(tmp_path):
    law = with_policy(integrator(rate=0.25), lambda _, s, p: s[0])
    controller = vglgen.Controller(saved(law, tmp_path))
    controller.reset([[0.0], [0.5]])
    controller([[1], [-1]])
    controller.applied([[0.5], [0.25]])
    assert controller([[1], [-1]])[:, 0] == pytest.approx([0.75, 0], abs=1e-5)
    with pytest.raises(vglgen.InputError, match="reset"):
        controller([1])
    controller.reset()
    assert controller([1]) == pytest.approx([0.25], abs=1e-5)
