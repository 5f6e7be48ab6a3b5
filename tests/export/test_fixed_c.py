"""The controller in fixed point: its C, its audit and its packages."""

import io
import re
from dataclasses import replace
from functools import cache

import casadi as ca
import fmpy
import numpy as np
import pytest
from export_support import WARNINGS, compiled, everything, integrator, run, saved, with_policy
from export_support import written as written_in
from running import as_json, invoke

import vglgen
from benchmarks.fixed.avr import on_avr
from benchmarks.fixed.soak import soak
from vglgen.analysis.constant_gain import with_constant_gain
from vglgen.audit.audit import audit
from vglgen.export.fixed import auditing
from vglgen.export.fixed.auditing import IntegerLoop, integer_audit
from vglgen.export.footprint import footprint
from vglgen.export.source import encoded_source
from vglgen.export.verification import verify_sources
from vglgen.loop.drives import law_drive
from vglgen.loop.simulation import ReferencePlant
from vglgen.saved.file import load


@cache
def switching():
    """Levels with a dwell, and a preview, behind a dead time."""
    model = vglgen.Model("switching", dt=0.01, horizon=150)
    x = model.state("x", start=(-1, 1))
    goal = model.parameter("goal", (-0.3, 0.3), rate=0.05, preview=3)
    relay = model.control("relay", levels=(-0.7, 0.1, 0.9), dwell=3)
    trim = model.control("trim", bounds=(-0.1, 0.3), rate=0.07)
    model.delay(70)
    model.derivative(x, relay + trim - x)
    model.cost((x - goal) ** 2 + 0.1 * trim**2)
    return with_policy(model, lambda _, s, p: ca.vertcat(3 * (p[0] + p[3] - s[0]), -s[0]))


def sensed():
    model = vglgen.Model("sensed", dt=0.05, horizon=60)
    load = model.uncertain("load", (-0.3, 0.3))
    angle = model.state("angle", start=(-1, 1), period=2 * np.pi)
    spin = model.state("spin", start=(-0.5, 0.5))
    torque = model.control("torque", bounds=(-3, 3))
    model.derivative(angle, spin)
    model.derivative(spin, torque + load - ca.sin(angle))
    model.measure("encoder", angle, std=0.003, period=2 * np.pi)
    model.cost(1 - ca.cos(angle) + 0.1 * spin**2 + 0.01 * torque**2)
    return with_policy(model, lambda _, s, p: -4 * ca.sin(s[0]) - 3 * s[1] - p[0], reach=4)


@cache
def estimating():
    controller = sensed()
    return replace(controller, problem=with_constant_gain(controller.problem))


@cache
def regulator():
    return with_policy(integrator("regulator"), lambda _, s, p: -s[0], reach=2)


CONTROLLERS = [everything, switching, estimating]


@pytest.mark.parametrize("make", CONTROLLERS)
def test_it_flies_as_python_does_with_the_same_bits_on_every_core(make):
    sources = encoded_source(make(), "fixed")
    found = verify_sources(make(), sources, "fixed")
    assert found.command_error < 1e-3 and found.cost == pytest.approx(found.python_cost, rel=3e-3)
    # These link no library, so there is no software float or division in them.
    for target in ("cortex-m0", "cortex-m3", "cortex-m4", "rv32") if make is everything else ():
        assert footprint(make(), target, "fixed", sources, effort=0.03).steps >= 8


@pytest.mark.parametrize("make", CONTROLLERS)
def test_any_bits_keep_the_limits_with_no_undefined_behaviour(make):
    assert soak(make(), 50_000, "undefined,address") == ""


@pytest.mark.parametrize("make", [everything, estimating])
def test_an_avr_gives_the_same_bits_with_its_tables_in_flash(make):
    found = on_avr(make())
    assert found.same_bits and found.static_ram == 4 * len(make().problem.told)  # `vgl_nominal`


