"""Ctrl-C keeps the best controller so far, and --resume goes on from it."""

import json
import os
import signal
import time
from pathlib import Path
from pkgutil import resolve_name

import casadi as ca
import pytest
from running import QUICK, TANK, as_json, invoke, python

import vglgen
from vglgen.interrupts import reliable_ctrl_c
from vglgen.learn.settings import METHODS
from vglgen.saved.file import load

FILE = Path("generated/tank/tank.vgl")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tank.py").write_text(TANK)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    yield
    signal.signal(signal.SIGINT, before)


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def interrupted(when, job=vglgen.train, **options):
    seen = []

    def watch(status):
        seen.append(status)
        if when(status):
            ctrl_c()

    with pytest.raises(vglgen.Interrupted) as caught:
        job("tank.py", on_progress=watch, **options)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    return caught.value.file, seen[-1]


def halfway(status):
    return status.done >= 0.5


@pytest.mark.parametrize("method", METHODS)
def test_every_method_goes_on_from_its_best(method):
    file, status = interrupted(halfway, **QUICK | {"method": method, "iterations": 12, "seed": 5})
    first = load(file).record
    assert file == FILE and first.recipe.endswith("interrupted")

    result = vglgen.train("tank.py", resume=True, threads=1)
    second = load(result.file).record
    assert (result.method, second.settings["seed"], result.steps) == (method, 5, 6 * 16 * 20)
    # The first two scores are of the saved controller, and of the method's first weights.
    assert [cost for _, cost in second.curve[:2]] == pytest.approx([status.cost] * 2, rel=1e-5)
    assert "interrupted" not in second.recipe


@pytest.mark.parametrize("stage", ["trying forms", "18,18 units"])
def test_the_default_search_goes_on_from_any_stage(stage, models):
    # A plant that a regulator alone would solve never gets that far.
    Path("tank.py").write_text((models / "lander.py").read_text())
    file, status = interrupted(lambda s: s.stage == stage and s.done > 0.3, threads=1)
    kept = load(file).record.scores["cost"]
    assert vglgen.train("tank.py", resume=True, threads=1).cost < kept * 1.002


def test_a_finished_controller_and_its_c_survive_an_interrupted_run():
    vglgen.build("tank.py", **QUICK)
    before = {path: path.read_bytes() for path in FILE.parent.iterdir()}
    options = QUICK | {"iterations": 400, "seed": 1}
    file, _ = interrupted(halfway, job=vglgen.build, **options)
    assert file.name == "tank.interrupted.vgl"
    assert {path: path.read_bytes() for path in before} == before
    assert vglgen.verify().file == FILE

    assert interrupted(halfway, resume=True)[0] == file
    assert as_json("build", "tank.py", "--resume")["steps"] == 100 * 16 * 20
    assert load(FILE).record.settings["seed"] == 1 and not file.exists()


@pytest.mark.parametrize("at_once", [True, False])
def test_casadi_cannot_swallow_the_interruption(at_once):
    class Array:
        """CasADi calls this while it tries its overloads, and drops any error."""

        def __DM__(self):
            ctrl_c()
            return ca.DM(1)

    with pytest.raises(KeyboardInterrupt), reliable_ctrl_c():
        ca.sin(Array())
        if not at_once:
            for _ in range(3000):
                time.sleep(0.01)
            pytest.fail("the interruption was lost")


def test_resume_refuses_what_it_cannot_go_on_from():
    def refusal(*more):
        return as_json("train", "tank.py", "--resume", *more, status=2)["error"]

    assert "no generated/tank/tank.vgl to resume" in refusal()
    interrupted(halfway, **QUICK)
    assert "--method" in refusal("--method", "sac") and "--init" in refusal("--init", FILE)
    Path("tank.py").write_text(TANK + "model.cost(x)")
    assert "has changed" in refusal()


def test_the_command_answers_a_real_signal():
    code = "import signal; signal.signal(2, signal.default_int_handler)\nimport vglgen.__main__"
    run = python(code, "train", "tank.py", "--iterations=10000000", "--threads=2", "--json")
    assert "cost" in run.stderr.readline()
    os.kill(run.pid, signal.SIGINT)
    out, err = run.communicate()
    assert run.returncode == 130 and "--resume" in err and "Traceback" not in err
    assert json.loads(out)["file"] == str(FILE) and vglgen.emit_c().file == FILE


@pytest.mark.parametrize(
    "step", ["learn.training.covered_region", "commands.train.checked_sources"]
)
def test_ctrl_c_after_the_last_update_loses_nothing(monkeypatch, step):
    expected = load(vglgen.train("tank.py", "whole", **QUICK).file).weights

    def once(*args, **options):
        monkeypatch.setattr(f"vglgen.{step}", original)
        ctrl_c()

    original = resolve_name(f"vglgen.{step}")
    monkeypatch.setattr(f"vglgen.{step}", once)
    file, _ = interrupted(lambda status: False, job=vglgen.build, **QUICK)
    assert load(file).weights.tolist() == expected.tolist()


def test_an_interrupted_controller_is_never_passed_off_as_finished():
    interrupted(halfway, **QUICK)
    for name in ("emit-c", "verify"):
        assert as_json(name)["finished"] is False and "UNFINISHED" in invoke(name).stdout
    assert "UNFINISHED" in FILE.with_suffix(".h").read_text()

    vglgen.train("tank.py", resume=True, threads=1)
    assert as_json("verify")["finished"] is True and "UNFINISHED" not in invoke("verify").stdout
    assert "UNFINISHED" not in FILE.with_suffix(".h").read_text()
