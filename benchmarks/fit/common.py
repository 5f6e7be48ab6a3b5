"""Writing logs, and counting time in a way that other work on the machine does not disturb."""

import os
from pathlib import Path

import numpy as np


def write_log(path: Path, **columns: np.ndarray) -> Path:
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, "%.12g", ",", header=",".join(columns), comments="")
    return path


def cpu_seconds() -> float:
    """With the compiler's."""
    return sum(os.times()[:4])
