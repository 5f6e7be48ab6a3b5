"""Fixed point beside float, on the controllers that `build --precision fixed` gives.

    python -m benchmarks.fixed cost [MODEL ...]    # the cost, and the audit of the integer C
    python -m benchmarks.fixed chip [MODEL ...]    # instructions; the same bits on three cores
    python -m benchmarks.fixed soak [MODEL ...]    # ten million random inputs; needs clang
    python -m benchmarks.fixed avr [MODEL ...]     # the lander by default; needs avr-gcc and simavr
    python -m benchmarks.fixed buck                # a buck converter within 480 instructions

`--keep FOLDER` stores the controllers for the next run.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import vglgen
from benchmarks.controller.__main__ import MODELS
from benchmarks.fixed.avr import on_avr
from benchmarks.fixed.soak import soak
from vglgen.evidence.bench import Bench
from vglgen.export.fixed.formats import as_emitted
from vglgen.export.footprint import footprint
from vglgen.export.verification import verify_sources
from vglgen.io.files import bundled
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import load

EPISODES, INPUTS, BUDGET = 512, 10**7, 480


def trained(name: str, folder: Path) -> TrainedController:
    file = folder / name / f"{name}.vgl"
    if not file.is_file():
        vglgen.build(bundled("models") / f"{name}.py", file.parent, precision="fixed")
    return as_emitted(load(file), file)


def cost(controller: TrainedController) -> str:
    """Both kinds of C fly the same episodes, but for the starts that nothing can save."""
    episodes = controller.system.sample(np.random.default_rng(1), EPISODES)
    episodes = episodes[~controller.cuts_off(episodes)]
    fixed = Bench(controller, precision="fixed")
    reals, integers = (bench.run(episodes).costs.mean() for bench in (Bench(controller), fixed))
    error = verify_sources(controller, fixed.sources, "fixed").command_error
    verdict = "passed" if fixed.audit.verdict.passed else "FAILED"
    return f"{(integers - reals) / abs(reals):+.4%} | {error:.1e} | {verdict}"


def chip(controller: TrainedController) -> str:
    """`footprint` raises an error if a core's bits differ from the host's."""
    m0, _, _ = (footprint(controller, core, "fixed") for core in ("cortex-m0", "cortex-m4", "rv32"))
    soft, hard = (
        footprint(controller, core).most_instructions for core in ("cortex-m0", "cortex-m4")
    )
    most = m0.most_instructions
    return f"{most:,} | {soft:,} | {soft / most:.1f} | {hard:,} | {most / hard:.2f} | {m0.flash:,}"


def buck(folder: Path) -> None:
    model = Path(__file__).parents[1] / "cases/buck.py"
    built = vglgen.build(model, folder / "buck", target="cortex-m0", budget=BUDGET)
    print(*built.tried, built.recipe, built.emitted.footprint, sep="\n")


PARTS = {
    "cost": (cost, "Cost above float's | Command error | Audit"),
    "chip": (chip, "Fixed, M0 | Float, M0 | Times fewer | Float, M4 | Times as many | Flash"),
    "soak": (lambda controller: soak(controller, INPUTS) or "silent", "UBSan"),
    "avr": (on_avr, "ATmega328P"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=[*PARTS, "buck"])
    parser.add_argument("models", nargs="*", help="by default, every bundled model")
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        if given.part == "buck":
            buck(folder)
            return
        measure, header = PARTS[given.part]
        print(f"| Model | {header} |")
        for name in given.models or (["lander"] if given.part == "avr" else MODELS):
            print(f"| `{name}` | {measure(trained(name, folder))} |", flush=True)


if __name__ == "__main__":
    main()
