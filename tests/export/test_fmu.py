"""The FMU, driven in the orders that FMI 2.0 allows."""

import ctypes
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import fmpy
import numpy as np
import pytest
from export_support import WARNINGS, everything, integrator, run, saved, small, with_policy
from fmpy import fmi2
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

import vglgen

INPUTS, OUTPUTS = [0, 1, 2, 3], [4, 5, 6]
SAMPLES = [[0.1, 0.2, 0.3, 0.5], [np.nan, 0, 0, 0.5], [-0.5, 0.4, 1, 0.2], [0.3, 0, -1, 0.2]]


def exported(controller, folder):
    vglgen.emit_c(saved(controller, folder), extras="fmu")
    return folder / f"{controller.problem.name}.fmu"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return exported(everything(), tmp_path_factory.mktemp("fmu"))


def instance(file, folder, kind=fmi2.FMU2Slave, start=0.0, log=None, guid=None):
    """An initialised unit. Its log gets the name, status and text of each message."""
    unit = kind(
        guid=guid or fmpy.read_model_description(file).guid,
        unzipDirectory=fmpy.extract(file, folder),
        modelIdentifier=file.stem,
        instanceName="mine",
    )
    log = [] if log is None else log
    unit.instantiate(
        callbacks=fmi2.fmi2CallbackFunctions(
            fmi2.fmi2CallbackLoggerTYPE(lambda _, *rest: log.append((*rest[:2], rest[3].decode()))),
            fmi2.fmi2CallbackAllocateMemoryTYPE(fmpy.calloc),
            fmi2.fmi2CallbackFreeMemoryTYPE(fmpy.free),
        )
    )
    unit.setupExperiment(startTime=start)
    unit.enterInitializationMode()
    unit.exitInitializationMode()
    return unit


@pytest.mark.parametrize("kind", ["CoSimulation", "ModelExchange"])
@pytest.mark.parametrize("steps_per_sample", [1, 4])
def test_fmpy_validates_it_and_simulates_the_same_commands(file, steps_per_sample, kind):
    dt = everything().problem.dt
    assert validate_fmu(str(file)) == []
    values = np.random.default_rng(0).uniform(-1, 1, (10, 4))
    names = ["x_x_0", "x_x_1", "x_angle", "p_goal"]
    # Each value holds from just before its sampling instant until just before the next.
    times = (np.arange(10)[:, None] + [-0.01, 0.98]).ravel() * dt
    signals = np.rec.fromarrays([times, *values.repeat(2, axis=0).T], names=["time", *names])
    timing = {"stop_time": 10 * dt, "output_interval": dt / steps_per_sample}
    result = fmpy.simulate_fmu(
        str(file), input=signals, fmi_type=kind, record_events=False, **timing
    )
    controller = vglgen.Controller(file.with_suffix(".vgl"))
    expected = [controller(row[:3], row[3:]).tolist() for row in values]
    late = kind == "CoSimulation"
    held = result[["u_force_0", "u_force_1", "u_torque"]][late::steps_per_sample][:10]
    assert [list(row) for row in held.tolist()] == expected


@pytest.mark.parametrize("continuous", [True, False])
def test_model_exchange_answers_the_last_inputs_of_each_event_at_once(file, tmp_path, continuous):
    unit = instance(file, tmp_path, fmi2.FMU2Model, start=3.0)
    controller = vglgen.Controller(file.with_suffix(".vgl"))
    for k, sample in enumerate(SAMPLES, 1):
        for inputs in ([0.9] * 4, sample):  # as while a tool solves a loop
            unit.setReal(INPUTS, inputs)
            *_, defined, following = unit.newDiscreteStates()
        command = controller(sample[:3], sample[3]).tolist()
        assert (unit.getReal(OUTPUTS), unit.getInteger([0])) == (command, [controller.flags])
        assert defined and following == 3.0 + k * controller.dt
        if continuous:
            unit.enterContinuousTimeMode()
            for time in (following + 0.01, following):  # a solver may overshoot, and go back
                unit.setTime(time)
                unit.setReal(INPUTS, [-0.7] * 4)
                assert unit.getReal(OUTPUTS) == command
        else:
            unit.setTime(following)
        unit.enterEventMode()
    unit.freeInstance()


def test_co_simulation_warns_a_master_that_gets_its_commands_late(file, tmp_path):
    unit = instance(file, tmp_path, log=(log := []))
    controller = vglgen.Controller(file.with_suffix(".vgl"))
    for k, sample in enumerate(SAMPLES):
        unit.setReal(INPUTS, sample)
        unit.doStep(k * controller.dt, controller.dt)
        assert unit.getReal(OUTPUTS) == controller(sample[:3], sample[3]).tolist()
    ((_, status, text),) = log
    assert status == 1 and "model exchange" in text


