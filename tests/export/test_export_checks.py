"""`emit-c` and `verify` fail when they should, and lose nothing when they do."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
from export_support import (
    WARNINGS,
    compiled,
    integrator,
    run,
    saved,
    small,
    with_network,
    with_policy,
    written,
)
from typer.testing import CliRunner

import vglgen
from vglgen.cli.main import app
from vglgen.export import verification
from vglgen.export.source import encoded_source


def command(*words):
    result = CliRunner().invoke(app, [*map(str, words), "--json"])
    return result.exit_code, json.loads(result.stdout)


@pytest.fixture
def file(tmp_path):
    path = saved(small(), tmp_path / "mes modèles")
    vglgen.emit_c(path)
    return path


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.DOTALL)
    assert count
    path.write_text(text)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"(vgl_layer1\[\d+\] = \{\s+)[^,]+", r"\g<1>0.9f", "where Python commands"),
        (r"(vgl_layer1\[\d+\] = \{\s+-?\d\.\d{6})\d*", r"\g<1>55", "was edited, or is stale"),
        (r"-1\.0f, 1\.0f\)", "-1.0f, 0.1f)", "where Python commands"),
        (r"covered \|\| vgl_finite\(x, SMALL_NX\)", "true", "raises no flag"),
        (r"return sound", "return return", "does not compile"),
    ],
)
def test_an_edit_fails_verify(tmp_path, pattern, replacement, message):
    path = saved(with_network(integrator("small"), (8,)), tmp_path)
    assert command("emit-c", path)[0] == command("verify", path)[0] == 0
    edit(path.with_suffix(".c"), pattern, replacement)
    status, answer = command("verify", path)
    assert status == 1 and message in answer["error"]


def test_stale_c_fails_verify_and_is_replaced_without_a_backup(file):
    saved(replace(small(), weights=small().weights * 1.1), file.parent)
    assert command("verify", file)[0] == 1
    assert vglgen.emit_c(file).backups == ()
    assert command("verify", file)[0] == 0


def test_a_failed_emit_exits_1_and_leaves_the_earlier_files(file):
    before = {path: path.read_bytes() for path in file.parent.glob("small.[ch]")}
    # In float the offset swallows the state.
    saved(with_policy(integrator("small"), lambda _, s, p: ca.sin(s[0] + 1e8)), file.parent)
    status, answer = command("emit-c", file, "--with", "cmake")
    assert status == 1 and "--precision double" in answer["error"]
    assert {path: path.read_bytes() for path in file.parent.iterdir() if path != file} == before


def test_edited_c_is_kept_and_the_user_is_told(file):
    source = file.with_suffix(".c")
    fresh = source.read_text()
    for k in (1, 2):
        source.write_text(f"{fresh}/* my change {k} */\n")
        told = subprocess.run(
            [sys.executable, "-m", "vglgen", "emit-c", file],
            capture_output=True,
            text=True,
            check=True,
        )
        assert (
            f"small.c was edited, or is not vglgen's, so it is kept as {source}.edited{k}"
            in told.stderr
        )
    assert source.read_text() == fresh
    assert all(f"my change {k}" in source.with_suffix(f".c.edited{k}").read_text() for k in (1, 2))


def test_other_line_endings_are_no_edit(file):
    source = file.with_suffix(".c")
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    vglgen.verify(file)
    assert vglgen.emit_c(file, "double").backups == ()
    assert vglgen.verify(file).precision == "double"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["emit-c", "--with", "cmake,simulink"], "selftest, example, cmake, arduino, fmu"),
        (["verify", "--target", "m4"], "cortex-m4"),
        (["verify", "--compiler", "gcc"], "--target"),
        (["verify", "--target", "cortex-m4", "--compiler", "no-such-gcc"], "Cannot run"),
    ],
)
def test_bad_options_exit_2(file, words, message):
    status, answer = command(*words, file)
    assert status == 2 and message in answer["error"]


def test_build_takes_the_options_of_emit_c(models, tmp_path):
    options = ["--with", "cmake", "--target", "cortex-m7", "--precision", "double"]
    status, answer = command(
        "build", models / "lander.py", "--out", tmp_path, "--iterations", 1, *options
    )
    assert status == 0 and answer["emitted"]["footprint"]["target"] == "cortex-m7"
    assert (tmp_path / "CMakeLists.txt").is_file()
    assert "const double *x" in (tmp_path / "lander.h").read_text()


def test_nan_on_both_sides_is_no_agreement():
    with pytest.raises(vglgen.CheckFailed):
        verification._compare_costs(np.full(8, np.nan), np.full(8, np.nan), "float")
    lost = with_policy(integrator(), lambda _, s, p: ca.sqrt(-1 - s[0] ** 2))
    with pytest.raises(vglgen.CheckFailed, match="Python commands nan"):
        verification.verify_sources(lost, encoded_source(lost, "float"), "float")


def test_awkward_names_and_text_give_valid_c(tmp_path):
    attack = "*/ #error injected /* ??/\n#error injected \\"
    model = vglgen.Model("awkward", dt=1, horizon=3, description=attack)
    u = model.control(attack, bounds=(-1, 1), unit=attack)
    for name in ("int", "θ", "my model", "x", "X", '%s"<&'):
        x = model.state(name, start=(-1, 1), unit=attack)
        model.next(x, x + u)
    model.cost(x**2 + model.integral(attack + "2", x) ** 2)
    vglgen.emit_c(saved(with_network(model), tmp_path), extras="example")
    run("gcc", "-std=c99", *WARNINGS, "awkward.c", "awkward_example.c", folder=tmp_path)
    names = re.findall(r"#define AWKWARD_X_(\w+)", (tmp_path / "awkward.h").read_text())
    assert names == ["INT", "THETA", "MY_MODEL", "X", "X_2", "S"]


@pytest.mark.parametrize("name", ["my model", "θ", "1st", "x;"])
def test_a_model_name_that_cannot_prefix_c_is_refused(name):
    with pytest.raises(vglgen.InputError, match="C symbols"):
        vglgen.Model(name, dt=1, horizon=1)


def test_labels_do_not_shadow_the_arguments():
    def policy(trace, s, p):
        return trace.label("x", ca.sin(s[0])) * trace.label("wanted", ca.cos(s[0]))

    u, _ = compiled(with_policy(integrator(), policy)).step(np.array([0.5]), ())
    assert u == pytest.approx(np.sin(1) / 2)


@pytest.mark.parametrize(("precision", "dtype"), [("float", np.float32), ("double", float)])
def test_tiny_weights_read_back_exactly(tmp_path, precision, dtype):
    controller = with_network(integrator(), (8,))
    weights = controller.weights * 10.0 ** -np.arange(len(controller.weights))
    text = written(replace(controller, weights=weights), tmp_path, precision).read_text()
    numbers = "".join(re.findall(r"vgl_layer\d[\d\[\]]+ = \{(.*?)\};", text, re.DOTALL))
    printed = [dtype(number.rstrip("f")) for number in re.sub(r"/\*.*|[,{}]", " ", numbers).split()]
    assert sorted(printed) == sorted(weights.astype(dtype))


def test_runs_that_share_a_cache_each_load_their_own_code(tmp_path, monkeypatch):
    monkeypatch.setenv("VGLGEN_CACHE", str(tmp_path / "un caché"))
    gains = [0.25, 0.5, 0.25, 0.5]
    laws = [with_policy(integrator(), lambda _, s, p, k=k: k * s[0]) for k in gains]
    jobs = [(law.system, encoded_source(law, "float"), "float") for law in laws]
    with ThreadPoolExecutor(4) as pool:
        loaded = list(pool.map(lambda job: verification.CompiledController(*job), jobs))
    assert [c.step(np.array([1.0]), ())[0].item() for c in loaded] == gains
