"""One trial, as a worker runs it. It needs no shared files, and compiles for its own CPU."""

import math
import threading
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from threadpoolctl import threadpool_limits

from vglgen.compiler.numbers import Precision
from vglgen.compiler.threads import using_threads
from vglgen.errors import CheckFailed, InputError
from vglgen.export.fixed.auditing import audit_of, rounded
from vglgen.export.footprint import footprint
from vglgen.learn.settings import Settings
from vglgen.learn.training import train_controller
from vglgen.problem import Problem
from vglgen.saved.controller import TrainedController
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


def run_trial(
    problem: Problem, options: dict[str, Any], target: str, precision: Precision, driver: str
) -> Result:
    if version("vglgen") != driver:
        raise InputError(f"A worker has vglgen {version('vglgen')}. Install {driver} there too.")
    with _ONE_AT_A_TIME, threadpool_limits(1), using_threads(1):
        try:
            controller = train_controller(problem, Settings.of(**options, threads=1))
        except CheckFailed as error:
            return failed(error)
        return measured(controller, target, precision)


def failed(error: CheckFailed) -> Result:
    # A compiler that is broken, or stopped with its worker, says nothing of the trial.
    if str(error).startswith("The C does not compile"):
        raise error
    return Result(str(error))


def measured(
    controller: TrainedController, target: str, precision: Precision, budget: float = math.inf
) -> Result:
    """In fixed point it is audited again, unless it is over the `budget` anyway."""
    verdict = controller.verdict
    assert verdict
    try:
        chip = footprint(controller, target, precision)
        if precision == "fixed" and verdict.passed and chip.most_instructions <= budget:
            emitted = rounded(controller)
            verdict = audit_of(emitted).verdict
            chip = chip if emitted is controller else footprint(emitted, target, precision)
    except CheckFailed as error:
        return failed(error)
    keeps = all(each.kind != "breaks a constraint" for each in verdict.failures)
    failure = next((each.text for each in verdict.failures), "")
    cost = controller.record.scores["cost"]
    return Result(
        "", serialised(controller), cost, chip.most_instructions, chip.flash, keeps, failure
    )
