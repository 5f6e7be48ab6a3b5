"""Kills, full disks, shared caches and damaged caches."""

import os
import signal
from pathlib import Path

import pytest
from running import QUICK, QUICKLY, TANK, command, python

import vglgen
from vglgen.compiler.toolchain import compile_library, interface
from vglgen.io.files import write_atomically

SOURCE = {"answer.c": b"int answer(void) { return 42; }"}


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("survived", [0, 1])
def test_a_kill_during_a_write_leaves_every_file_whole(tmp_path, call, survived):
    write_atomically({tmp_path / "a": b"old", tmp_path / "b": b"old"})
    writer = python(
        f"""
import os, pathlib
from vglgen.io.files import write_atomically
calls = [os.{call}] * {survived} + [lambda *args: os.kill(os.getpid(), 9)]
os.{call} = lambda *args: calls.pop(0)(*args)
write_atomically({{pathlib.Path({str(tmp_path)!r}, name): b"new" * 99999 for name in "ab"}})
"""
    )
    writer.communicate()
    assert writer.returncode == -signal.SIGKILL
    first = b"new" * 99999 if (call, survived) == ("replace", 1) else b"old"
    assert visible(tmp_path) == {"a": first, "b": b"old"}


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_a_full_disk_leaves_the_previous_files(tmp_path, cache):
    model, out = tmp_path / "tank.py", tmp_path / "out"
    model.write_text(TANK)
    vglgen.build(model, out, **QUICK | {"seed": 1})
    vglgen.build(model, out, **QUICK)
    before = visible(out)
    assert len(before["tank.h"]) < 4096 < len(before["tank.c"])
    status, _, err = command(
        *("build", model, "--out", out, *QUICKLY, "--seed", 1),
        before="import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))",
        **({"VGLGEN_CACHE": tmp_path / "cache"} if cache == "cold" else {}),
    )
    assert status == 2 and "space" in err and "Traceback" not in err, err
    assert visible(out) == before and len(os.listdir(out)) == 3


def test_a_folder_in_the_way_of_one_file_stops_all(tmp_path):
    (tmp_path / "b").mkdir()
    with pytest.raises(vglgen.InputError, match="a folder has that name"):
        write_atomically({tmp_path / "a": b"new", tmp_path / "b": b"new"})
    assert os.listdir(tmp_path) == ["b"]


def test_runs_that_start_together_share_a_cache(tmp_path):
    code = f"""
from vglgen.compiler.toolchain import interface, load_library
print(load_library({SOURCE}, [], interface("int answer(void);")).answer())
"""
    runs = [python(code, VGLGEN_CACHE=tmp_path) for _ in range(4)]
    assert [run.communicate() for run in runs] == [("42\n", "")] * 4
    assert len(os.listdir(tmp_path)) == 1


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b.replace(b"\x2a\0\0\0", b"\x2b\0\0\0")],
    ids=["empty", "cut", "altered"],
)
def test_a_damaged_cache_entry_heals(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("VGLGEN_CACHE", str(tmp_path))
    entry = compile_library(SOURCE, [])
    written = entry.stat().st_ino
    assert compile_library(SOURCE, []).stat().st_ino == written  # a sound one is reused
    entry.write_bytes(damage(entry.read_bytes()) + b"\0")
    healed = compile_library(SOURCE, [])
    assert interface("int answer(void);").dlopen(str(healed)).answer() == 42


def test_other_source_or_flags_make_another_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("VGLGEN_CACHE", str(tmp_path))
    edited = {"answer.c": SOURCE["answer.c"].replace(b"42", b"43")}
    recipes = [(SOURCE, []), (SOURCE, ["-O1"]), (edited, [])]
    assert len({compile_library(*recipe) for recipe in recipes}) == 3


def test_an_unusable_cache_is_named(monkeypatch):
    monkeypatch.setenv("VGLGEN_CACHE", str(Path(__file__) / "cache"))
    with pytest.raises(vglgen.InputError, match="VGLGEN_CACHE"):
        compile_library(SOURCE, [])
