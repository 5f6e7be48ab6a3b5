"""Running the `vglgen` command as a user would, in a process of its own or in this one."""

import json
import os
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

import vglgen
from vglgen.cli.main import app

QUICK = {"method": "bptt", "iterations": 5, "batch": 16, "hidden": (4,), "threads": 1}
QUICKLY = [f"--{key}={value}" for key, value in (QUICK | {"hidden": 4}).items()]
TANK = """\
from vglgen import Model
model = Model("tank", dt=0.1, horizon=20)
x = model.state("level", start=(-1, 1))
u = model.control("pump", bounds=(-1, 1))
model.derivative(x, u - 0.1 * x)
model.cost(x**2 + 0.1 * u**2)
"""


def invoke(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def as_json(*args, status=0):
    result = invoke(*args, "--json")
    assert result.exit_code == status, result.stderr
    return json.loads(result.stdout)


def python(code, *args, **variables):
    """Start a process with this vglgen on its path."""
    home = {"PYTHONPATH": str(Path(vglgen.__file__).parents[1])}
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, args)],
        env=os.environ | home | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


def command(*args, before="", **variables):
    """The exit status, standard output and standard error. `before` is code to run first."""
    process = python(f"{before}\nfrom vglgen.cli.main import main\nmain()", *args, **variables)
    out, err = process.communicate()
    return process.returncode, out, err