@pytest.mark.parametrize("make", [*CONTROLLERS, regulator])
def test_the_c_has_no_warning_no_float_and_no_division(make, tmp_path):
    source = written_in(make(), tmp_path, "fixed")
    for compiler in ("gcc -std=c99", "clang -std=c99", "g++ -x c++"):
        assert run(*compiler.split(), *WARNINGS, "-Wshadow", "-fsyntax-only", source) == ""
    code = re.sub(r"/\*.*?\*/", "", source.read_text(), flags=re.DOTALL)
    assert not re.search(r"float|double|int64|[/%]|\d\.\d", code)


def test_a_caller_needs_only_the_shifts_in_the_header(tmp_path):
    source = written_in(regulator(), tmp_path, "fixed")
    (tmp_path / "main.c").write_text("""
        #include <math.h>
        #include <stdio.h>
        #include "regulator.h"
        int main(void) {
            const int xs[] = REGULATOR_X_SHIFTS, us[] = REGULATOR_U_SHIFTS;
            const int32_t tried[] = {ldexp(0.3, xs[0]), REGULATOR_NO_VALUE, INT32_MAX, -INT32_MAX};
            regulator_t c;
            regulator_reset(&c, 0);
            for (int k = 0; k < 4; k++) {
                int32_t u[1];
                const int flags = regulator_step(&c, &tried[k], 0, u);
                printf("%.6f %d\\n", ldexp(u[0], -us[0]), flags);
            }
        }""")
    run("gcc", "main.c", source, "-lm", folder=tmp_path)
    found = np.loadtxt(io.StringIO(run(tmp_path / "a.out")))
    assert found.tolist() == [[-0.3, 0], [-0.3, 1], [-1, 2], [1, 2]]


def test_an_angle_may_make_many_turns():
    controller, x = compiled(everything(), "fixed"), np.array([0.3, -0.2, 1.0])
    turns = np.array([0, 3, -250, 250, 300])
    controller.reset(len(turns))
    u, flags = controller.step(x + np.outer(2 * np.pi * turns, [0, 0, 1]), np.zeros(1))
    assert flags.tolist() == [0, 0, 0, 0, 2]
    np.testing.assert_allclose(u[1:4], u[[0, 0, 0]], atol=1e-3)


def test_an_estimated_angle_may_turn_for_ever():
    """The C in double keeps count of the turns."""
    angles = np.cumsum(np.minimum(0.002 * np.arange(2500), 1.0))
    estimates = []
    for precision in ("double", "fixed"):
        controller = compiled(estimating(), precision)
        for angle in angles:
            controller.step(np.array([angle % (2 * np.pi)]), np.zeros(0))
        estimates.append(controller.estimates()[0])
    turns = (estimates[0][0] - estimates[1][0]) / (2 * np.pi)
    assert estimates[0][0] > 300 * 2 * np.pi and turns == pytest.approx(256, abs=1e-3)
    assert estimates[1][1] == pytest.approx(estimates[0][1], abs=1e-2)


def test_missing_and_wild_readings_are_treated_as_in_float():
    readings = 0.2 + 0.003 * np.random.default_rng(0).standard_normal(150)
    readings[[20, 21, *range(60, 100)]], readings[40], readings[110:] = np.nan, 2.5, -1.0
    results = []
    for precision in ("double", "fixed"):
        controller, rows = compiled(estimating(), precision), []
        for reading in readings:
            u, flags = controller.step(np.array([reading]), np.zeros(0))
            rows.append([*flags, *u[0], *controller.estimates()[0]])
        results.append(np.array(rows))
    assert 4 in results[0][:, 0]
    np.testing.assert_allclose(*results, atol=5e-3)


def test_a_kalman_filter_and_a_proof_are_refused_by_name(tmp_path):
    with pytest.raises(vglgen.InputError, match="Kalman filter.*constant gain"):
        vglgen.emit_c(saved(sensed(), tmp_path), "fixed")
    with pytest.raises(vglgen.InputError, match="not fixed point"):
        vglgen.certify(saved(regulator(), tmp_path), precision="fixed")


