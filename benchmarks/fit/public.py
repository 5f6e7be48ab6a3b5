"""The two public data sets, as logs."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat


def write_log(path: Path, **columns: np.ndarray) -> Path:
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, "%.12g", ",", header=",".join(columns), comments="")
    return path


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
PLANTS = Path(__file__).with_name("plants")
