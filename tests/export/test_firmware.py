"""The emitted C on emulated microcontrollers, and the instruments that measure it."""

import json
import re
from dataclasses import replace

import pytest
import unicorn
from export_support import M4, WARNINGS, everything, integrator, run, saved, with_network, written
from typer.testing import CliRunner

import vglgen
from vglgen.cli.main import app
from vglgen.export.emulator import Emulator
from vglgen.export.footprint import footprint
from vglgen.export.targets import TARGETS, cross_compile
from vglgen.io.files import bundled
from vglgen.saved.file import load

GCC = " ".join(["arm-none-eabi-gcc", *M4])


@pytest.mark.parametrize("model", sorted(bundled("models").glob("*.py")), ids=lambda p: p.stem)
def test_every_bundled_model_runs_bit_for_bit_on_the_m4_and_links_alone(model, tmp_path):
    file = vglgen.train(model, out=tmp_path, iterations=2, batch=16, hidden=(8, 8), threads=1).file
    vglgen.emit_c(file)
    # So little training may leave the last layer at zero, and the network would be folded away.
    controller = load(file)
    controller = replace(controller, weights=controller.weights + 1e-3)
    source = written(controller, tmp_path)
    assert "vgl_tanh" in source.read_text()
    assert footprint(controller, effort=0.3).steps >= 16
    entry = f"-Wl,-e,{controller.problem.name}_step"
    for level in ("-O0", "-Os", "-O2"):
        flags = [level, "-std=c99", *WARNINGS, "-nostdlib", entry]
        assert run(*GCC.split(), *flags, source, folder=tmp_path) == ""


@pytest.mark.parametrize(
    ("target", "precision", "compiler"),
    [
        ("cortex-m0", "float", None),
        ("cortex-m4", "float", None),
        ("cortex-m4", "float", f"{GCC} -Os"),
        ("cortex-m7", "double", None),
        ("rv32", "float", None),
    ],
)
def test_every_target_gives_the_hosts_bits(target, precision, compiler):
    measured = footprint(everything(), target, precision, compiler=compiler, effort=0.5)
    assert measured.steps >= 12
    assert 400 < measured.least_instructions <= measured.most_instructions


@pytest.mark.parametrize("level", ["-Os", "-O2"])
def test_gccs_default_flags_give_the_hosts_bits(level):
    defaults = f"{GCC} {level} -std=gnu17 -ffp-contract=fast"
    assert footprint(everything(), compiler=defaults, effort=0.3).steps >= 12


def test_fused_multiply_adds_are_caught():
    fusing = f"{GCC} -ffp-contract=fast -U__FP_FAST_FMAF"  # which hides the file's pragma
    with pytest.raises(vglgen.CheckFailed, match="-ffp-contract=off"):
        footprint(everything(), compiler=fusing)


def test_verify_reports_the_sizes_that_gcc_reports(tmp_path):
    controller = with_network(integrator(), (40, 40))
    source = written(controller, tmp_path)
    words = ["verify", str(saved(controller, tmp_path)), "--target", "cortex-m4", "--compiler", GCC]
    measured = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)["footprint"]
    run(*GCC.split(), "-std=c99", "-O2", "-fstack-usage", "-c", source, folder=tmp_path)
    flash = int(run("arm-none-eabi-size", tmp_path / "plant.o").splitlines()[1].split()[0])
    frames = [int(size) for size in re.findall(r"\t(\d+)", (tmp_path / "plant.su").read_text())]
    assert measured["flash"] == pytest.approx(flash, abs=8)
    assert 2 * 40 * 4 < max(frames) <= measured["stack"] <= sum(frames) < 512
    assert measured["ram"] == 4


@pytest.mark.parametrize("target", ["cortex-m4", "rv32"])
def test_counting_blocks_equals_counting_instructions(target):
    source = b"int f(int n) { volatile int s = 0; while (n--) s += n * 1000003; return s; }"
    chip, singly = Emulator(cross_compile({"f.c": source}, ["f"], TARGETS[target])), []
    chip.core.hook_add(unicorn.UC_HOOK_CODE, lambda *_: singly.append(1))
    assert chip.call("f", 50) == (1225 * 1000003, len(singly))
    assert len(singly) > 200