@pytest.mark.parametrize("make", CONTROLLERS)
def test_the_audits_runs_are_those_of_one_unbroken_run_of_the_c(make):
    controller, system = make(), make().system
    episodes = system.sample(np.random.default_rng(0), 4).lasting(160)
    host = compiled(controller, "fixed")
    host.reset(4)
    expected = ReferencePlant(system).run(episodes, host.drive).states[-1, : system.nx]
    loop = IntegerLoop(controller, encoded_source(controller, "fixed"), system)
    first = loop(episodes.lasting(85), controller.weights)
    second = loop(replace(episodes, start=first.final).lasting(75), controller.weights)
    whole = loop(episodes, controller.weights)
    assert (second.final == whole.final).all()
    np.testing.assert_allclose(whole.final[: system.nx], expected, rtol=1e-4, atol=1e-4)


def coarse(sources, kept, offset):
    """With a reading of x that has lost most of its bits."""
    text, shift = sources["regulator.c"].decode(), 28 - kept
    rounded = f"(((x[REGULATOR_X_X] >> {shift}) * (1 << {shift})) + {offset << (shift - 1)})"
    assert "-x[REGULATOR_X_X]" in text
    return sources | {"regulator.c": text.replace("-x[REGULATOR_X_X]", f"-{rounded}").encode()}


@pytest.mark.parametrize(
    ("offset", "kind"), [(0, "rests in the wrong place"), (1, "never settles")]
)
def test_the_audit_finds_a_dead_band_and_a_limit_cycle_from_rounding(offset, kind):
    controller, sources = regulator(), encoded_source(regulator(), "fixed")
    failures = integer_audit(controller, coarse(sources, 3, offset)).verdict.failures
    assert kind in [failure.kind for failure in failures]


def test_no_c_is_written_if_only_the_integers_fail_their_audit(tmp_path, monkeypatch):
    own = regulator()
    own = replace(own, record=replace(own.record, settings={"method": "auto"}))
    assert audit(own.system, own.policy, own.weights).verdict.passed
    monkeypatch.setattr(auditing, "integer_audit", lambda c, s: integer_audit(c, coarse(s, 3, 0)))
    with pytest.raises(vglgen.CheckFailed, match="(?s)failed its audit.*the fixed-point C"):
        vglgen.emit_c(saved(own, tmp_path), "fixed")
    assert not list(tmp_path.glob("*.[ch]"))


def test_it_rounds_more_finely_where_that_passes_and_every_command_follows(
    lander_file, tmp_path, monkeypatch
):
    path, x = saved(load(lander_file), tmp_path), [[20, v, 45] for v in np.linspace(-9, 0, 400)]
    exact = vglgen.Controller(path, "double")(x)
    before = abs(vglgen.Controller(path, "fixed")(x) - exact).max()
    monkeypatch.setattr(auditing, "_MOST_ADDED_COST", -1.0)
    assert vglgen.emit_c(path, "fixed").verdict.passed
    assert "#define LANDER_FINE 1" in (tmp_path / "lander.h").read_text()
    assert abs(vglgen.Controller(path, "fixed")(x) - exact).max() < before
    assert vglgen.verify(path).verdict.passed


def test_build_trains_on_where_only_the_integers_fail(tmp_path, monkeypatch):
    judged = []

    def spoiled_at_first(controller, sources):
        judged.append(controller)
        if controller.record.settings["seed"] == 0:
            text = sources["regulator.c"].replace(b"vgl_accept(x[", b"vgl_accept(50000000 + x[")
            sources = sources | {"regulator.c": text}
        return integer_audit(controller, sources)

    monkeypatch.setattr(auditing, "integer_audit", spoiled_at_first)
    model = integrator("regulator")
    built = vglgen.build(model, tmp_path, precision="fixed", hidden=(0,), threads=1)
    assert [each.record.settings["seed"] for each in judged] == [0, 0, 0, 1]
    assert built.emitted.verdict.passed
    assert load(built.file).record.settings["seed"] == 1


