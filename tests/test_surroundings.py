"""Habits of other CasADi work that must not spoil a result or a message."""

import json

import pytest
from running import QUICK, TANK, command, python

import vglgen

THROUGH_A_FUNCTION = """
import casadi as ca
m = ca.{kind}.sym("m")
inverse = ca.Function("inverse", [m], [ca.inv(ca.diag(ca.vertcat(2 + m**2, 3)) + 1)[0, 0]])
model.cost(inverse(x))
"""


def test_an_ipopt_opt_in_the_working_folder_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tank.py").write_text(TANK)
    file = vglgen.train("tank.py", **QUICK).file
    before = json.loads(command("evaluate", file, "--json")[1])
    (tmp_path / "ipopt.opt").write_text("print_level 5\nmax_iter 1\n")
    assert json.loads(command("evaluate", file, "--json")[1]) == before


def test_an_inverse_of_an_mx_matrix_gets_a_remedy_that_works(tmp_path):
    model = tmp_path / "tank.py"
    model.write_text(TANK + THROUGH_A_FUNCTION.format(kind="MX"))
    with pytest.raises(vglgen.InputError, match=r"(?s)line 11.*Build the matrix from SX"):
        vglgen.check(model)
    model.write_text(TANK + THROUGH_A_FUNCTION.format(kind="SX"))
    assert vglgen.check(model).name == "tank"


def test_casadi_is_left_as_it_was_found(tmp_path):
    (tmp_path / "tank.py").write_text(TANK)
    (tmp_path / "broken.py").write_text(TANK + "float(x)")
    code = f"""
import casadi as ca, contextlib, sys
before = ca.SX.__float__, ca.GlobalOptions.getNumpyMode()
{TANK}
model.freeze()
import vglgen
vglgen.check(sys.argv[1])
with contextlib.suppress(vglgen.InputError):
    vglgen.check(sys.argv[2])
print((ca.SX.__float__, ca.GlobalOptions.getNumpyMode()) == before)
"""
    out, err = python(code, tmp_path / "tank.py", tmp_path / "broken.py").communicate()
    assert out == "True\n", err


def test_a_star_import_needs_no_gymnasium():
    code = "import sys; sys.modules['gymnasium'] = None\nfrom vglgen import *\nprint(*dir())"
    out, err = python(code).communicate()
    assert {"Model", "train", "Controller"} <= set(out.split()), err
    assert "ModelEnv" not in out.split() and "ModelEnv" in vglgen.__all__
