"""Each call of the model API means what docs/models.md says, against values worked by hand."""

import math
import re
from pathlib import Path

import casadi as ca
import numpy as np
import pytest
from hand import fly
from pytest import approx
from scipy.interpolate import RegularGridInterpolator

import vglgen
from vglgen import Model
from vglgen.compiler.reference import Batched
from vglgen.loop.system import System


def adder(horizon=3, start=1, discount=1.0, **control):
    """x ← x + u."""
    model = Model("adder", dt=0.5, horizon=horizon, discount=discount)
    x, u = model.state("x", start), model.control("u", **control)
    model.next(x, x + u)
    return model, x, u


def constant(value):
    return lambda seen, p: value


def test_costs_add_up_as_written_and_are_discounted():
    model, x, u = adder(discount=0.5)
    model.cost(x)
    model.cost(u**2)
    model.terminal_cost(10 * x)
    assert fly(model, constant(2)).costs == approx([5 + 7 / 2 + 9 / 4 + 70 / 8])


@pytest.mark.parametrize(
    "integrator, substeps, factor",
    [("euler", 1, 0.5), ("euler", 2, 0.75**2), ("rk4", 1, 1 - 1 / 2 + 1 / 8 - 1 / 48 + 1 / 384)],
)
def test_integrators(integrator, substeps, factor):
    model = Model("decay", dt=0.5, horizon=2, integrator=integrator, substeps=substeps)
    x, u = model.state("x", 3), model.control("u")
    model.derivative(x, u - x)
    model.terminal_cost(x)
    assert fly(model, constant(1)).x.ravel() == approx([3, 1 + 2 * factor, 1 + 2 * factor**2])


def test_a_cost_rate_is_integrated_while_discrete_states_and_controls_are_held():
    model = Model("ramp", dt=0.5, horizon=2)
    x, gain, u = model.state("x", 0), model.state("gain", 1), model.control("u")
    model.derivative(x, gain * u)
    model.next(gain, gain + 1 + x)
    model.cost_rate(x**2)
    flight = fly(model, constant(2))
    assert flight.x[..., 0] == approx(np.array([[0, 1], [1, 2], [3, 4]]))
    assert flight.costs == approx([1 / 6 + (27 - 1) / 12])  # ∫ x² dt = Δ(x³) / 3ẋ


def test_the_last_step_is_clipped_to_the_first_boundary_and_pays_its_cost():
    model, x, u = adder(horizon=9, discount=0.9)
    model.cost(1)
    model.terminal_cost(x)
    model.stop_when(x >= 4.5, cost=1000)
    model.stop_when(x >= 3.5, cost=20)
    flight = fly(model, constant(2))
    assert flight.x.ravel() == approx([1, 3, 3.5])
    assert flight.costs == approx([1 + 0.9 * 0.25 + 0.9**1.25 * 23.5])


def test_a_curved_boundary_is_met():
    model, x, u = adder(horizon=9)
    model.cost(1)
    model.stop_when(x**2 >= 12.25)
    assert fly(model, constant(2)).costs == approx([1.25], abs=1e-7)


def test_a_start_beyond_a_stop_pays_at_once_and_the_horizon_cuts_the_rest():
    model, x, u = adder(start=(-1, 2))
    model.cost(ca.sqrt(x))  # NaN beyond the boundary
    model.terminal_cost(x)
    model.stop_when(x <= 0, cost=7)
    assert fly(model, constant(0), 3, x=[-1, 0, 4]).costs == approx([6, 7, 3 * 2 + 4])


def test_joined_stop_conditions():
    model, x, u = adder(horizon=9, start=0)
    model.cost(1)
    model.stop_when(ca.logic_or(x <= -2.5, ca.logic_and(x >= 1.5, model.clock() >= 3.25)))
    flight = fly(model, lambda seen, p: ca.if_else(seen[0] < 0, -1, 1), 2, x=[-1, 0])
    assert flight.costs == approx([1.5, 3.25])


def test_the_clock_counts_steps():
    model, x, u = adder(start=0)
    model.cost(10 * model.clock() + u)
    model.terminal_cost(100 * model.clock())
    assert fly(model, lambda seen, p: seen[1]).costs == approx([30 + 3 + 300])


def test_bounds_and_rates_hold_and_previous_starts_at_initial():
    model, x, u = adder(horizon=4, bounds=(-1, 1.25), rate=0.5, initial=0.1)
    model.cost((u - model.previous(u)) ** 2)
    flight = fly(model, constant(9))
    assert flight.u.ravel() == approx([0.6, 1.1, 1.25, 1.25])
    assert flight.costs == approx([0.25 + 0.25 + 0.15**2])


