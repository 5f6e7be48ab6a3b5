import base64
import csv
import hashlib
import io
import re
import shlex
import shutil

import control
import numpy as np
import pytest
from evidence_support import (
    DT,
    GAIN,
    HORIZON,
    MODEL,
    PLANT,
    Q,
    R,
    command,
    quick_report,
    stick,
    stick_controller,
)
from export_support import saved, with_policy

import vglgen
from benchmarks.browser import chromium
from vglgen.evidence.bench import Bench
from vglgen.evidence.faults import degradations
from vglgen.evidence.maps import state_map
from vglgen.saved.file import load


@pytest.fixture(scope="module")
def browse():
    with chromium() as open_file:
        yield open_file


def texts(result, level):
    return " ".join(reason.text for reason in result.reasons if reason.level == level)


def test_an_optimal_controller_passes_and_its_report_is_whole(tmp_path, browse):
    file = stick_controller(tmp_path)
    result = quick_report(file, targets=["cortex-m4"])
    assert (result.verdict, result.success, result.html) == ("pass", 1, tmp_path / "stick.html")
    assert abs(result.gap.mean) < 1e-4 and result.footprints[0].target == "cortex-m4"
    expected = control.margin(control.ss(PLANT.A, PLANT.B, GAIN, 0, DT))[1]
    assert result.margins[0].phase == pytest.approx(expected, rel=1e-5)

    page, complaints = browse(result.html)
    assert complaints == []
    assert page.locator("section").evaluate_all("all => all.map(each => each.id)") == [
        *("verdict", "responses", "tracking", "maps", "worst", "constraints", "margins"),
        *("degradation", "footprint", "provenance"),
    ]
    labels = set(page.locator("svg text").all_text_contents())
    assert {"time (s)", "spin (rad/s)", "torque (N m)", "clipped LQR", "optimum (IPOPT)"} <= labels
    text = page.inner_text("body")
    # 0.05 ** (1 / 1024) is 0.99708.
    assert "1024 sampled episodes succeed within the horizon, so the rate is at least 99.7%" in text
    assert f"{expected:.3g}" in page.inner_text("#margins table")
    assert hashlib.sha256(file.read_bytes()).hexdigest() in text


def test_the_report_of_a_trained_controller_without_a_resting_point(lander_file, tmp_path, browse):
    result = quick_report(shutil.copy(lander_file, tmp_path), pairs=["fuel,height"])
    page, complaints = browse(result.html)
    assert complaints == [] and result.ok and result.margins == []
    assert "mean cost" in page.locator("#learning svg").text_content()
    assert "fuel" in page.locator("#maps svg").text_content()


def test_a_delay_that_destabilises_a_trained_controller_fails_the_verdict(tmp_path, browse):
    (tmp_path / "stick.py").write_text(MODEL)
    (tmp_path / "late.py").write_text(MODEL + "model.delay(4)")
    file = vglgen.train(tmp_path / "stick.py", out=tmp_path).file
    options = "--target", "none", "--optimal", "1", "--json"
    status, own = command("report", file, *options)
    assert (status, own["ok"]) == (0, True) and own["margins"][0]["delay"] < 4 * DT
    (delayed,) = (each for each in own["degradations"] if each["level"] == "4 steps")
    assert delayed["success"] < 0.1

    status, late = command("report", file, "--plant", tmp_path / "late.py", *options)
    assert (status, late["ok"], late["verdict"], late["margins"]) == (1, False, "fail", [])
    assert late["html"] != own["html"] and np.hypot(*late["poles"][0]) > 1
    page, complaints = browse(tmp_path / "stick_on_stick.html")
    verdict = page.inner_text("#verdict")
    assert complaints == [] and "Verdict: Fail" in verdict and "'angle' runs away" in verdict


def test_a_controller_that_overflows_still_gets_a_report(tmp_path, browse):
    model = vglgen.Model("runaway", dt=0.1, horizon=30)
    x, u = model.state("x", (-2, 2)), model.control("u", (-1, 1))
    model.next(x, x**3 + u)
    model.cost(x**2 + u**2)
    result = quick_report(saved(with_policy(model, lambda _, s, p: 0 * s), tmp_path), optimal=2)
    assert re.search(
        r"'x' runs away or turns to NaN from (4[5-9]|5[0-4])\.\d%", texts(result, "fail")
    )
    assert result.success == pytest.approx(0.5, abs=0.05) and browse(result.html)[1] == []


