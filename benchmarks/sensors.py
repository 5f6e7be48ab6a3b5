"""Loops closed on sensors: their cost beside that with the whole state, and the filter's work.

python -m benchmarks.sensors cost [PLANT ...]
python -m benchmarks.sensors chip [PLANT ...]
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import casadi as ca
import numpy as np

import vglgen
from benchmarks.controller.casadi_c import step_source
from benchmarks.controller.chip import GCC, casadi_chip, counted_step
from vglgen.evidence.bench import Bench
from vglgen.export.footprint import footprint
from vglgen.io.files import bundled
from vglgen.loop.system import System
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


def dense_filter(system: System) -> tuple[bytes, np.ndarray]:
    """The textbook extended Kalman filter with full matrices, and inputs for it to run on."""
    problem, n, m = system.problem, system.nx, len(system.problem.sensors)
    s, u, context, noise = system.symbols()
    x, y = s[:n], ca.SX.sym("y", m)
    covariance, q, r = ca.SX.sym("p", n, n), ca.SX.sym("q", n, n), ca.SX.sym("r", m, m)
    readings = problem("measurements", x=x, p=[], uncertain=[], previous=u)
    c = ca.jacobian(readings, x)
    gain = covariance @ c.T @ ca.inv(c @ covariance @ c.T + r)
    corrected, left = x + gain @ (y - readings), (ca.SX.eye(n) - gain @ c) @ covariance
    following = system.advance(s, u, 0 * context, 0 * noise)[0][:n]
    following, a = ca.substitute([following, ca.jacobian(following, x)], [x], [corrected])
    result = ca.vertcat(following, ca.vec(a @ left @ a.T + q))
    given = ca.vertcat(x, y, u, *map(ca.vec, (covariance, q, r)))
    values = np.r_[np.full(n + m + system.nu, 0.1), *(np.eye(k).ravel() for k in (n, n, m))]
    return step_source(given, ca.SX(0, 1), result), values


def counted(name: str, folder: Path) -> list[str]:
    """The filter's share is what sensors add to a step, with one form and size of critic."""
    files = [vglgen.train(m, m.with_suffix(""), iterations=5).file for m in models(name, folder)]
    whole, sensed = map(load, files)
    most = [footprint(each, compiler=GCC).most_instructions for each in (whole, sensed)]
    source, values = dense_filter(sensed.system)
    results = sensed.system.nx * (sensed.system.nx + 1)
    _, dense = counted_step(casadi_chip(source), ["casadi_step"], values, np.zeros(0), results)
    return [str(most[1] - most[0]), str(dense), f"{(most[1] - most[0]) / dense:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("cost", "chip"))
    parser.add_argument("plants", nargs="*")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.study == "cost":
            print("| Plant | Whole state | Sensors |")
            for name in given.plants or SENSORS:
                cells = [flown(model, name) for model in models(name, Path(scratch))]
                print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
        else:
            print("| Plant | Instructions | Dense filter's | Ratio |")
            for name in given.plants or ("cartpole", "pendulum"):
                print(f"| `{name}` | {' | '.join(counted(name, Path(scratch)))} |", flush=True)


if __name__ == "__main__":
    main()