def test_dynamics_see_the_delayed_command_and_costs_the_present_one():
    model, x, u = adder(horizon=4, start=0, initial=100)
    model.delay(2)
    model.cost(u + 1000 * model.previous(u))
    model.cost_rate(2 * u)
    model.clock()
    flight = fly(model, lambda seen, p: seen[-1] + 1)
    assert flight.x.ravel() == approx([0, 100, 200, 201, 203])
    assert flight.costs == approx([10 + 1000 * (100 + 1 + 2 + 3) + 10])


def test_without_initial_or_a_resting_input_the_delay_line_starts_mid_range():
    model, x, u = adder(bounds=(1, 5))
    model.delay(1)
    model.cost(x)
    assert fly(model, constant(1)).x.ravel() == approx([1, 4, 5, 6])


def test_an_integral_sums_its_error_but_does_not_wind_up():
    model, x, u = adder(horizon=6, bounds=(-1, 1))
    model.cost(model.integral("z", 3 - x))
    flight = fly(model, lambda seen, p: ca.if_else(seen[0] < 2, 0.5, 5))
    assert flight.x.ravel() == approx([1, 1.5, 2, 3, 4, 5, 6])
    # From the third step on u is saturated, so the sum may shrink but not grow.
    assert flight.seen[:, 1, 0] == approx([0, 2, 3.5, 3.5, 3.5, 2.5])
    assert flight.costs == approx([15])


def test_parameters_are_seen_while_uncertain_values_and_noise_are_hidden():
    model = Model("drawn", dt=1, horizon=5)
    x, u = model.state("x", (2, 3)), model.control("u")
    goal, gain = model.parameter("goal", (4, 6)), model.uncertain("gain", (0.5, 1.5))
    gust = model.noise("gust", std=0.25)
    model.next(x, gain * u + gust)
    model.cost(goal * gain + gust)
    flight = fly(model, lambda seen, p: p, count=4000)
    goals, gains = flight.context
    gusts = flight.x[1:, 0] - goals * gains
    assert flight.seen.shape[1] == 1
    for drawn, low, high in ((flight.x[0], 2, 3), (goals, 4, 6), (gains, 0.5, 1.5)):
        assert np.quantile(drawn, [0, 0.5, 1]) == approx([low, (low + high) / 2, high], abs=0.05)
    assert np.cov(gusts) == approx(0.25**2 * np.eye(5), abs=0.005)
    assert flight.costs == approx(5 * goals * gains + gusts.sum(axis=0))


def test_a_sensor_changes_what_the_controller_and_its_integral_see_but_not_the_plant():
    model = Model("sensed", dt=1, horizon=2)
    x, u = model.state("x", [0.37, -0.37, 0.37], size=3), model.control("u")
    model.sensor(x, std=[0, 0, 0.1], resolution=[0.25, 0.1, 0])
    model.next(x, x + 0 * u)
    model.cost(x[2] + u**2)
    model.integral("z", x[0])
    flight = fly(model, constant(0), count=4000)
    assert flight.seen[1, [0, 1, 3], 0] == approx([0.25, -0.4, 0.25])
    assert (flight.seen[:, 2].mean(), flight.seen[:, 2].std()) == approx((0.37, 0.1), abs=0.005)
    assert flight.costs == approx(0.74)


def test_a_constraint_is_reported_and_is_no_part_of_the_cost():
    model, x, u = adder()
    model.cost(u)
    model.constrain(x <= 5)
    model.constrain(ca.logic_and(u >= 2.5, x + u <= 10))
    flight = fly(model, constant(2))
    assert flight.costs == approx([6])
    assert flight.violations.ravel() == approx([7 - 5, 2.5 - 2, 7 - 10])


def test_limit_norm_is_a_disc_that_leaves_other_controls_alone():
    model = Model("disc", dt=1, horizon=1)
    x, u = model.state("x", 0, size=3), model.control("u", size=3)
    model.limit_norm(u[[0, 2]], 5)
    model.next(x, u)
    model.cost(ca.sumsqr(x))
    flight = fly(model, lambda seen, p: seen, 2, x=[[30, 1], [99, 99], [-40, 2]])
    assert flight.x[1] == approx(np.array([[3, 1], [99, 99], [-4, 2]]))


def test_a_start_may_be_an_expression():
    model = Model("ring", dt=1, horizon=1)
    radius, angle = model.parameter("radius", (1, 2)), model.state("angle", (0, 6))
    point = model.state("point", [radius * ca.cos(angle), radius * ca.sin(angle)], size=2)
    twice = model.state("twice", 2 * point[0])
    states = ca.vertcat(angle, point, twice)
    model.next(states, states + model.control("u"))
    model.cost(twice)
    flight = fly(model, constant(0), count=50)
    (angle, across, up, twice), (radius,) = flight.x[0], flight.context
    assert across + 1j * up == approx(radius * np.exp(1j * angle))
    assert twice == approx(2 * across) and np.ptp(angle) > 5


