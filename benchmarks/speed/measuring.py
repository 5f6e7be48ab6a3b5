"""Running one measurement in a process of its own, for its peak memory and its own settings."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[2]


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float  # with the compiler's
    megabytes: float  # the peak of the largest process
    status: int
    output: str

    @property
    def result(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def measure(
    arguments: Sequence[object],
    folder: Path = ROOT,
    statuses: Sequence[int] = (0, 1),
    **variables: str,
) -> Measured:
    """Run Python with these arguments and variables. A failed check is still a whole run."""
    # An installed package has its bytecode, so a checkout may keep its own too.
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""} | variables
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        text, complaints = output.read(), errors.read()
    if child.returncode not in statuses or "Traceback" in complaints:
        raise RuntimeError(f"{command} ended with status {child.returncode}:\n{complaints}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Measured(seconds, cpu_seconds, usage.ru_maxrss / 1024, child.returncode, text)


def call(function: Callable[..., Any], *args: object, **variables: str) -> Measured:
    """Call a module's function with plain arguments. Its `result` comes back as JSON."""
    name = function.__name__
    code = f"import json; from {function.__module__} import {name}"
    return measure(["-c", f"{code}; print(json.dumps({name}(*{args!r})))"], **variables)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
