"""From a CasADi model to a near-optimal controller in dependency-free C."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vglgen.errors import CheckFailed as CheckFailed
    from vglgen.errors import InputError as InputError
    from vglgen.errors import Interrupted as Interrupted
    from vglgen.gym import ModelEnv as ModelEnv
    from vglgen.gym import as_policy as as_policy
    from vglgen.jobs.checking import check as check
    from vglgen.jobs.comparing import compare as compare
    from vglgen.jobs.emitting import emit_c as emit_c
    from vglgen.jobs.emitting import verify as verify
    from vglgen.jobs.evaluating import evaluate as evaluate
    from vglgen.jobs.reporting import report as report
    from vglgen.jobs.simulating import simulate_loop as simulate_loop
    from vglgen.jobs.starting import new as new
    from vglgen.jobs.sweeping import sweep as sweep
    from vglgen.jobs.training import build as build
    from vglgen.jobs.training import train as train
    from vglgen.model.builder import Model as Model
    from vglgen.model.tables import table as table

# Imported on first use, so that commands start fast.
_HOMES = {
    "CheckFailed": "errors",
    "Controller": "export.runtime",
    "InputError": "errors",
    "Interrupted": "errors",
    "Model": "model.builder",
    "ModelEnv": "gym",
    "as_policy": "gym",
    "build": "jobs.training",
    "check": "jobs.checking",
    "compare": "jobs.comparing",
    "emit_c": "jobs.emitting",
    "evaluate": "jobs.evaluating",
    "new": "jobs.starting",
    "report": "jobs.reporting",
    "simulate_loop": "jobs.simulating",
    "sweep": "jobs.sweeping",
    "table": "model.tables",
    "train": "jobs.training",
    "verify": "jobs.emitting",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vglgen' has no attribute {name!r}")
    return getattr(importlib.import_module(f"vglgen.{_HOMES[name]}"), name)
