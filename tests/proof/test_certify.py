"""The command, on loops whose good and bad starts can be worked out on paper."""

import shlex
import shutil
import time
from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
from proof_support import written
from running import as_json, invoke

import vglgen
from vglgen import Model
from vglgen.commands import build as building
from vglgen.commands.certify import proof_section, unproved_starts, valid_certificate
from vglgen.export import routines
from vglgen.loop.law import ControlLaw
from vglgen.loop.stages.limiter import Limiter
from vglgen.proof import search
from vglgen.proof.claim import percent, rounded
from vglgen.saved.file import load, serialised


def certify(path, seconds=60, **options):
    return vglgen.certify(path, seconds, threads=1, **options)


def replayed(result):
    return as_json(*shlex.split(result.replay)[1:], status=1)


def tank(step=lambda x, u: x + u, start=(-1, 1), **options):
    model = Model("tank", dt=1.0, horizon=options.pop("horizon", 20), **options)
    x, u = model.state("level", start=start), model.control("pump", bounds=(-1, 1))
    model.next(x, step(x, u))
    model.cost(x**2 + u**2)
    return model, x


def halving(s, p):
    return -0.5 * s[0]


@pytest.fixture(scope="module")
def converter(models, tmp_path_factory):
    """A trained controller, with its C and its certificate. Copy it before changing anything."""
    folder = tmp_path_factory.mktemp("converter")
    vglgen.build(models / "boost_converter.py", out=folder, threads=1)
    return as_json("certify", folder / "boost_converter.vgl", "--threads=1"), folder


@pytest.fixture
def copied(converter, tmp_path):
    return shutil.copytree(converter[1], tmp_path / "copy") / "boost_converter.vgl"


def test_a_trained_controller_is_proved_from_every_start(converter, copied):
    found = converter[0]
    assert (found["proved"], found["refuted"], found["volume"]) == (1, 0, 10 * 18)
    assert found["ok"] and found["counterexample"] is None
    assert unproved_starts(copied) is None
    section = proof_section(copied)
    assert "not the real plant" in section and "All of the region" in section
    assert "data:image/png" in section and found["fingerprint"] in section


def test_one_changed_weight_voids_the_certificate_and_is_refuted(copied, monkeypatch):
    monkeypatch.setattr(search, "_FINEST", 5)
    controller = load(copied)
    last = [node.data for node in controller.policy.nodes if node.op == "dense"][-1]
    weights = controller.weights.copy()
    weights[last.bias_offset] += 30
    copied.write_bytes(serialised(replace(controller, weights=weights)))
    for source in copied.parent.glob("*.[ch]"):
        source.unlink()
    assert valid_certificate(copied) is None and proof_section(copied) is None
    result = certify(copied)
    assert not result.ok and result.proved < 0.9
    assert replayed(result)["outcome"].startswith("FAILED")


def test_an_edit_of_the_c_or_of_the_certificate_voids_it(copied):
    assert valid_certificate(copied)
    proof, source = copied.with_suffix(".proof"), copied.with_suffix(".c")
    content = proof.read_bytes()
    proof.write_bytes(content[:12] + b"\1" + content[13:])
    assert valid_certificate(copied) is None
    proof.write_bytes(content)
    source.write_text(source.read_text().replace("sum0 += w[0]", "sum0 -= w[0]"))
    assert valid_certificate(copied) is None
    assert "emit-c" in as_json("certify", copied, status=1)["error"]


@pytest.mark.parametrize("place", ["plant", "controller"])
def test_a_spike_that_sampling_misses_is_refuted(place, tmp_path):
    def spike(x):
        return 5 * ca.fmax(0, 1 - ca.fabs(x - 0.7371) / 0.5e-6)

    model, x = tank(lambda x, u: x + u + (spike(x) if place == "plant" else 0))
    model.constrain(x <= 1.2)
    path = written(tmp_path, model, lambda s, p: halving(s, p) + (place != "plant") * spike(s[0]))
    result = certify(path)
    assert 0.9999 < result.proved < 1 - 3e-7 and 0 < result.refuted < 0.5e-6
    assert abs(result.counterexample["level"] - 0.7371) < 0.5e-6
    assert replayed(result)["outcome"].startswith("FAILED")