def test_listed_starts_are_used_equally_often():
    model, x, u = adder(start=(0, 1))
    model.cost(x)
    model.starts([[5], [7], [9]])
    episodes = System(model.freeze()).sample(np.random.default_rng(0), 6)
    assert sorted(episodes.start[0]) == [5, 5, 7, 7, 9, 9]


@pytest.mark.parametrize("grid", [[0, 1, 2, 3, 4], [-1, 0.1, 0.2, 3, 3.5], [1, 2]])
def test_a_table_is_linear_inside_and_flat_outside(grid):
    values, x = [3, -1, 4, 1, 5][: len(grid)], ca.SX.sym("x")
    points = np.r_[np.linspace(-2, 5, 57), grid, math.inf, -math.inf, math.nan]
    (found,) = Batched([x], [vglgen.table(grid, values, x)])(points[None])
    assert found[0] == approx(np.interp(points, grid, values), nan_ok=True)


def test_a_table_in_two_dimensions_drives_a_plant():
    grid, values = ([0, 1, 4], [-1, 0, 1, 2]), np.arange(12).reshape(3, 4) ** 2
    model = Model("mapped", dt=1, horizon=1)
    x, u = model.state("x", ([-1, -2], [5, 3]), size=2), model.control("u")
    model.next(x, x + u)
    model.cost(vglgen.table(grid, values, x))
    flight = fly(model, constant(0), count=200)
    inside = np.clip(flight.x[0].T, [0, -1], [4, 2])
    assert flight.costs == approx(RegularGridInterpolator(grid, values)(inside))


def trained(model, folder, **options):
    options = {"threads": 1, "iterations": 2, "batch": 16, "hidden": (4,)} | options
    return vglgen.Controller(vglgen.train(model, folder, **options).file, "double")


@pytest.mark.parametrize("fallback, expected", [("rest", 1.5), ([-0.25], -0.25), ("hold", None)])
def test_a_target_picks_the_resting_input_which_the_fallback_may_use(tmp_path, fallback, expected):
    model = Model("leak", dt=1, horizon=30)
    goal = model.parameter("goal", (1, 4))
    x, u = model.state("x", (0, 5)), model.control("u", (-1, 9))
    model.next(x, 0.5 * x + u)
    model.cost((x - goal) ** 2 + (u - model.previous(u)) ** 2)
    model.target(x, goal)
    model.fallback(fallback)
    controller = trained(model, tmp_path)
    assert controller([math.nan], [3]) == approx([1.5 if expected is None else expected], abs=1e-3)
    last = controller([0], [3])
    assert controller([math.nan], [3]) == approx(last if expected is None else [expected], abs=1e-3)
    assert controller.flags & controller.BAD_INPUT


def test_a_period_makes_the_controller_periodic_and_a_feature_reaches_the_network(tmp_path):
    def controller(with_feature):
        model = Model("wheel", dt=1, horizon=10)
        angle, u = model.state("angle", (0, 360), period=360), model.control("u", (-30, 30))
        other = model.state("other", (-1, 1))
        model.next(angle, angle + u)
        model.next(other, other)
        model.cost(1 - ca.cos(angle * ca.pi / 180) + 1e-3 * u**2)
        if with_feature:
            model.feature(other > 0.5)
        return trained(model, tmp_path, method="bptt")

    for with_feature in (False, True):
        step = controller(with_feature)
        assert step([40 - 720, 0]) == approx(step([40, 0]), rel=1e-9) != step([50, 0])
        jump = abs(step([40, 0.5 + 1e-9]) - step([40, 0.5 - 1e-9])).item()
        assert (jump > 1e-6) == with_feature


def test_the_examples_in_the_reference_run():
    docs = Path(__file__).parents[2] / "docs"
    pages = [(docs / f"{name}.md").read_text(encoding="utf-8") for name in ("models", "compiler")]
    servo, ring, tables, scan = re.findall(r"```python\n(.*?)```", "".join(pages), re.DOTALL)
    names = {"vglgen": vglgen, "speeds": [0, 1], "currents": [0, 1], "measured": np.eye(2)}
    exec(servo, names)
    assert names["model"].freeze().delay == 1
    exec(ring + tables + scan, names)
    unnamed = {call for call in dir(Model) if call[0] != "_" and f"`{call}(" not in pages[0]}
    assert unnamed == {"freeze", "grey_box", "has_unknowns"}  # which only the loader calls