def test_a_costly_controller_and_stale_c_each_fail(tmp_path):
    vglgen.emit_c(stick_controller(tmp_path), "double")
    result = quick_report(stick_controller(tmp_path, gain=GAIN * [1, 3]))
    assert "where other commands cost" in texts(result, "fail")
    assert "above IPOPT's optimum" in texts(result, "caution")
    assert "The C fails verification" in texts(result, "fail")
    assert "Clipped LQR costs less" in texts(result, "caution")
    assert "compiled double C" in result.html.read_text()


def test_a_gap_that_may_pay_for_noise_fails_only_on_request(tmp_path):
    file = stick_controller(tmp_path, "model.sensor(angle, std=1e-4)", GAIN * [1, 3])
    result = quick_report(file, max_gap=0.1)
    assert "at most 10% is allowed" in texts(result, "fail")
    assert "pays for noise" in texts(quick_report(file), "caution")


def test_a_slow_loop_is_a_caution_unless_success_is_required(tmp_path):
    file = stick_controller(tmp_path, "model.horizon = 10")
    slow = quick_report(file, optimal=0)
    assert slow.verdict == "caution" and "succeed within the horizon" in texts(slow, "caution")
    assert "At least 90% must" in texts(quick_report(file, optimal=0, min_success=0.9), "fail")


@pytest.mark.parametrize(("goal", "missed"), [(-0.8, 10), (2, 100)])
def test_a_missed_goal_fails_with_the_share_of_the_starts(tmp_path, goal, missed):
    model = vglgen.Model("creep", dt=1, horizon=3)
    x, u = model.state("x", (-1, 1)), model.control("u", (-1, 1))
    model.next(x, x + 1e-3 * u)
    model.cost(1 + u**2)
    model.stop_when(x >= goal, cost=-10)
    result = quick_report(saved(with_policy(model, lambda _, s, p: 0 * s), tmp_path))
    share = re.search(r"does not reach the stop that pays from ([\d.]+)%", texts(result, "fail"))
    assert float(share[1]) == pytest.approx(missed, abs=3)


def test_the_worst_start_replays_with_its_noise(tmp_path, browse):
    more = "model.sensor(angle, std=0.01); model.constrain(spin <= 1.5)"
    result = quick_report(stick_controller(tmp_path, more), seed=3)
    page, complaints = browse(result.html)
    status, run = command(*shlex.split(page.inner_text("#replay"))[1:], "--json")
    shown = page.locator("#worst tr").nth(2).locator("td").first.inner_text()
    assert (complaints, status, f"{run['cost']:.5g}") == ([], 1, shown)

    link = page.get_attribute("#worst a", "href")
    (tmp_path / "worst.csv").write_bytes(base64.b64decode(link.partition(",")[2]))
    again = quick_report(result.file, starts=tmp_path / "worst.csv", optimal=0)
    assert vglgen.simulate_loop(result.file, starts=tmp_path / "worst.csv").start == run["start"]
    assert "spin <= 1.5" in page.inner_text("#constraints")
    assert "of the 5 given starts the loop fails" in texts(again, "fail")
    assert "95% confidence" not in again.html.read_text()


