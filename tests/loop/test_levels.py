"""Controls that switch between levels, and dwell on them."""

import itertools
from pathlib import Path

import casadi as ca
import numpy as np
import pytest
from export_support import compiled, with_policy

import vglgen
from benchmarks.tracking import truth
from vglgen.audit.audit import audit
from vglgen.model.loading import load_problem

PLANTS = Path(truth.__file__).parent / "plants"
LEVELS = (-0.7, 0.1, 0.3, 1.1)


def stages(delay=0, **options):
    model = vglgen.Model("stages", dt=0.1, horizon=200)
    x = model.state("x", (-1, 1))
    u, trim = model.control("u", **{"levels": LEVELS} | options), model.control("trim", (-1, 1))
    model.derivative(x, u + trim - x)
    model.cost(x**2 + trim**2)
    model.delay(delay)
    return model


def thermostat(policy):
    model = vglgen.Model("thermostat", dt=10.0, horizon=120)
    room, relay = model.state("room", (18, 22)), model.control("relay", levels=(0, 1))
    model.derivative(room, (30 * relay - (room - 5)) / 900)
    model.cost((room - 21) ** 2 + 1e-6 * (relay - model.previous(relay)) ** 2)
    controller = with_policy(model, lambda trace, s, p: policy(*ca.vertsplit(s)))
    return audit(controller.system, controller.policy, controller.weights).verdict


@pytest.mark.parametrize("delay", [0, 70])
@pytest.mark.parametrize("precision", ["float", "double"])
def test_levels_dwell_and_rate_are_hard_for_any_input(precision, delay):
    model = stages(delay, dwell=4, rate=0.8)
    model.fallback([1.1, 0])
    c = compiled(with_policy(model, lambda trace, s, p: ca.vertcat(s[0], 0)), precision)
    rng = np.random.default_rng(0)
    inputs = np.where(
        rng.random(3000) < 0.8, rng.uniform(-2, 2, 3000), rng.choice([np.nan, np.inf, -1e38], 3000)
    )
    u = np.array([c.step(x[None], np.zeros(0))[0][0, 0] for x in inputs])
    assert set(u) == set(np.array(LEVELS, c.dtype))
    assert min([len(list(run)) for _, run in itertools.groupby(u)][1:-1]) == 4
    assert abs(np.diff(u)).max() == pytest.approx(0.8)


def test_the_nearest_level_is_taken_and_one_that_was_applied_dwells_too():
    c = compiled(with_policy(stages(dwell=3), lambda trace, s, p: ca.vertcat(s[0], 0)), "double")

    def commands(*wanted):
        return [c.step(np.array([x]), np.zeros(0))[0][0, 0] for x in wanted]

    assert (
        commands(-5, 5, 5, 0.19, 0.19, 0.19, 0.21, 0.3, 0.3, 0.3)
        == [-0.7] * 3 + [0.1] * 3 + [0.3] * 4
    )
    c.applied(np.array([1.0, 0]))
    assert commands(0, 0, 0) == [1.1, 1.1, 0.1]


def test_a_boiler_with_a_dwell_is_within_two_percent_of_dynamic_programming(tmp_path):
    axes, starts = [np.linspace(16.5, 24, 121), np.linspace(20, 68, 97)], truth.BOILER.starts(300)
    best = truth.BOILER.run(truth.dynamic_programming(truth.BOILER, axes, (0, 1), 6, 0), starts)
    built = vglgen.build(PLANTS / "boiler.py", out=tmp_path, hidden=(10, 10))
    controller = vglgen.Controller(built.file)
    assert truth.BOILER.run(lambda x, p: controller(x), starts) < 1.02 * best
    assert any("ripple" in text for text in built.verdict.tried)


def test_a_threshold_between_levels_becomes_a_line_that_meets_them():
    problem = load_problem(PLANTS / "thermostat.py")
    slopes = [float(problem("dynamics", x=5, u=u)) for u in (0, 0.25, 1)]
    assert slopes == pytest.approx([0, 7.5 / 900, 30 / 900])


@pytest.mark.parametrize(
    ("policy", "kind"),
    [
        (lambda room, last: 0.5 + 21 - room, None),
        (lambda room, last: 0.5 + 21 - room + 1.5 * (last - 0.5), "ripples needlessly"),
        (lambda room, last: 0.5 + 19 - room, "rests in the wrong place"),
        (lambda room, last: 0 * room, "rests in the wrong place"),
    ],
)
def test_the_audit_judges_the_ripple(policy, kind):
    assert [failure.kind for failure in thermostat(policy).failures] == [kind] * bool(kind)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": (1,)}, "number of levels"),
        ({"levels": 2}, "number of levels"),
        ({"levels": (0, 1, 1)}, "must differ"),
        ({"levels": (0, np.nan)}, "levels of 'u'"),
        ({"bounds": (0, 1)}, "outside its bounds"),
        ({"levels": None, "dwell": 2}, "a dwell but no levels"),
        ({"dwell": 0.5}, "counted in steps"),
        ({"initial": 0.2}, "one of its levels"),
        ({"rate": 0.5}, "at least 0.8"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(vglgen.InputError, match=message):
        stages(**options).freeze()


def test_a_method_that_needs_derivatives_is_refused(tmp_path):
    with pytest.raises(vglgen.InputError, match="no derivative for --method bptt"):
        vglgen.train(PLANTS / "boiler.py", out=tmp_path, method="bptt")
