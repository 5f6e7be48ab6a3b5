"""Model files as editors really save them, and the limits on their size."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from running import TANK, command

from vglgen import InputError
from vglgen.limits import LIMITS
from vglgen.model.loading import load_problem
from vglgen.saved.file import to_json

TEXT = "# Behälter\n" + TANK.replace('"level",', '"Füllung", unit="°C",')
HELPED = TANK.replace("0.1 * x", "LEAK * x")


def loaded(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return to_json(load_problem(path))


@pytest.mark.parametrize(
    "name, content",
    [
        ("bom.py", TEXT.encode("utf-8-sig")),
        ("crlf.py", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("cr.py", TEXT.replace("\n", "\r").rstrip()),
        ("latin.py", f"# -*- coding: latin-1 -*-\n{TEXT}".encode("latin-1")),
        (
            "windows.py",
            f"#!/usr/bin/env python\r\n# coding: cp1252\r\n# €\n{TEXT}".encode("cp1252"),
        ),
        ("Mes modèles (2)/réservoir v1.2.PY", TEXT),
        ("casadi.py", f"import casadi\ncasadi.sin\n{TEXT}"),
        ("script.py", f"{TEXT}if __name__ == '__main__':\n    raise SystemExit"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_as_saved_gives_the_same_model_as_a_clean_one(tmp_path, name, content):
    assert loaded(tmp_path / name, content) == loaded(tmp_path / "clean.py", TEXT)


@pytest.mark.parametrize(
    "content, words",
    [
        (TEXT.encode("utf-16"), "Save it as UTF-8"),
        (TEXT.encode("cp1252"), "Save it as UTF-8, or name its encoding"),
        (TEXT.replace("u - 0.1", "u \N{MINUS SIGN} 0.1"), r"line 6(.|\n)*U\+2212"),
        ("", "variable called 'model'"),
        (TANK + "import sys; sys.exit(0)", "line 7(.|\n)*exits"),
        (TANK + "import vglgen; vglgen.train(__file__)", "line 7(.|\n)*loads itself"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        loaded(tmp_path / "tank.py", content)


@pytest.mark.parametrize("module", ["constants", "plant.constants"])
def test_each_model_gets_the_modules_and_data_beside_it_as_they_are_now(tmp_path, module):
    before = os.getcwd(), sys.path.copy()
    for folder, factor in (("é 1", 1), ("é 2", 2), ("é 2", 3)):
        helper = tmp_path / folder / f"{module.replace('.', '/')}.py"
        helper.parent.mkdir(parents=True, exist_ok=True)
        helper.write_text(f"import pathlib\nLEAK = {factor} * float(pathlib.Path('k').read_text())")
        (tmp_path / folder / "k").write_text("0.25")
        found = loaded(tmp_path / folder / "tank.py", f"from {module} import LEAK\n{HELPED}")
        assert found == loaded(tmp_path / "plain.py", f"LEAK = {factor / 4}\n{HELPED}")
    assert (os.getcwd(), sys.path) == before


def test_a_mistake_in_a_module_beside_the_file_is_shown_there(tmp_path):
    (tmp_path / "drag.py").write_text("import math\ndef drag(v):\n    return math.sqrt(v)\n")
    with pytest.raises(InputError, match="drag.py, line 3:\n    return math.sqrt"):
        loaded(tmp_path / "tank.py", f"{TANK}import drag\nmodel.cost(drag.drag(x))")


LONG = "import casadi as ca\ny = x * ca.DM(range(2, 1002))\nfor _ in range({}): y = ca.sin(y)\n"


@pytest.mark.parametrize(
    "text, option, limit",
    [
        ("model.state('z', 0, size=10**9)", "", "signals of one kind"),
        ("for i in range(10**9): model.state(f'z{i}', 0)", "", "signals of one kind"),
        ("model.horizon = 10**9", "", "horizon"),
        ("model.substeps = 10**6", "", "substeps"),
        ("model.delay(10**6)", "", "delay"),
        ("model.delay(64); model.control('v', size=200)", "", "states with memory"),
        ("model.horizon = 10**5; model.noise('w', 1, 200)", "", "random numbers per episode"),
        (LONG.format(1100) + "model.cost(ca.sum1(y))", "", "operations per step"),
        (
            LONG.format(2) + "model.cost_rate(ca.sum1(y)); model.substeps = 999",
            "",
            "operations per step",
        ),
        ("import vglgen; vglgen.table(range(10**6), range(10**6), x)", "", "table entries"),
        ("model.starts([[0]] * 2_000_000)", "", "numbers in starts"),
        ("", "--hidden=100000", "hidden units"),
        ("", "--hidden=" + ",".join("8" * 9), "hidden layers"),
        ("", "--batch=1000000000", "batch"),
        ("model.horizon = 10**5", "--hidden=512,512", "horizon × hidden units"),
        ("model.horizon = 10**5", "--batch=65536", "horizon × batch"),
    ],
    ids=range(16),
)
def test_input_past_a_limit_is_refused_within_2_gb(tmp_path, text, option, limit):
    (tmp_path / "tank.py").write_text(TANK + text)
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))"
    status, _, err = command("train", tmp_path / "tank.py", *option.split(), before=cap)
    assert status == 2 and f"{LIMITS[limit]:,}" in err and "Traceback" not in err, err


def test_two_threads_that_load_models_leave_the_process_as_it_was(tmp_path, monkeypatch):
    """The second is let in while the first is running, and would be the last to leave."""
    monkeypatch.chdir(tmp_path)
    meeting = SimpleNamespace(begun=threading.Event())
    monkeypatch.setitem(sys.modules, "meeting", meeting)
    before = os.getcwd(), sys.stdout, sys.path.copy()
    for folder, seconds in (("first", 0.2), ("second", 0.4)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "name").write_text(folder)
        (tmp_path / folder / "tank.py").write_text(
            f"import meeting, pathlib, time\nmeeting.begun.set()\ntime.sleep({seconds})\n"
            + TANK.replace('"tank"', "pathlib.Path('name').read_text()")
        )
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(load_problem, "first/tank.py")
        assert meeting.begun.wait(60)
        second = pool.submit(load_problem, "second/tank.py")
    assert (first.result().name, second.result().name) == ("first", "second")
    assert (os.getcwd(), sys.stdout, sys.path) == before
