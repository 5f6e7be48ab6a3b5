"""python -m benchmarks.tracking [PLANT ...] [--seeds N]

Builds each plant with default settings, and runs its C on the plant as `truth` has it.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import vglgen
from benchmarks.tracking import truth

Judge = Callable[[vglgen.Controller], str]


def _gap(cost: float, best: float, peer: str) -> str:
    return f"{cost:.5g}, {cost / best - 1:+.2%} beside {peer}"


def _previewed(
    plant: truth.Plant,
    law: truth.Law,
    peer: str,
    count: int,
    preview: int,
    reach: float,
    rate: float,
) -> Judge:
    given = plant.starts(count), truth.profiles(count, plant.steps + preview, reach, rate)
    best = plant.run(law, *given)
    return lambda controller: _gap(plant.run(controller, *given), best, peer)


def _switched(
    plant: truth.Plant, axes: list[np.ndarray], levels: tuple[float, ...], dwell: int, first: int
) -> Judge:
    starts = plant.starts(1000)
    best = plant.run(truth.dynamic_programming(plant, axes, levels, dwell, first), starts)
    return lambda controller: _gap(
        plant.run(lambda x, p: controller(x), starts), best, "dynamic programming"
    )


def _pipe() -> Judge:
    starts, goals = truth.PIPE.starts(64), np.random.default_rng(2).uniform(-1, 1, 64)
    best, profile = (
        truth.delayed_optimum(starts[:, 0], goals, 500),
        np.tile(goals[:, None], truth.PIPE.steps),
    )
    return lambda controller: _gap(
        truth.PIPE.run(controller, starts, profile, 500), best, "the optimum"
    )


def _vehicle(controller: vglgen.Controller) -> str:
    blind = truth.lap(lambda x, p: controller(x, np.full_like(p, p[0, 0])), 30)
    return (
        f"within {truth.lap(controller, 30):.3f} m of the road; {blind:.3f} m without the preview"
    )


JUDGES: dict[str, Callable[[], Judge]] = {
    "servo": lambda: _previewed(
        truth.SERVO, truth.preview_lqr(20), "preview LQR", 1000, 20, 1.0, 0.1
    ),
    "arm": lambda: _previewed(truth.ARM, truth.mpc(truth.ARM, 15, 12), "IPOPT", 24, 15, 1.2, 0.15),
    "vehicle": lambda: _vehicle,
    "thermostat": partial(_switched, truth.THERMOSTAT, [np.linspace(16, 24, 8001)], (0, 1), 1, 1),
    "boiler": partial(
        _switched,
        truth.BOILER,
        [np.linspace(16.5, 24, 301), np.linspace(20, 68, 241)],
        (0, 1),
        6,
        0,
    ),
    "cart": partial(
        _switched, truth.CART, [np.linspace(-3, 3, 401), np.linspace(-2, 2, 201)], (-1, 0, 1), 4, 1
    ),
    "pipe": _pipe,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=JUDGES)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.plants:
        judge = JUDGES[name]()
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as folder:
                began = time.perf_counter()
                built = vglgen.build(
                    Path(__file__).parent / "plants" / f"{name}.py", out=folder, seed=seed
                )
                took = time.perf_counter() - began
                found = judge(vglgen.Controller(built.file))
                print(
                    f"{name}, seed {seed}: {found}; {took:.1f} s; {built.recipe}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
