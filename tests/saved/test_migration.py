"""Files of format 1 give the commands that they gave.

vglgen 0.1.0 wrote the controllers in data/released, and its C in double gave the commands and flags
in the tables beside them. Never write them again: they stand for users' old files.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import vglgen
from vglgen.policy.form import Form
from vglgen.saved.file import load, serialised

RELEASED = Path(__file__).parents[1] / "data/released"
FORMS = {
    "crazyflie_linear": (Form.ADDED, (10, 10)),
    "lander": (Form.NETWORK, (10, 10)),
    "lander_timed": None,  # of vgl-omega, with a clock
    "mountain_car": None,  # of ppo
    "pendulum": (Form.LOCAL, (6, 6)),
    "pmsm": (Form.NETWORK, (32, 32)),
}


def format_of(file):
    with zipfile.ZipFile(file) as archive:
        return json.loads(archive.read("controller.json"))["format"]


def assert_same_steps(file, name):
    controller = vglgen.Controller(file, "double")
    ends = np.cumsum([len(controller.states), len(controller.parameters), len(controller.controls)])
    for row in np.loadtxt(RELEASED / f"{name}.csv", delimiter=",", skiprows=1):
        x, p, u, (flags,) = np.split(row, ends)
        assert controller(x, p) == pytest.approx(u, abs=1e-9) and controller.flags == flags


@pytest.mark.parametrize("name", FORMS)
def test_an_old_file_gives_its_commands_and_is_known_by_its_form(name):
    file = RELEASED / f"{name}.vgl"
    assert format_of(file) == 1
    assert_same_steps(file, name)
    old = load(file)
    assert (old.form and (old.form.form, old.form.hidden)) == FORMS[name]
    assert old.verdict is None and old.record.finished


def test_an_old_file_that_is_saved_again_keeps_its_commands(tmp_path):
    file = tmp_path / "pendulum.vgl"
    file.write_bytes(serialised(load(RELEASED / file.name)))
    assert format_of(file) == 2
    assert_same_steps(file, "pendulum")


def test_an_old_file_emits_even_if_it_would_fail_an_audit(tmp_path):
    file = shutil.copy(RELEASED / "pendulum.vgl", tmp_path)
    assert not vglgen.evaluate(file, optimal=0).ok
    header, _ = vglgen.emit_c(file).sources
    assert "NOT AUDITED" in header.read_text()
