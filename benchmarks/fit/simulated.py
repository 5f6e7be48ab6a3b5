"""Logs with known constants, from NumPy and SciPy alone: how often the intervals hold the truth."""

from pathlib import Path

import numpy as np
from scipy.signal import cont2discrete, lfilter

from benchmarks.fit.common import cpu_seconds, write_log
from vglgen.commands.fit import fit, records
from vglgen.identify.estimate import estimate
from vglgen.identify.uncertainty import standard_errors, uncertainty
from vglgen.io.files import bundled
from vglgen.model.loading import load_grey_box

JOINT = bundled("models") / "logged" / "joint.py"
TRUTH = {"gain": 24.0, "weight": 18.0, "damping": 2.5}
DT = 0.01


def joint(
    seed: int,
    rows: int = 1000,
    correlation: float = 0.0,
    outliers: float = 0.0,
    upright: bool = False,
) -> dict[str, np.ndarray]:
    """Steps of current, and a noisy angle. `upright` turns gravity over, and closes a PD loop."""
    rng, (gain, weight, damping) = np.random.default_rng(seed), TRUTH.values()
    weight = -weight if upright else weight
    current = rng.uniform(-0.5, 0.5, rows).repeat(25)[:rows]
    white = rng.normal(0, 0.01, rows + 200)
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white)[200:]
    angle, x, h = np.zeros(rows), rng.uniform(-0.3, 0.3, 2), DT / 2

    def slope(x: np.ndarray, u: float) -> np.ndarray:
        return np.array([x[1], gain * u - weight * np.sin(x[0]) - damping * x[1]])

    for k in range(rows):
        angle[k] = x[0] + noise[k]
        if upright:
            current[k] -= 2 * angle[k] + 0.1 * (angle[k] - angle[max(k - 3, 0)]) / (3 * DT)
        for _ in range(2):  # Kutta's third-order rule
            k1 = slope(x, current[k])
            k2 = slope(x + h / 2 * k1, current[k])
            x = x + h / 6 * (k1 + 4 * k2 + slope(x + h * (2 * k2 - k1), current[k]))
    angle += (rng.random(rows) < outliers) * rng.uniform(-2, 2, rows)
    return {"time": DT * np.arange(rows), "current": current, "angle": angle}


def upright_joint(folder: Path) -> Path:
    (model := folder / "upright.py").write_bytes(
        JOINT.read_bytes().replace(b"- weight", b"+ weight")
    )
    return model


def coverage(folder: Path, count: int = 100) -> None:
    print(f"| Logs | {' | '.join(TRUTH)} |\n" + "| --- " * 4 + "|")
    for title, options in {
        "White noise": {},
        "Noise with a correlation of 0.9 from row to row": {"correlation": 0.9},
        "5% outliers": {"outliers": 0.05},
        "Unstable, in closed loop": {"upright": True},
    }.items():
        box, scores = load_grey_box(upright_joint(folder) if "upright" in options else JOINT), []
        for seed in range(count):
            record, _ = records(box, write_log(folder / "log.csv", **joint(seed, **options)))
            solution = estimate(record, threads=1)
            values = solution.objective.coordinates.constants(solution.at.point[0])
            errors = standard_errors(solution, uncertainty(solution))
            scores.append((values - [*TRUTH.values()]) / errors)
        held = (np.abs(scores) < 1.96).sum(axis=0)
        print(f"| {title} | {' | '.join(map(str, held))} |", flush=True)


def million(folder: Path, rows: int = 1_000_000) -> None:
    """The joint for small angles, so that SciPy can simulate it at once."""
    rng, (gain, weight, damping) = np.random.default_rng(0), TRUTH.values()
    above, below, _ = cont2discrete(([gain], [1, damping, weight]), DT)
    current = rng.uniform(-0.5, 0.5, rows // 25).repeat(25)
    angle = lfilter(above[0], below, current) + rng.normal(0, 0.01, rows)
    log = write_log(folder / "long.csv", time=DT * np.arange(rows), current=current, angle=angle)
    (model := folder / "linear.py").write_bytes(JOINT.read_bytes().replace(b"ca.sin", b""))
    began = cpu_seconds()
    fitted = fit(model, log, threads=1)
    print(f"{rows:,} rows in {cpu_seconds() - began:.0f} CPU seconds; the truth is {TRUTH}")
    print(fitted.values, fitted.errors, sep="\n")
