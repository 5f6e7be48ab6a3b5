"""Build each model in benchmarks/newcomers with default settings, and compare it with IPOPT.

    python benchmarks/try_newcomers.py [NAME ...]

The models were written by a language model, in the habits of MATLAB, acados and Gymnasium users.
A line that ends in `# refused:` is a mistake; tests/test_newcomers.py checks those messages.
"""

import sys
import tempfile
from pathlib import Path

import vglgen


def attempt(path: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        try:
            built = vglgen.build(path, folder, threads=1)
        except (vglgen.InputError, vglgen.CheckFailed) as error:
            return f"{type(error).__name__}: {str(error).splitlines()[-1]}"
        result = vglgen.evaluate(built.file, optimal=4)
    gap = f"{result.gap.mean:.2%} over {result.gap.starts} starts" if result.gap else "none"
    lqr = "none" if result.lqr_cost is None else f"{result.lqr_cost:.5g}"
    return f"{built.seconds:.0f} s, cost {result.cost:.5g}, LQR {lqr}, gap to IPOPT {gap}"


if __name__ == "__main__":
    for path in sorted(Path(__file__).with_name("newcomers").glob("*.py")):
        if not sys.argv[1:] or path.stem in sys.argv[1:]:
            print(f"{path.stem:28}{attempt(path)}", flush=True)