def test_markup_and_formulas_in_a_model_stay_text(tmp_path, browse):
    markup, formula = "</text><img src=x onerror=alert(1)>", "=2+5*cmd|' /C calc'!A0"
    model = vglgen.Model("texts", 0.1, 20, description=f"<script>alert(1)</script>{formula}")
    x = model.state(markup, (-1, 1), unit="$\\frac{$")
    y = model.state(formula, (-1, 1), unit="<b>温度</b>")
    u = model.control("_{{ 7*7 }}", (-1, 1), unit="&amp;")
    model.next(x, x + 0.1 * u)
    model.next(y, y / 2)
    model.cost(x**2 + y**2 + u**2)
    model.constrain(x <= 5)
    file = saved(with_policy(model, lambda _, s, p: -s[0]), tmp_path)
    page, complaints = browse(quick_report(file).html)
    assert complaints == [] and page.locator("script, img, table b, svg b").count() == 0
    assert page.inner_text("#description") == model.description
    table = page.inner_text("#worst table")
    assert markup in table and f"{formula} (<b>温度</b>)" in table
    drawn = "".join(page.locator("#responses text").all_text_contents())
    assert "($\\frac{$)" in drawn and "_{{ 7*7 }}" in drawn and "(&amp;)" in drawn

    worst = base64.b64decode(page.get_attribute("#worst a", "href").partition(",")[2])
    for content in (worst, vglgen.simulate_loop(file).csv.read_bytes()):
        header = next(csv.reader(io.StringIO(content.decode("utf-8-sig"))))
        assert f"'{formula} (<b>温度</b>)" in header


def linear_cost(episodes, a=PLANT.A, gain=1.0, delay=0):
    x, line, cost = episodes.start, [0] * delay, 0
    for _ in range(HORIZON):
        line.append((-GAIN @ x)[0])
        u = line.pop(0)
        cost += np.einsum("in,ij,jn->n", x, Q, x) + R * u**2
        x = a @ x + PLANT.B * gain * u
    return cost


def test_faults_and_maps_match_a_simulation_by_hand(tmp_path):
    drift = "model._dynamics[1] += (model.uncertain('drag', (0, 0.02)) - 0.01) * spin"
    bench = Bench(load(stick_controller(tmp_path, drift)))
    episodes = bench.system.sample(np.random.default_rng(0), 16)
    episodes.context[:] = [[0], [0.01]]
    costs = {(each.fault, each.level): each.cost for each in degradations(bench, episodes)}
    for key, expected in {
        ("none", ""): linear_cost(episodes),
        ("actuator gain", "× 0.8"): linear_cost(episodes, gain=0.8),
        ("added delay", "1 step"): linear_cost(episodes, delay=1),
        ("uncertain drag", "0.03"): linear_cost(episodes, PLANT.A + np.diag([0, 0.02])),
    }.items():
        assert costs[key] == pytest.approx(expected.mean(), rel=1e-5)
    assert costs["none", ""] < costs["sensor noise", "5.0%"]

    found = state_map(bench, (1, 0))
    spin, angle = np.meshgrid(*found.axes)
    np.testing.assert_allclose(
        found.commands[0], -GAIN[0, 0] * angle - GAIN[0, 1] * spin, atol=1e-5
    )
    starts = np.array([angle.ravel(), spin.ravel()])
    grid = bench.system.sample(np.random.default_rng(0), spin.size, starts)
    np.testing.assert_allclose(found.costs.ravel(), linear_cost(grid), rtol=1e-5, atol=1e-9)


def test_a_wrong_parameter_and_a_finer_integrator_change_the_plant():
    model = vglgen.Model("decay", dt=0.5, horizon=1, integrator="euler")
    rate, x, u = model.parameter("rate", 1), model.state("x", 1), model.control("u", (-1, 1))
    model.derivative(x, u - rate * x)
    model.terminal_cost(x)
    bench = Bench(with_policy(model, lambda _, s, p: 0 * s))
    found = degradations(bench, bench.system.sample(np.random.default_rng(0), 1))
    costs = {(each.fault, each.level): each.cost for each in found}
    assert costs["parameter rate", "+20%"] == pytest.approx(1 - 0.5 * 1.2)
    assert costs["actuator offset", "+10%"] == pytest.approx(0.5 + 0.5 * 0.1)
    assert costs["finer integrator", "rk4, 4 substeps"] == pytest.approx(np.exp(-0.5), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": ["angle,speed"]}, "The states are: angle, spin"),
        ({"targets": ["z80"]}, "must be one of"),
        ({"min_success": 95}, "from 0 to 1"),
        ({"max_gap": float("nan")}, "at least 0"),
        ({"out": "stick.vgl"}, "must name an .html"),
        ({"plant": stick("model.dt = 1")}, "same dt"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(vglgen.InputError, match=message):
        vglgen.report(stick_controller(tmp_path), **options)
