"""Train and certify, and print the tables of docs/proofs.md.

python -m benchmarks.proofs [NAME ...] [--seconds N] [--folder DIR]

The names are those of `plants.py` and of the bundled models; by default, all. A controller that is
already in the folder is not trained again.
"""

import argparse
import os
from pathlib import Path

import numpy as np

import vglgen
from benchmarks.proofs.plants import PLANTS
from vglgen.errors import InputError
from vglgen.io.files import bundled
from vglgen.proof.claim import percent
from vglgen.proof.counterexamples import failures, starts_at
from vglgen.proof.task import Task
from vglgen.saved.file import load

MODELS = {path.stem: path for path in sorted(bundled("models").glob("*.py"))}
SMALL = {"hidden": (10, 10)}


def sampled_failures(file: Path, steps: int, count: int = 256) -> float:
    """No proof can cover more than the starts that do not fail."""
    task, rng = Task(load(file), "float", 3.0), np.random.default_rng(0)
    points = rng.uniform(-1, 1, (count, len(task.axes)))
    starts = starts_at(task, points, rng.integers(task.listed.shape[1], size=count))
    return float((np.array([*failures(task, starts, steps).values()]) > 0).any(axis=0).mean())


def row(name: str, folder: Path, seconds: float, threads: int) -> str:
    file = folder / f"{name}.vgl"
    if not file.exists():
        # A small network is cheaper to enclose. The bundled models keep their defaults.
        model, options = (MODELS[name], {}) if name in MODELS else (PLANTS[name](), SMALL)
        file = vglgen.train(model, out=folder, threads=threads, **options).file
    before = sum(os.times()[:4])  # the compiler's time too
    try:
        result = vglgen.certify(file, seconds, threads=threads)
    except InputError as error:
        return f"| `{name}` | | | | | | | {error} |"
    spent = sum(os.times()[:4]) - before
    failing = sampled_failures(file, result.failure_steps) if result.counterexample else 0.0
    cells = [f"`{name}`", len(result.region), f"{result.proved * result.volume:.4g}"]
    cells += [percent(result.proved), percent(result.refuted), f"{failing:.0%}", f"{spent:.0f}"]
    notes = "; ".join(filter(None, [result.obstacle, result.failure, f"{result.cells:,} cells"]))
    return f"| {' | '.join(map(str, cells))} | {notes} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*PLANTS, *MODELS])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=Path("generated/proofs"))
    options = parser.parse_args()
    print("| Model | Axes | Volume | Proved | Refuted | Sampled failures | CPU s | Notes |")
    for name in options.names:
        print(row(name, options.folder, options.seconds, options.threads), flush=True)


main()
