"""The rules of Windows and macOS, as far as Linux can try them. `.ci/platforms.py` goes further."""

import ast
import re
import shlex
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from export_support import everything, run
from running import TANK, python
from test_gradients import setting

import vglgen
from vglgen.compiler import toolchain
from vglgen.compiler.lowering import lower
from vglgen.compiler.numbers import FORMATS
from vglgen.compiler.printer import Printer
from vglgen.compiler.templates import render
from vglgen.export.source import encoded_source
from vglgen.io.files import write_atomically
from vglgen.learn.thesis.gradients import vgl_omega
from vglgen.trials import pools

PACKAGE = Path(vglgen.__file__).parent


@pytest.fixture(scope="module")
def libraries():
    """The sources of each kind of library that vglgen loads, by a function that it must export."""
    system, _, policy, *_ = setting("sigmoidal")
    kernel = lower(vgl_omega(system, policy), FORMATS["float"])
    harness = render("harness.c.j2", name="everything", real="float").encode()
    return {
        "scratch_bytes": {name: text.encode() for name, text in kernel.items()},
        "step_all": encoded_source(everything(), "float") | {"harness.c": harness},
    }


@pytest.mark.parametrize("target", ["x86_64-windows-gnu", "x86_64-macos", "aarch64-macos"])
def test_every_kind_of_library_links_as_its_loader_wants(libraries, target, tmp_path, monkeypatch):
    compiler = [*toolchain.bundled_compiler(), "-target", target, "-mcpu=baseline"]
    monkeypatch.setenv("VGLGEN_CC", shlex.join(compiler))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VGLGEN_CACHE", "cache")
    for function, sources in libraries.items():
        path = toolchain.compile_library(sources, ["-O2", "-Wno-psabi"])
        if "windows" in target:
            assert path.is_absolute()
            found = run("llvm-readobj", "--coff-exports", "--coff-imports", path)
            assert f"Name: {function}" in found and "Import {" not in found
            continue
        found = run("llvm-objdump", "--macho", "--exports-trie", "--private-headers", path)
        assert f" _{function}" in found and "/usr/lib/libSystem.B.dylib" in found
        if "aarch64" in target:  # it must be signed, with nothing after the signature
            place = re.search(r"LC_CODE_SIGNATURE.*?dataoff (\d+)\s+datasize (\d+)", found, re.S)
            assert sum(map(int, place.groups())) == path.stat().st_size


def test_a_library_that_another_run_has_just_loaded_is_used(tmp_path, monkeypatch):
    def beaten(contents):
        write_atomically(contents)
        raise vglgen.InputError("It is in use.")

    monkeypatch.setenv("VGLGEN_CACHE", str(tmp_path))
    monkeypatch.setattr(toolchain, "write_atomically", beaten)
    ffi = toolchain.interface("int answer(void);")
    assert toolchain.load_library({"a.c": b"int answer(void) { return 7; }"}, [], ffi).answer() == 7


def test_on_windows_one_open_file_stops_every_write(tmp_path, monkeypatch):
    def refuse_b(path, _):
        if path.name == "b":
            raise PermissionError

    write_atomically({tmp_path / "a": b"old", tmp_path / "b": b"old"})
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(Path, "rename", refuse_b)
    with pytest.raises(vglgen.InputError, match="Close the program"):
        write_atomically({tmp_path / "a": b"new", tmp_path / "b": b"new"})
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"] * 2


def test_a_windows_command_keeps_its_backslashes(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setenv("VGLGEN_CC", r'''"C:\Program Files\cc.exe" -IC:\it's\#1 -I"D:\a b"''')
    assert toolchain.host_compiler() == (r"C:\Program Files\cc.exe", r"-IC:\it's\#1", r"-ID:\a b")
    monkeypatch.setenv("VGLGEN_CC", '"cc')
    with pytest.raises(vglgen.InputError, match="VGLGEN_CC.*quotes closed"):
        toolchain.host_compiler()


def test_a_pool_stays_within_what_windows_allows(monkeypatch):
    monkeypatch.setattr(pools, "sys", SimpleNamespace(platform="win32"))
    with pools.local_pool(100) as pool:
        assert pool._max_workers == 61


def test_kernels_need_no_fork():
    code = """
import concurrent.futures.thread, os, random, numpy
del os.register_at_fork
import vglgen.compiler.kernel"""
    assert python(code).communicate() == ("", "")


def test_a_code_page_that_lacks_a_letter_gets_an_escape(tmp_path):
    model = tmp_path / "tank.py"
    model.write_text(TANK.replace('"level"', '"level", unit="Ω"'), "utf-8")
    process = python("import vglgen.__main__", "check", model, PYTHONIOENCODING="cp1252")
    process.stdout.reconfigure(encoding="cp1252")
    out, err = process.communicate()
    assert process.returncode == 0 and r"\u03a9" in out, err


def test_every_imported_package_is_declared():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    optional = project["optional-dependencies"]
    lines = project["dependencies"] + optional["dask"] + optional["gym"]
    declared = set(re.findall(r"[a-z][\w-]+", " ".join(lines)))
    imported = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                imported |= {name.partition(".")[0] for name in names}
    homes = packages_distributions()
    foreign = imported - sys.stdlib_module_names - {"vglgen"}
    assert {homes.get(name, [name])[0].lower() for name in foreign} - declared == set()


def test_a_number_is_the_same_text_whatever_numpy_would_print():
    printer = Printer(FORMATS["float"], vector=False, dense=lambda *_: "")
    with np.printoptions(legacy="1.25"):
        texts = [printer.literal(value) for value in (2.0**46, 999999.9, 1e-4, -0.0, 3)]
    assert texts == ["7.0368744e+13f", "999999.9f", "1e-04f", "-0.0f", "3.0f"]
