"""The emitted C under other people's compilers and checkers."""

import re
import subprocess
from pathlib import Path

import pytest
from export_support import WARNINGS, everything, integrator, run, small, with_policy, written

CONTROLLERS = {
    "everything": everything,
    "sizes of one": small,
    "a constant": lambda: with_policy(integrator(bounds=None), lambda _, s, p: 0 * s[0]),
}
COMPILERS = ["gcc -std=c99", "clang -std=c99", "g++ -x c++", "clang++ -x c++"]

FUZZER = """
#include <stdlib.h>
#include <string.h>
#include "everything.h"

static void scramble(float *values, int count) {
    for (int i = 0; i < count; i++) {
        unsigned bits = ((unsigned)rand() << 16) ^ (unsigned)rand();
        memcpy(&values[i], &bits, sizeof bits);
        if (rand() % 2) values[i] = (float)(rand() % 2001 - 1000) / 500;
    }
}

int main(void) {
    everything_t *c = malloc(sizeof *c);
    float x[EVERYTHING_NX], p[EVERYTHING_NP], u[EVERYTHING_NU];
    for (int k = 0; k < 100000; k++) {
        scramble(x, EVERYTHING_NX), scramble(p, EVERYTHING_NP), scramble(u, EVERYTHING_NU);
        if (k % 50 == 0) everything_reset(c, k % 100 ? u : NULL);
        if (k % 7 == 0) everything_applied(c, u);
        everything_step(c, x, k % 11 ? p : NULL, u);
        for (int i = 0; i < EVERYTHING_NU; i++) if (u[i] - u[i] != 0) return 1;
    }
    free(c);
    return 0;
}
"""


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("which", "precision"), [*((which, "float") for which in CONTROLLERS), ("everything", "double")]
)
def test_no_warning_no_undefined_symbol_and_no_variable(tmp_path, which, precision, compiler):
    source = written(CONTROLLERS[which](), tmp_path, precision)
    for level in ("-O0", "-O2"):
        flags = [level, *WARNINGS, "-Wshadow", "-fno-stack-protector"]
        assert run(*compiler.split(), *flags, "-c", source, "-o", "unit.o", folder=tmp_path) == ""
        symbols = [line.split()[-2:] for line in run("nm", tmp_path / "unit.o").splitlines()]
        public = [f"{source.stem}_{function}" for function in ("applied", "reset", "step")]
        assert sorted(name for kind, name in symbols if kind not in "tr") == public


@pytest.mark.parametrize("flag", ["-ffast-math", "-D_M_FP_FAST", "-D__ARM_FP_FAST"])
def test_fast_math_is_refused(tmp_path, flag):
    """The macros are those of MSVC's /fp:fast and armclang's -ffp-mode=fast."""
    with pytest.raises(AssertionError, match="without -ffast-math"):
        run("gcc", flag, "-fsyntax-only", written(small(), tmp_path))


def test_two_controllers_link_into_one_program(tmp_path):
    (tmp_path / "main.cpp").write_text("""
        #include "small.h"
        #include "everything.h"
        int main() {
            small_t a; everything_t b; float x[3] = {0, 0, 0}, u[3];
            small_reset(&a, 0); everything_reset(&b, 0);
            return small_step(&a, x, 0, u) + everything_step(&b, x, x, u);
        }""")
    sources = [written(controller, tmp_path) for controller in (small(), everything())]
    run("gcc", *sources, "main.cpp", "-o", "both", folder=tmp_path)
    run(tmp_path / "both")


def test_sanitizers_find_nothing_on_random_bit_patterns(tmp_path):
    (tmp_path / "main.c").write_text(FUZZER)
    checks = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    run("gcc", "-O1", *checks, written(everything(), tmp_path), "main.c", folder=tmp_path)
    assert run(tmp_path / "a.out") == ""


def misra_rules(source):
    command = [
        "cppcheck",
        "-q",
        "--addon=misra",
        "--enable=style",
        "--std=c99",
        "--template={id} {line}",
    ]
    found = subprocess.run([*command, source], capture_output=True, text=True, check=True)
    return set(re.findall(r"misra-c2012-([\d.]+)", found.stdout + found.stderr))


def test_misra_finds_only_the_documented_deviations(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/firmware.md").read_text()
    documented = set(re.findall(r"^\| Rule ([\d.]+)", manual, re.MULTILINE))
    found = [misra_rules(written(make(), tmp_path)) for make in CONTROLLERS.values()]
    assert set().union(*found) == documented
