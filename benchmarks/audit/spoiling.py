"""Spoiled copies of a controller."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import casadi as ca
import numpy as np

from benchmarks.audit.plant import Plant
from vglgen.loop.policy import freeze, thaw
from vglgen.saved.file import load, serialised


def spoiled(file: Path, plant: Plant, seed: int) -> Iterator[tuple[str, Path]]:
    """Write each copy beside `file`, and give what was done to it and its path."""
    good, rng = replace(load(file), verdict=None), np.random.default_rng(seed)
    policy, holding = thaw(good.policy), ca.DM(plant.holding)

    def scaled(factors):
        def law(trace, seen, p):
            return holding + ca.DM(factors) * (policy(trace, seen, p) - holding)

        return replace(good, policy=freeze(law, good.system))

    signs = np.ones(len(plant.r))
    signs[rng.integers(len(signs))] = -1
    copies = {"sign": scaled(signs), "gain": scaled(2.0)}
    if len(good.weights):  # a plain regulator has none
        weights = good.weights.copy()
        weights[rng.integers(len(weights))] += rng.choice([-3, 3]) * max(abs(weights).max(), 1)
        copies["weight"] = replace(good, weights=weights)
    for how, copy in copies.items():
        path = file.with_name(f"{file.stem}_{how}.vgl")
        path.write_bytes(serialised(copy))
        yield how, path