@pytest.fixture(scope="module")
def folder(tmp_path_factory, lander_file):
    path = saved(load(lander_file), tmp_path_factory.mktemp("fixed"))
    answer = as_json(
        "emit-c", path, "--precision=fixed", "--with=selftest,example,cmake,arduino,fmu"
    )
    assert answer["verdict"]["passed"] and "fixed-point C" in answer["verdict"]["tried"][0]
    return path.parent


def test_the_other_commands_take_the_precision_from_the_header(folder):
    assert vglgen.verify(folder / "lander.vgl").precision == "fixed"
    found = vglgen.evaluate(folder / "lander.vgl", optimal=1)
    assert found.ok and "fixed-point C" in found.verdict.tried[0] and found.gap.mean < 0.01
    report = vglgen.report(folder / "lander.vgl", targets=["cortex-m0"], optimal=0)
    assert report.ok and report.footprints[0].most_instructions < 5000


def test_a_core_with_no_fpu_is_told_what_fixed_point_would_save(lander_file, tmp_path):
    path = saved(load(lander_file), tmp_path)
    text = invoke("emit-c", path, "--target=cortex-m0").stdout
    assert (
        float(re.search(r"--precision fixed would take \d+ instructions, (\S+) times", text)[1])
        > 20
    )


def test_cmake_builds_the_selftest_and_an_example_that_flies_as_python_does(folder, tmp_path):
    run("cmake", "-S", folder, "-B", tmp_path, f"-DCMAKE_C_FLAGS={' '.join(WARNINGS)}")
    run("cmake", "--build", tmp_path)
    rows = np.loadtxt(io.StringIO(run(tmp_path / "lander_example")), delimiter=",", skiprows=1)
    own = load(folder / "lander.vgl")
    episode = own.system.sample(np.random.default_rng(2**62), 1)
    expected = ReferencePlant(own.system).run(episode, law_drive(own.loop.law))
    np.testing.assert_allclose(rows[:, 1:4], expected.states[:-1, :, 0], atol=1e-2)

    (tmp_path / "main.c").write_text(
        '#include "lander_selftest.h"\nint main(void) { return lander_selftest(); }'
    )
    build = "gcc", f"-I{folder}", "main.c", folder / "lander_selftest.c"
    run(*build, folder / "lander.c", folder=tmp_path)
    run(tmp_path / "a.out")
    run(
        *build,
        written_in(replace(own, weights=own.weights * 1.01), tmp_path, "fixed"),
        folder=tmp_path,
    )
    with pytest.raises(AssertionError):
        run(tmp_path / "a.out")


def test_the_arduino_sketch_compiles(folder):
    library, core = folder / "arduino/lander", "/usr/share/arduino/hardware/arduino/avr"
    folders = [f"-I{core}/cores/arduino", f"-I{core}/variants/standard", f"-I{library}/src"]
    flags = ["-mmcu=atmega328p", "-DF_CPU=16000000L", "-Os", "-std=gnu++11", "-Wall", "-Werror"]
    sketch = ["-include", "Arduino.h", "-x", "c++", library / "examples/Loop/Loop.ino"]
    assert run("avr-g++", *flags, *folders, "-fsyntax-only", *sketch) == ""


def test_the_fmu_and_python_take_reals_and_run_the_integers(folder):
    speeds = np.linspace(-9, 0, 200)
    thrusts = vglgen.Controller(folder / "lander.vgl")([[20, v, 45] for v in speeds])[:, 0]
    x = {"x_height": 20.0, "x_speed": speeds[abs(thrusts - 0.5).argmin()], "x_fuel": 45.0}
    fixed, double = (
        vglgen.Controller(folder / "lander.vgl", precision)([*x.values()])[0]
        for precision in ("fixed", "double")
    )
    assert 0 < abs(fixed - double) < 2e-3
    result = fmpy.simulate_fmu(folder / "lander.fmu", stop_time=2, start_values=x)
    assert result["u_thrust"][-1] == fixed