def hyperbola(folder):
    """The first step ends at `gain × level / 2`, which passes 0.5 above a hyperbola."""
    model = Model("tank", dt=1.0, horizon=20)
    x, u = model.state("level", start=(0, 1)), model.control("pump", bounds=(-1, 1))
    model.next(x, model.uncertain("gain", (0.5, 1.5)) * (x + u))
    model.cost(x**2 + u**2)
    model.constrain(x <= 0.5)
    return written(folder, model, halving)


def test_the_shares_close_in_on_the_truth_from_below(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_NEGLIGIBLE", 1e-3)
    path, failing, seen = hyperbola(tmp_path), 0.5 - np.log(1.5), []
    result = certify(path, on_progress=seen.append)
    assert seen[-1].cells == result.cells
    assert 1 - failing - 0.01 < result.proved < 1 - failing
    assert failing - 0.01 < result.refuted < failing
    states, contexts = unproved_starts(path)
    assert (states[0] * contexts[0] > 0.97).all() and contexts.shape == (3, 1024)
    (picture,) = valid_certificate(path).maps
    assert (picture.proved[0][-1], picture.refuted[-1][-1], picture.proved[-1][-1]) == (100, 100, 0)
    assert np.mean(picture.refuted) / 100 == pytest.approx(result.refuted, abs=1e-3)
    assert result.replay.split()[3] in proof_section(path)


def test_it_stops_on_time_with_what_it_has(tmp_path):
    """The cells along the hyperbola would take hours to become negligible."""
    path = hyperbola(tmp_path)
    assert certify(path, 1e-3).proved == 0  # which also leaves the kernels compiled
    times, deadline = [], time.monotonic() + 2
    result = certify(path, 2, on_progress=lambda _: times.append(time.monotonic()))
    assert sum(moment > deadline for moment in times) <= 1, "a batch was begun after the deadline"
    assert result.proved < 1 and result.counterexample


def test_cells_beyond_the_memory_bound_are_left_open(tmp_path, monkeypatch):
    model, x = tank()
    model.constrain(x <= 0.3)
    monkeypatch.setattr(search, "MOST_BYTES", 0)
    result = certify(written(tmp_path, model, halving))
    assert (result.proved, result.open) == (0, 1) and result.counterexample["level"] > 0.6


def test_a_constraint_that_breaks_only_between_samples_is_seen(tmp_path):
    """A ball thrown at `v` is back at the ground after one step, from a height of `v / 4`."""
    model = Model("ball", dt=1.0, horizon=1, ends=True)
    thrown = model.parameter("thrown", (0, 1))
    height, speed = model.state("height", start=0), model.state("speed", start=thrown)
    force = model.control("force", bounds=(-3, 3))
    model.derivative(height, speed)
    model.derivative(speed, force)
    model.cost(force**2 + height**2)
    model.constrain(height <= 0.15)
    result = certify(written(tmp_path, model, lambda s, p: -2 * p[0]))
    assert 0.599 < result.proved <= 0.6 and 0.399 < result.refuted <= 0.4
    assert "Nothing later is claimed" in " ".join(result.claim)


def test_a_deadline_counts_from_its_step_on(tmp_path):
    model, x = tank()
    model.constrain(ca.fabs(x) <= 0.1, after=3)
    result = certify(written(tmp_path, model, halving))
    assert 0.799 < result.proved <= 0.8 and 0.199 < result.refuted <= 0.2


def test_only_a_rewarded_stop_counts_where_there_is_one(tmp_path):
    """The level runs away from 0.2, and would rest there."""
    model, x = tank()
    model.stop_when(x >= 1.5, cost=-10)
    model.stop_when(x <= -1.5)
    result = certify(written(tmp_path, model, lambda s, p: 0.5 * (s[0] - 0.2)))
    assert 0.399 < result.proved <= 0.4 and 0.599 < result.refuted <= 0.6
    assert result.counterexample["level"] < 0.2 and "not its goal" in result.failure


def test_a_second_resting_point_is_not_home_unless_it_is_a_period_away(tmp_path):
    def dial(period):
        model = Model("dial", dt=1.0, horizon=30)
        x = model.state("angle", start=(-4, 4), period=period)
        u = model.control("turn", bounds=(-1, 1))
        model.next(x, x + u)
        model.cost((1 - ca.cos(x) if period else x**2) + u**2)
        return written(tmp_path, model, lambda s, p: -0.5 * ca.sin(s[0]))

    unwrapped = certify(dial(None))
    assert np.pi / 4 - 1e-3 < unwrapped.proved < np.pi / 4
    assert abs(unwrapped.counterexample["angle"]) > np.pi
    # The top of the circle is a resting point too, though an unstable one.
    assert 0.9999 < certify(dial(2 * np.pi)).proved < 1


def test_a_loop_that_rests_in_the_wrong_place_is_not_proved(tmp_path):
    result = certify(written(tmp_path, tank()[0], lambda s, p: 0.3 - 0.5 * s[0]))
    assert result.proved == 0 and not result.claim and "'level' far from" in result.obstacle


def test_an_offset_that_a_hidden_load_causes_is_stated_and_is_no_counterexample(tmp_path):
    """It rests at twice the load."""
    model = Model("tank", dt=1.0, horizon=20)
    x, u = model.state("level", start=(-1, 1)), model.control("pump", bounds=(-1, 1))
    model.next(x, x + u + model.uncertain("load", (-0.3, 0.3)))
    model.cost(x**2 + u**2)
    path = written(tmp_path, model, halving)
    hurried, result = certify(path, 1e-3), certify(path)
    assert hurried.proved == 0 and hurried.counterexample is None
    assert result.ok and "level from -0.61 to 0.61" in result.claim[-1]


def test_a_start_where_the_plant_is_undefined_is_not_proved(tmp_path):
    model, _ = tank(lambda x, u: x + u + 1e-12 / (x - 0.625))
    assert 0.9999 < certify(written(tmp_path, model, halving)).proved < 1


def test_noise_enters_as_a_bound_and_the_stated_set_holds_its_worst_case(tmp_path):
    """With `|w| ≤ 0.02` at each step, `x ← x / 2 + w` can get as far as 0.04, and no farther."""
    model = Model("tank", dt=1.0, horizon=20)
    x, u = model.state("level", start=(-1, 1)), model.control("pump", bounds=(-1, 1))
    model.next(x, x + u + model.noise("leak", std=0.01))
    model.cost(x**2 + u**2)
    result = certify(written(tmp_path, model, halving), sigmas=2)
    low, high = result.claim[-1].split("level from ")[1].split()[:3:2]
    assert result.ok and -0.1 < float(low) <= -0.04 and 0.04 <= float(high) < 0.1
    assert "within 2 standard deviations" in result.assumptions[-1]


def test_a_set_point_is_proved_with_a_load_an_integral_a_delay_and_a_rate_limit(tmp_path):
    model = Model("heater", dt=0.5, horizon=60, integrator="euler")
    model.delay(1)
    goal, load = model.parameter("goal", (-1, 1)), model.uncertain("load", (-0.3, 0.3))
    x, u = model.state("heat", start=(-1, 1)), model.control("power", bounds=(-4, 4), rate=1)
    model.derivative(x, u - x - 0.1 * x**3 + load)
    model.integral("sum", x - goal)
    model.cost((x - goal) ** 2 + 1e-3 * u**2)
    path = written(tmp_path, model, lambda s, p: p[0] - 0.4 * (s[0] - p[0]) - 0.15 * s[2])
    result = certify(path)
    low, high = result.claim[-1].split("heat from ")[1].split()[:3:2]
    assert result.ok and -0.1 < float(low) < 0 < float(high) < 0.1


def test_listed_starts_are_proved_one_by_one(tmp_path):
    model, x = tank()
    model.starts([[-1], [0.2], [0.4], [0.9]])
    model.constrain(x <= 0.3)
    result = certify(written(tmp_path, model, halving))
    assert (result.proved, result.refuted, result.counterexample) == (0.75, 0.25, {"level": 0.9})


def test_an_operation_with_no_enclosure_is_refused_by_name(tmp_path):
    path = written(tmp_path, tank()[0], lambda s, p: -ca.erfinv(0.4 * s[0]))
    assert "stage 'decide' uses 'erfinv'" in as_json("certify", path, status=2)["error"]
    path = written(tmp_path, tank(lambda x, u: x + ca.erfinv(u / 2))[0], halving)
    assert "model uses 'erfinv'" in as_json("certify", path, status=2)["error"]
    assert not path.with_suffix(".proof").exists()


def test_the_summary_says_what_failed_and_the_status_is_not_zero(tmp_path):
    model, x = tank()
    model.constrain(x <= 0.3)
    result = invoke("certify", written(tmp_path, model, halving), "--threads=1", "--seconds=4")
    assert result.exit_code == 1 and result.stdout.startswith("NOT proved")
    assert "79.99" in result.stdout and "vglgen simulate" in result.stdout


@pytest.mark.parametrize(
    "option", ["--seconds=0", "--seconds=nan", "--sigmas=-1", "--threads=0", "--precision=half"]
)
def test_a_bad_option_is_named(option, copied):
    assert option.split("=")[0].strip("-") in as_json("certify", copied, option, status=2)["error"]


def test_figures_are_never_rounded_in_their_own_favour():
    assert (percent(1 - 1e-15), percent(1.0), percent(0.0)) == ("99.9999%", "100%", "0%")
    assert (rounded(-0.01101, 2), rounded(0.01101, 2, up=True)) == ("-0.012", "0.012")


def test_a_stage_of_the_c_that_the_proof_does_not_know_is_refused_by_name(tmp_path, monkeypatch):
    def law(*arguments):
        made = ControlLaw(*arguments)
        made.stages.append(Limiter(made.system, made.actuators))
        made.stages[-1].name = "afterthought"
        return made

    path = written(tmp_path, tank()[0], halving)
    monkeypatch.setattr(routines, "ControlLaw", law)
    assert "stage 'afterthought'" in as_json("certify", path, status=2)["error"]


def test_build_proves_what_it_writes_and_the_report_shows_it(tmp_path):
    built = vglgen.build(tank()[0], tmp_path, certify=True)
    assert built.ok and built.proof.proved == 1 and valid_certificate(built.file)
    page = vglgen.report(built.file, targets=[], optimal=0).html.read_text(encoding="utf-8")
    assert "the proof follows" in page and 'id="proof"' in page


def test_build_trains_again_from_the_starts_that_are_not_proved(tmp_path, monkeypatch):
    lessons, train = [], building.train_controller
    monkeypatch.setattr(search, "_NEGLIGIBLE", 1e-3)
    monkeypatch.setattr(building, "_RETRAININGS", 1)
    monkeypatch.setattr(
        building, "train_controller", lambda *given: lessons.append(given[3]) or train(*given)
    )
    model, _ = tank(lambda x, u: 2 * x + u, start=(-1.1, 1.1))  # lost from beyond 1
    built = vglgen.build(model, tmp_path, certify=True)
    assert not built.ok and 0.8 < built.proof.proved < 1 / 1.1
    assert abs(lessons[0].states).min() > 0.9 and valid_certificate(built.file)
    assert not replayed(built.proof)["ok"]
