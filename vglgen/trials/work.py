"""One trial, as a worker runs it. It needs no shared files, and compiles for its own CPU."""

import threading
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from threadpoolctl import threadpool_limits

from vglgen.errors import CheckFailed, InputError
from vglgen.export.footprint import footprint
from vglgen.learn.settings import Settings
from vglgen.learn.training import train_controller
from vglgen.problem import Problem
from vglgen.saved.file import serialised

# CasADi's expressions are not safe across threads, and a Dask worker may have several.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Result:
    """With an `error`, training or the C failed its checks, and there is nothing else."""

    error: str = ""
    controller: bytes = b""
    cost: float = 0.0
    instructions: int = 0
    flash: int = 0
    keeps_constraints: bool = True
    failure: str = ""  # of its audit


def run_trial(problem: Problem, options: dict[str, Any], target: str, driver: str) -> Result:
    if version("vglgen") != driver:
        raise InputError(f"A worker has vglgen {version('vglgen')}. Install {driver} there too.")
    with _ONE_AT_A_TIME, threadpool_limits(1):
        try:
            controller = train_controller(problem, Settings.of(**options, threads=1))
            chip = footprint(controller, target)
        except CheckFailed as error:
            # A compiler that is broken, or stopped with its worker, says nothing of the trial.
            if str(error).startswith("The C does not compile"):
                raise
            return Result(str(error))
    assert controller.verdict
    keeps = all(each.kind != "breaks a constraint" for each in controller.verdict.failures)
    failure = next((each.text for each in controller.verdict.failures), "")
    cost = controller.record.scores["cost"]
    return Result(
        "", serialised(controller), cost, chip.most_instructions, chip.flash, keeps, failure
    )
