"""Habits of other CasADi work that must not spoil a result or a message."""

import json

import pytest
from running import QUICK, TANK, command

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
