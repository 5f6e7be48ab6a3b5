"""The deep RL methods with default settings.

    python -m benchmarks.deep quality    # the emitted C driving Gymnasium's environments
    python -m benchmarks.deep race       # beside Stable-Baselines3, which takes minutes

`--keep FILE` stores Stable-Baselines3's results for the next race.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import vglgen
from benchmarks.deep import race
from benchmarks.deep.tasks import score
from vglgen.io.files import bundled

METHODS = ("sac", "td3", "ddpg", "ppo", "trpo", "a2c")


def quality(seeds: int) -> None:
    print("| Method | Pendulum cost | CPU | Mountain car return | CPU |\n" + "| --- " * 5 + "|")
    for method in METHODS:
        cells = [_cells(name, method, seeds) for name in ("pendulum", "mountain_car")]
        print(f"| {method} | {' | '.join(cells)} |", flush=True)


def _cells(name: str, method: str, seeds: int) -> str:
    scores, times = [], []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as out:
            began, model = race.cpu_seconds(), bundled("models") / f"{name}.py"
            file = vglgen.train(model, out, method=method, seed=seed, threads=1).file
            times.append(race.cpu_seconds() - began)
            scores.append(score(name, file))
    spread = f"{min(scores):.1f} to {max(scores):.1f}"
    return f"{np.median(scores):.1f} ({spread}) | {np.median(times):.1f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["quality", "race"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    if given.part == "quality":
        quality(given.seeds)
    else:
        race.run(given.seeds, given.keep)
