"""What every command promises: one JSON object, exit statuses, and errors without tracebacks."""

import json
import os
import re
import sys
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import get_type_hints

import pytest
from export_support import run
from running import QUICK, QUICKLY, TANK, as_json, command, invoke
from typer.main import get_command

import vglgen
from vglgen.cli.main import app

COMMANDS = sorted(get_command(app).commands)
ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tank.py").write_text(TANK + "print('chatter')\n")


def test_the_main_job_and_its_json():
    trained = as_json("train", "tank.py", *QUICKLY)
    assert trained["ok"] and trained["file"] == "generated/tank/tank.vgl"
    assert trained["steps"] == 5 * 16 * 20 and trained["cost"] > 0 and trained["seconds"] > 0
    assert as_json("verify", status=2)["error"].count("emit-c") == 1
    assert as_json("emit-c", "--precision", "double")["precision"] == "double"
    assert sorted(os.listdir("generated/tank")) == ["tank.c", "tank.h", "tank.vgl"]
    assert as_json("verify")["precision"] == "double"

    earlier = Path("generated/tank/tank.vgl").read_bytes()
    again = as_json("train", "tank.py", *QUICKLY, "--seed", 1, "--iterations", 50)
    assert again["renewed"] == ["generated/tank/tank.h", "generated/tank/tank.c"]
    assert as_json("verify")["precision"] == "double"
    Path("generated/tank/tank.vgl").write_bytes(earlier)
    assert as_json("verify", status=1)["ok"] is False  # the C is stale
    assert as_json("build", "tank.py", *QUICKLY, "--out", "é x")["emitted"]["precision"] == "float"
    assert as_json("verify", "é x/tank.vgl")["ok"]


def test_emit_c_takes_the_controller_trained_last_and_says_which():
    assert "vglgen train" in as_json("emit-c", status=2)["error"]
    for age, folder in enumerate(["examples/tank", "b", "c", "a"]):
        file = vglgen.train("tank.py", f"generated/{folder}", **QUICK).file
        os.utime(file, (0, 1000 - age))
    assert "generated/b/tank.vgl" in invoke("emit-c").stdout
    assert list(Path().rglob("*.c")) == [Path("generated/b/tank.c")]


@pytest.mark.parametrize(
    "line, words",
    [
        ("train", "MODEL.py"),
        ("train absent.py", "absent.py does not exist"),
        ("train .", "not a model file"),
        ("train tank.py --seeed 1", "--seed"),
        ("train tank.py --seed x", "--seed"),
        ("train tank.py --seed -1", "--seed is -1"),
        ("train tank.py --method dqn", "vgl-omega"),
        ("train tank.py --hidden 32x32", "32,32"),
        ("train tank.py --hidden 4,0", "from 1 to 512"),
        ("train tank.py --iterations 0", "--iterations is 0"),
        ("train tank.py --threads 0", "--threads is 0"),
        ("train tank.py --method bptt --optimiser newton", "adam"),
        ("train tank.py --out tank.py/here", "not a writable folder"),
        ("train tank.py --method bptt --init tank.py", "not a controller file"),
        ("build tank.py --precision half", "float"),
        ("emit-c tank.py", "vglgen train"),
        ("emit-c absent.vgl", "There is no file"),
        (f"emit-c {'x' * 300}.vgl", "too long"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_writes_nothing(line, words):
    assert words in as_json(*line.split(), status=2)["error"]
    plain = invoke(*line.split())
    assert plain.exit_code == 2 and words in plain.stderr and not plain.stdout
    assert os.listdir() == ["tank.py"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_json(name):
    assert "--json" in invoke(name, "--help").stdout
    assert "--no-such" in as_json(name, "--no-such", status=2)["error"]


def test_help_imports_nothing_heavy():
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    status, out, modules = command("--help", before=listing)
    assert status == 0 and all(name in out for name in COMMANDS)
    assert {"casadi", "numpy", "scipy", "jinja2", "rich", "cffi"}.isdisjoint(modules.split())


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("VGLGEN_CC", "no-such-cc")
    assert "no-such-cc" in as_json("train", "tank.py", *QUICKLY, status=2)["error"]


@pytest.mark.parametrize("method", ["auto", "vgl-omega", "ppo"])
def test_one_seed_gives_the_same_file_at_any_thread_count(method):
    def content(seed, threads):
        options = {"method": method, "iterations": 6, "batch": 200, "seed": seed}
        return vglgen.train("tank.py", threads=threads, **options).file.read_bytes()

    assert content(3, 1) == content(3, 2) == content(3, 7) != content(4, 2)


def test_the_wheel_works_outside_the_checkout_with_no_compiler_on_the_path(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, folder=ROOT)
    (wheel,), home = tmp_path.glob("*.whl"), tmp_path / "site é"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(home)
    status, out, err = command(
        *("build", home / "vglgen/models/lander.py", *QUICKLY, "--json"),
        before=f"import vglgen; assert vglgen.__file__.startswith({str(home)!r})",
        PYTHONPATH=home,
        PATH="",
        VGLGEN_CACHE=tmp_path / "cache é",
    )
    assert status == 0, err
    assert json.loads(out)["ok"] and Path("generated/lander/lander.c").is_file()


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_names_every_option_and_field(name):
    page = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    options = [option.opts[0] for option in get_command(app).commands[name].params]
    function = getattr(vglgen, {"emit-c": "emit_c", "simulate": "simulate_loop"}.get(name, name))
    results = [field.name for field in fields(get_type_hints(function)["return"])]
    wanted = [name, *results, *(option for option in options if option.startswith("--"))]
    assert [word for word in wanted if not re.search(f"`{word}[` ]", page)] == []


def test_train_renews_the_c_of_the_last_build_and_says_so():
    vglgen.build("tank.py", extras="selftest", **QUICK)
    sources = sorted(Path("generated/tank").glob("*.[ch]"))
    before = Path("generated/tank/tank.c").read_bytes()
    summary = invoke("train", "tank.py", *QUICKLY, "--seed", 1).stdout
    assert len(sources) == 4 and all(f"renewed   {path}" in summary for path in sources)
    renewed = [path.read_bytes() for path in sources]
    vglgen.emit_c()
    assert [path.read_bytes() for path in sources] == renewed and before not in renewed
