"""The self-test, the example, and the CMake, Arduino and FMI packages."""

import io
import shutil
import zipfile
from dataclasses import replace

import fmpy
import numpy as np
import pytest
from export_support import M4, WARNINGS, everything, run, saved, small, written
from fmpy.fmi2 import FMU2Slave
from fmpy.validation import validate_fmu

import vglgen
from vglgen.export.emulator import Emulator
from vglgen.export.targets import TARGETS, cross_compile
from vglgen.loop.simulation import ReferencePlant, law_drive

ARDUINO = """
#include <stdio.h>
struct { void begin(long) {} void print(float v, int) { printf("%g", v); }
         void print(char c) { putchar(c); } void println(int v) { printf("%d\\n", v); }
         void println(const char *) { throw 1; } } Serial;
unsigned long micros() { static unsigned long now; return now += 25000; }
void delay(int) {}
#include "examples/Loop/Loop.ino"
int main() { setup(); for (int i = 0; i < 6; i++) loop(); }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = saved(everything(), tmp_path_factory.mktemp("extras"))
    vglgen.emit_c(path, extras="selftest,example,cmake,arduino,fmu")
    return path.parent


def selftest_on_the_m4(folder, compiler=None):
    names = [f"everything{end}" for end in (".c", ".h", "_selftest.c", "_selftest.h")]
    sources = {name: (folder / name).read_bytes() for name in names}
    image = cross_compile(sources, ["everything_selftest"], TARGETS["cortex-m4"], compiler)
    return Emulator(image).call("everything_selftest")[0]


def test_the_selftest_tells_identical_from_rounded_from_wrong(folder, tmp_path):
    gcc = " ".join(["arm-none-eabi-gcc", *M4, *WARNINGS])
    assert selftest_on_the_m4(folder) == selftest_on_the_m4(folder, gcc) == 0
    assert selftest_on_the_m4(folder, f"{gcc} -ffp-contract=fast") == 1
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    written(replace(everything(), weights=everything().weights * 1.01), tmp_path)
    assert selftest_on_the_m4(tmp_path) == 2


def test_cmake_builds_the_example_which_flies_as_python_does(folder, tmp_path):
    run("cmake", "-S", folder, "-B", tmp_path, f"-DCMAKE_C_FLAGS={' '.join(WARNINGS)}")
    run("cmake", "--build", tmp_path)
    rows = np.loadtxt(io.StringIO(run(tmp_path / "everything_example")), delimiter=",", skiprows=1)
    system = everything().system
    episode = system.sample(np.random.default_rng(2**62), 1)
    expected = ReferencePlant(system).run(episode, law_drive(everything().loop.law))
    np.testing.assert_allclose(rows[:, 1:4], expected.states[:-1, :3, 0], atol=1e-4)
    np.testing.assert_allclose(rows[:, 4:7], expected.commands[:, :, 0], atol=1e-4)


def test_the_arduino_sketch_builds_and_steps_once_per_sample_time(folder, tmp_path):
    library = folder / "arduino/everything"
    (tmp_path / "main.cpp").write_text(ARDUINO)
    sources = [*(library / "src").glob("*.c"), "main.cpp"]
    run("gcc", f"-I{library}", f"-I{library}/src", *sources, "-lstdc++", folder=tmp_path)
    assert [line.split()[-1] for line in run(tmp_path / "a.out").splitlines()] == ["0"] * 3
    assert "\nname=everything\n" in (library / "library.properties").read_text()


@pytest.mark.parametrize(("unit", "line"), [("h", "= 360000000UL;"), ("step", "#error")])
def test_the_sketch_converts_the_unit_of_time_or_asks_for_the_period(tmp_path, unit, line):
    controller = replace(small(), problem=replace(small().problem, time_unit=unit))
    vglgen.emit_c(saved(controller, tmp_path), extras="arduino")
    assert line in (tmp_path / "arduino/small/examples/Loop/Loop.ino").read_text()


@pytest.mark.parametrize("steps_per_sample", [1, 4])
def test_fmpy_validates_the_fmu_and_simulates_the_same_commands(folder, steps_per_sample):
    file, dt = str(folder / "everything.fmu"), everything().problem.dt
    assert validate_fmu(file) == []
    values = np.random.default_rng(0).uniform(-1, 1, (10, 4))
    names = ["x_x_0", "x_x_1", "x_angle", "p_goal"]
    # Each value holds from just before its sampling instant until just before the next.
    times = (np.arange(10)[:, None] + [-0.01, 0.98]).ravel() * dt
    signals = np.rec.fromarrays([times, *values.repeat(2, axis=0).T], names=["time", *names])
    result = fmpy.simulate_fmu(
        file, stop_time=10 * dt, output_interval=dt / steps_per_sample, input=signals
    )
    controller = vglgen.Controller(folder / "everything.vgl")
    expected = [controller(row[:3], row[3:]).tolist() for row in values]
    held = result[["u_force_0", "u_force_1", "u_torque"]][1::steps_per_sample][:10]
    assert [list(row) for row in held.tolist()] == expected


def test_the_fmu_answers_new_inputs_without_a_step_of_delay(folder, tmp_path):
    file = folder / "everything.fmu"
    unit = FMU2Slave(
        guid=fmpy.read_model_description(file).guid,
        unzipDirectory=fmpy.extract(file, tmp_path),
        modelIdentifier="everything",
    )
    unit.instantiate()
    unit.setupExperiment(startTime=3.0)
    unit.enterInitializationMode()
    unit.exitInitializationMode()
    controller = vglgen.Controller(folder / "everything.vgl")
    for k, x in enumerate([[0.1, 0.2, 0.3], [np.nan, 0, 0], [-0.5, 0.4, 1]]):
        unit.setReal([0, 1, 2, 3], [*x, 0.5])
        assert unit.getReal([4, 5, 6]) == unit.getReal([4, 5, 6]) == controller(x, 0.5).tolist()
        assert unit.getInteger([0]) == [controller.flags]
        unit.doStep(3.0 + k * controller.dt, controller.dt)
    unit.freeInstance()
    assert "binaries/win64/everything.dll" in zipfile.ZipFile(file).namelist()
    run("gcc", "-std=c99", *WARNINGS, "-fsyntax-only", tmp_path / "sources/everything_fmu.c")


def test_extras_on_disk_follow_a_new_controller_and_a_users_cmake_file_is_left(tmp_path):
    vglgen.emit_c(saved(small(), tmp_path), extras=["arduino"])
    (tmp_path / "CMakeLists.txt").write_text("project(mine)\n")
    vglgen.emit_c(saved(replace(small(), weights=small().weights / 2), tmp_path))
    assert (tmp_path / "arduino/small/src/small.c").read_text() == (
        tmp_path / "small.c"
    ).read_text()
    assert (tmp_path / "CMakeLists.txt").read_text() == "project(mine)\n"
    (backup,) = vglgen.emit_c(tmp_path / "small.vgl", extras="cmake").backups
    assert backup.read_text() == "project(mine)\n"
