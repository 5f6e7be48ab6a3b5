"""Follows docs/tutorial.md: writes its files, runs its commands, and looks for its output."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from evidence_support import command

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def run(line):
    program, *words = shlex.split(line, comments=True)
    if program == "vglgen":
        return command(*words)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        line, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    return done.returncode, done.stdout + done.stderr


def test_the_tutorial_works_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outputs = []
    for language, name, body in BLOCK.findall(TUTORIAL.read_text()):
        if name:
            Path(name).write_text(body)
        elif language == "text":
            assert set(body.splitlines()) <= set(outputs[-1].splitlines())
        else:
            assert language == "sh"
            for line in body.replace("\\\n", " ").splitlines():
                status, output = run(line)
                assert status == line.endswith("# exits with 1"), f"{line}\n{output}"
                outputs.append(output)

    assert any("servo: FAIL" in output and "never settles" in output for output in outputs)
    for name in ("moves_run.png", "generated/servo/servo.html"):
        assert Path(name).is_file()
    link = "arm-none-eabi-ld -r control.o servo.o servo_selftest.o -o all.o"
    status, undefined = run(f"{link} && arm-none-eabi-nm -u -j all.o")
    assert (status, undefined.split()) == (0, ["read_angle", "read_goal", "set_volts"])
