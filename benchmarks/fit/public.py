"""The two public data sets, as logs."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat

import vglgen
from benchmarks.fit.common import cpu_seconds, write_log


def tanks(data: Path, folder: Path) -> list[Path]:
    """The logs to fit and to validate on."""
    table = np.genfromtxt(data / "cascaded_tanks.csv", delimiter=",", skip_header=1)
    time = 4.0 * np.arange(len(table))
    return [
        write_log(folder / f"tanks{k}.csv", time=time, pump=table[:, k], lower=table[:, 2 + k])
        for k in range(2)
    ]


def emps(data: Path, folder: Path) -> list[Path]:
    found = [loadmat(data / f"emps_{part}.mat") for part in ("estimation", "validation")]
    return [
        write_log(
            folder / f"emps{k}.csv", time=d["t"], force=d["gtau"] * d["vir"], position=d["qm"]
        )
        for k, d in enumerate(found)
    ]


DATA_SETS = {"tanks": tanks, "emps": emps}


def structures(name: str) -> dict[str, str]:
    """A plant's model file in several forms, from the plainest to the one that is written."""
    text = (Path(__file__).with_name("plants") / f"{name}.py").read_text()
    if name == "tanks":
        exact = text[: text.index("# The sensor")].replace('"level"', '"lower"')
        flow = exact[exact.index("# The lower") : exact.index("# The tanks")]
        return {
            "Overflow and linear leaks": exact.replace("flow += ", "# "),
            "With the net flow learned": exact.replace(
                flow, 'flow = model.learned("flow", [upper, level])\n'
            ),
            "With a product of the levels": exact,
            "And a sensor with play": text,
        }
    end = text[text.index("model.derivative") :]
    return {
        "Viscous and dry friction, with an offset": text[: text.index("# It differs")] + end,
        "And by direction": text[: text.index("# grows")] + end,
        "And by load and position": text[: text.index("# and fades")] + end,
        "And warming up": text,
    }


def table(data: Path, folder: Path) -> None:
    print("| Plant | Equations | Estimation RMS | Validation RMS | CPU seconds |")
    print("| --- " * 5 + "|")
    for name, write in DATA_SETS.items():
        estimation, validation = write(data, folder)
        for title, text in structures(name).items():
            (model := folder / f"{name}.py").write_text(text)
            began = cpu_seconds()
            fitted = vglgen.fit(model, estimation, validation, threads=1)
            (rms,), (unseen,) = fitted.rms.values(), fitted.validation_rms.values()
            seconds = cpu_seconds() - began
            print(f"| {name} | {title} | {rms:.3g} | {unseen:.4g} | {seconds:.1f} |", flush=True)
