"""Loops closed on sensors: their cost beside that with the whole state, and the filter's work.

python -m benchmarks.sensors cost [PLANT ...]
python -m benchmarks.sensors chip [PLANT ...]
"""

import argparse
import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import casadi as ca
import numpy as np

import vglgen
from benchmarks.controller.chip import casadi_chip, counted_step, own_chip
from benchmarks.controller.dense_ekf import DenseFilter
from vglgen.evidence.bench import Bench
from vglgen.export.emulator import Emulator
from vglgen.io.files import bundled
from vglgen.loop.policy import freeze
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import load

HEATER = """\
from vglgen import Model

model = Model("heater", dt=1.0, horizon=300)
loss = model.uncertain("loss", (0.7, 1.3))
core = model.state("core", start=(20, 70), unit="C")
skin = model.state("skin", start=(20, 70), unit="C")
duty = model.control("duty", bounds=(0, 1))
model.derivative(core, (100 * duty - loss * (core - 20)) / 60)
model.derivative(skin, (core - skin) / 15)
model.cost((skin - 60) ** 2 + 10 * (duty - model.previous(duty)) ** 2)
"""
SENSORS = {
    "cartpole": [
        '"track", position, resolution=1e-4',
        '"hinge", angle, resolution=2 * ca.pi / 4096',
    ],
    "pendulum": ['"encoder", angle, resolution=2 * ca.pi / 4096, period=2 * ca.pi'],
    "heater": ['"thermocouple", skin, std=0.1'],
    "crazyflie": ['"fix", position, std=0.002', '"gyro", spin, std=0.01'],
}
# These readings arrive only once in so many steps.
SLOW = {"crazyflie": (slice(0, 3), 5)}
EPISODES = 1024
_COUNTED = 8, 30  # episodes and steps


def models(name: str, folder: Path) -> tuple[Path, Path]:
    """With the whole state, and with sensors."""
    text = HEATER if name == "heater" else (bundled("models") / f"{name}.py").read_text("utf-8")
    whole, sensed = folder / f"{name}_whole.py", folder / f"{name}_sensed.py"
    whole.write_text(text, "utf-8")
    sensed.write_text(text + "".join(f"model.measure({s})\n" for s in SENSORS[name]), "utf-8")
    return whole, sensed


def flown(model: Path, name: str) -> str:
    """The mean cost of the emitted C, on starts that are the same with sensors and without."""
    try:
        file, note = vglgen.build(model, model.with_suffix("")).file, ""
    except vglgen.CheckFailed:
        file, note = model.with_suffix("") / f"{name}.failed.vgl", ", failing its audit"
    bench = Bench(load(file))
    system, drive, steps = bench.system, bench.drive(EPISODES), itertools.count()
    slow, every = SLOW.get(name, (None, 1)) if system.problem.sensors else (None, 1)

    def sampled(seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        if next(steps) % every:
            seen = seen.copy()
            seen[np.arange(len(seen))[system.input_rows()][slow]] = np.nan
        return drive(seen, p)

    run = bench.plant.run(system.sample(np.random.default_rng(7), EPISODES), sampled)
    if name == "heater":
        note += f", ending within {abs(run.states[-30:, 1].mean(axis=0) - 60).max():.2f} K"
    return f"{run.costs.mean():.5g}{note}"


def _idle_chip(controller: TrainedController) -> Emulator:
    """With a constant in place of the policy, whose work would vary from step to step."""
    policy = freeze(lambda *_: ca.SX.zeros(controller.system.nu), controller.system)
    return own_chip(replace(controller, policy=policy, faces=()))


def counted(name: str, folder: Path) -> list[str]:
    """The most instructions in a step, on the same readings. vglgen's are what sensors add."""
    files = [m.with_suffix("") / f"{name}.vgl" for m in models(name, folder)]
    for model, file in zip(models(name, folder), files, strict=True):
        if not file.is_file():
            vglgen.train(model, file.parent, iterations=5)
    whole, sensed = map(load, files)
    system, bench, dense = sensed.system, Bench(sensed), DenseFilter(sensed.system)
    episodes = system.sample(np.random.default_rng(0), _COUNTED[0])
    run = bench.run(replace(episodes, noise=episodes.noise[: _COUNTED[1]]))
    bare, ours, none = _idle_chip(whole), _idle_chip(sensed), np.zeros(0)
    peers = [casadi_chip(source) for source in (dense.looped(), dense.expanded())]
    memory, n, counts = ours.allocate(2**16), len(dense.q), []
    applied, first = ours.allocate(4 * system.nu), np.ravel(system.problem.filter.first)
    for k in range(len(episodes)):
        ours.call(f"{name}_reset", memory, 0)
        kept = [np.r_[run.states[0, : system.nx, k], episodes.context[: system.np, k], first]] * 2
        for step, seen in enumerate(run.seen[:, :, k]):
            y, past = seen[system.input_rows()], seen[system.nx : system.ns]
            # In the last episode the readings jump, so that vglgen's doubts and then believes them.
            jump = 1e3 * np.sqrt(dense.r) * (k == len(episodes) - 1 and step > 5)
            row = [counted_step(ours, [f"{name}_step", memory], y + jump, none, system.nu)[1], 0, 0]
            ours.core.mem_write(applied, run.commands[step, :, k].astype(np.float32).tobytes())
            ours.call(f"{name}_applied", memory, applied)
            for i, peer in enumerate(peers if step else ()):
                kept[i], row[1 + i] = counted_step(
                    peer, ["casadi_step"], kept[i], np.r_[y, past], n + n * n
                )
            counts.append(row)
        errors = [abs(each[: system.nx] - run.states[-2, : system.nx, k]) for each in kept]
        assert (errors < 0.2 * np.array(system.problem.filter.sizes[: system.nx])).all(), (
            "A peer is lost"
        )
    state = run.states[0, : system.nx, 0]
    _, rest = counted_step(bare, [f"{name}_step", bare.allocate(2**16)], state, none, system.nu)
    own, *others = np.max(counts, axis=0) - [rest, 0, 0]
    return [str(n), f"{own:,}", *(f"{other:,} | {own / other:.2f}" for other in others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("cost", "chip"))
    parser.add_argument("plants", nargs="*")
    parser.add_argument("--keep", type=Path, help="a folder for the controllers")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)) / given.study
        folder.mkdir(parents=True, exist_ok=True)
        if given.study == "cost":
            print("| Plant | Whole state | Sensors |")
            for name in given.plants or SENSORS:
                cells = [flown(model, name) for model in models(name, folder)]
                print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
        else:
            print("| Plant | Estimates | vglgen | Dense loops | Ratio | Expanded | Ratio |")
            for name in given.plants or SENSORS:
                print(f"| `{name}` | {' | '.join(counted(name, folder))} |", flush=True)


if __name__ == "__main__":
    main()
