"""What the emitted C costs per step, beside MPC and CasADi's C, here and on a Cortex-M4.

    python -m benchmarks.controller host     # needs gcc, and `pip install --no-deps tinympc`
    python -m benchmarks.controller chip     # needs arm-none-eabi-gcc with newlib
    python -m benchmarks.controller daqp     # the same, and has pip fetch DAQP's sources

Controllers are trained with default settings. `--keep FOLDER` stores them for the next run.
"""

import argparse
import tempfile
from pathlib import Path

import vglgen
from benchmarks.controller import chip, daqp_chip, host
from vglgen.io.files import bundled
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import load

MODELS = sorted(path.stem for path in bundled("models").glob("*.py"))


def trained(case: str, folder: Path) -> TrainedController:
    """A case is a bundled model's name, perhaps with hidden sizes, as in `lander:8,8`."""
    name, _, hidden = case.partition(":")
    file = folder / case.replace(":", "-") / f"{name}.vgl"
    if not file.is_file():
        options = {"hidden": tuple(map(int, hidden.split(",")))} if hidden else {}
        vglgen.train(bundled("models") / f"{name}.py", out=file.parent, **options)
    return load(file)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["host", "chip", "daqp"])
    parser.add_argument("cases", nargs="*", help="for chip; by default, every bundled model")
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        if given.part == "host":
            host.report(trained("crazyflie_linear", folder))
        elif given.part == "daqp":
            daqp_chip.report(trained("crazyflie_linear", folder), folder)
        else:
            cases = given.cases or [*MODELS, "crazyflie_linear:0", "crazyflie_linear:32,32"]
            chip.report((case, trained(case, folder)) for case in cases)


if __name__ == "__main__":
    main()
