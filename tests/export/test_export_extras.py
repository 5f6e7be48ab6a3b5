"""The self-test, the example, and the CMake and Arduino packages."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from export_support import M4, WARNINGS, everything, run, saved, small, written

import vglgen
from vglgen.export.emulator import Emulator
from vglgen.export.targets import TARGETS, cross_compile
from vglgen.loop.drives import law_drive
from vglgen.loop.simulation import ReferencePlant

ARDUINO = """
#include <stdio.h>
struct { void begin(long) {} void println(const char *text) { puts(text); } } Serial;
unsigned long now;
unsigned long micros() { return now; }
void delay(int) { throw 1; }
#include "examples/Loop/Loop.ino"
int steps;
extern "C" int __real_everything_step(void *, void *, void *, void *);
extern "C" int __wrap_everything_step(void *c, void *x, void *p, void *u) {
    return steps++, __real_everything_step(c, x, p, u);
}
void run(int loops, int us) {
    for (steps = 0; loops--; loop()) now += us;
    printf("%d\\n", steps);
}
int main() { setup(); run(6, 25000); run(2, 500000); run(9, 1); }
"""
ON_AN_AVR = """
#include <avr/io.h>
#include <avr/sleep.h>
#include "everything_selftest.h"
int main(void) {
    char text[] = "result ?\\n";
    text[7] = '0' + everything_selftest();
    UCSR0B = 1 << TXEN0;
    for (char *c = text; *c; UDR0 = *c++) while (!(UCSR0A & 1 << UDRE0)) continue;
    sleep_mode();
}
"""
ARDUINO_CORE = Path("/usr/share/arduino/hardware/arduino/avr")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = saved(everything(), tmp_path_factory.mktemp("extras"))
    vglgen.emit_c(path, extras="selftest,example,cmake,arduino")
    return path.parent


def selftest_on_the_m4(folder, compiler=None):
    names = [f"everything{end}" for end in (".c", ".h", "_selftest.c", "_selftest.h")]
    sources = {name: (folder / name).read_bytes() for name in names}
    image = cross_compile(sources, ["everything_selftest"], TARGETS["cortex-m4"], compiler)
    return Emulator(image).call("everything_selftest")[0]


def test_the_selftest_tells_identical_from_rounded_from_wrong(folder, tmp_path):
    gcc = " ".join(["arm-none-eabi-gcc", *M4, *WARNINGS])
    assert selftest_on_the_m4(folder) == selftest_on_the_m4(folder, gcc) == 0
    fusing = f"{gcc} -ffp-contract=fast -U__FP_FAST_FMAF"  # which hides the file's pragma
    assert selftest_on_the_m4(folder, fusing) == 1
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


def test_a_cmake_project_that_enables_only_cpp_can_use_it(folder, tmp_path):
    (tmp_path / "main.cpp").write_text(
        '#include "everything_selftest.h"\nint main() { return everything_selftest(); }'
    )
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(mine LANGUAGES CXX)
        add_subdirectory("{folder}" controller)
        add_executable(mine main.cpp)
        target_link_libraries(mine PRIVATE everything::controller)""")
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build")
    run("cmake", "--build", tmp_path / "build")
    run(tmp_path / "build/mine")


def test_the_sketch_steps_once_per_sample_time_and_prints_only_trouble(folder, tmp_path):
    library = folder / "arduino/everything"
    (tmp_path / "main.cpp").write_text(ARDUINO)
    sources = [*(library / "src").glob("*.c"), "main.cpp", "-Wl,--wrap=everything_step"]
    run("gcc", f"-I{library}", f"-I{library}/src", *sources, "-lstdc++", folder=tmp_path)
    assert run(tmp_path / "a.out").splitlines() == ["3", "A sample was missed.", "2", "0"]
    assert "\nname=everything\n" in (library / "library.properties").read_text()


def test_an_uno_keeps_the_tables_in_flash_and_computes_the_same_bits(folder, tmp_path):
    library = folder / "arduino/everything"
    uno = ["-mmcu=atmega328p", "-DF_CPU=16000000L", "-Os", f"-I{library}/src"]
    (tmp_path / "main.c").write_text(ON_AN_AVR)
    sources = [*(library / "src").glob("*.c"), "main.c"]
    run("avr-gcc", *uno, "-std=gnu11", "-flto", *sources, "-o", "a.elf", folder=tmp_path)
    _, data, zeroed = map(int, run("avr-size", tmp_path / "a.elf").splitlines()[1].split()[:3])
    assert data + zeroed < 32
    assert "result 0" in run("simavr", "-m", "atmega328p", "-f", "16000000", tmp_path / "a.elf")
    core = [f"-I{ARDUINO_CORE}/{part}" for part in ("cores/arduino", "variants/standard")]
    sketch = ["-include", "Arduino.h", "-x", "c++", library / "examples/Loop/Loop.ino"]
    run("avr-g++", *uno, *core, "-std=gnu++11", "-Wall", "-Werror", "-fsyntax-only", *sketch)


@pytest.mark.parametrize(("unit", "line"), [("h", "= 360000000UL;"), ("step", "#error")])
def test_the_sketch_converts_the_unit_of_time_or_asks_for_the_period(tmp_path, unit, line):
    controller = replace(small(), problem=replace(small().problem, time_unit=unit))
    vglgen.emit_c(saved(controller, tmp_path), extras="arduino")
    assert line in (tmp_path / "arduino/small/examples/Loop/Loop.ino").read_text()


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