def test_co_simulation_is_not_late_for_a_master_that_reads_after_setting(file, tmp_path):
    """FMI 2.0 does not allow this order, but scripts use it."""
    unit = instance(file, tmp_path, start=3.0, log=(log := []))
    controller = vglgen.Controller(file.with_suffix(".vgl"))
    for k, sample in enumerate(SAMPLES):
        unit.setReal(INPUTS, sample)
        command = controller(sample[:3], sample[3]).tolist()
        assert unit.getReal(OUTPUTS) == unit.getReal(OUTPUTS) == command
        assert unit.getInteger([0]) == [controller.flags]
        unit.doStep(3.0 + k * controller.dt, controller.dt)
    assert log == []


def test_no_sample_is_gained_or_lost_as_a_masters_sum_of_steps_drifts(tmp_path):
    model = integrator(bounds=None)
    count = model.integral("count", 1)
    model.cost(count**2)
    file = exported(with_policy(model, lambda _, s, p: s[-1]), tmp_path)
    for start in (2.0**27, 2.0**29):  # where a sum of steps of 0.1 falls behind, and gains
        unit, time, counts = instance(file, tmp_path / str(start), start=start), start, []
        for _ in range(2000):
            unit.doStep(time, 0.1)
            time += 0.1
            counts += unit.getReal([1])
        assert abs(time - (start + 200)) > 1e-5
        np.testing.assert_allclose(np.diff(counts), 1, atol=0.01)


@pytest.mark.parametrize(("unit", "period"), [("h", 360), ("ms", 1e-4), ("step", 0.1)])
def test_time_is_in_seconds(tmp_path, unit, period):
    file = exported(replace(small(), problem=replace(small().problem, time_unit=unit)), tmp_path)
    described = fmpy.read_model_description(file)
    assert float(described.defaultExperiment.stepSize) == pytest.approx(period)
    assert ("One second stands for one step" in described.description) == (unit == "step")
    following = instance(file, tmp_path / "unit", fmi2.FMU2Model).newDiscreteStates()[-1]
    assert following == pytest.approx(period)


def test_errors_go_to_the_logger(file, tmp_path):
    unit = instance(file, tmp_path, log=(log := []))
    for call, text in [
        (lambda: unit.setReal([4], [0.0]), "not an input's"),
        (lambda: unit.getReal([7]), "no real"),
        (lambda: unit.doStep(0.0, np.inf), "finite"),
        (unit.cancelStep, "fmi2CancelStep is not offered"),
    ]:
        with pytest.raises(FMICallException):
            call()
        assert log[-1][:2] == (b"mine", 3) and text in log[-1][2]
    with pytest.raises(Exception, match="instantiate"):
        instance(file, tmp_path / "other", log=log, guid="{other}")
    assert "GUID" in log[-1][2]


def test_the_source_has_the_prefix_and_the_types_of_the_standards_header(file, tmp_path):
    zipfile.ZipFile(file).extractall(tmp_path)
    headers = Path(fmpy.__file__).with_name("c-code")
    names = set(re.findall(r"(fmi2\w+)TYPE\b", (headers / "fmi2Functions.h").read_text()))
    gcc = ["gcc", "-std=c99", *WARNINGS, "-shared", "-fPIC", "sources/everything_fmu.c"]
    # FMPy's copy of the header drops the prefix.
    for prefix, flags in (("everything_", []), ("", [f"-I{headers}"])):
        run(*gcc, *flags, "-o", f"{prefix}unit.so", folder=tmp_path)
        library = ctypes.CDLL(tmp_path / f"{prefix}unit.so")
        assert len(names) > 40 and all(hasattr(library, prefix + name) for name in names)


def test_it_has_binaries_for_windows_and_both_kinds_of_mac(file, tmp_path):
    zipfile.ZipFile(file).extractall(tmp_path)
    dll = run("llvm-readobj", "--coff-exports", tmp_path / "binaries/win64/everything.dll")
    assert "Name: fmi2DoStep" in dll
    for cpu in ("x86_64", "arm64"):
        words = ["--macho", f"--arch={cpu}", "--exports-trie", "--private-headers"]
        found = run("llvm-objdump", *words, tmp_path / "binaries/darwin64/everything.dylib")
        assert " _fmi2DoStep" in found and "libSystem" in found
        assert cpu == "x86_64" or "LC_CODE_SIGNATURE" in found
