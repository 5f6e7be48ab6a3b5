"""From a CasADi model to a near-optimal controller in dependency-free C."""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vglgen.commands.build import build as build
    from vglgen.commands.certify import certify as certify
    from vglgen.commands.check import check as check
    from vglgen.commands.compare import compare as compare
    from vglgen.commands.emit_c import emit_c as emit_c
    from vglgen.commands.emit_c import verify as verify
    from vglgen.commands.evaluate import evaluate as evaluate
    from vglgen.commands.fit import fit as fit
    from vglgen.commands.new import new as new
    from vglgen.commands.report import report as report
    from vglgen.commands.simulate import simulate_loop as simulate_loop
    from vglgen.commands.sweep import sweep as sweep
    from vglgen.commands.train import train as train
    from vglgen.errors import CheckFailed as CheckFailed
    from vglgen.errors import InputError as InputError
    from vglgen.errors import Interrupted as Interrupted
    from vglgen.gym import ModelEnv as ModelEnv
    from vglgen.gym import as_policy as as_policy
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
    "build": "commands.build",
    "certify": "commands.certify",
    "check": "commands.check",
    "compare": "commands.compare",
    "emit_c": "commands.emit_c",
    "evaluate": "commands.evaluate",
    "fit": "commands.fit",
    "new": "commands.new",
    "report": "commands.report",
    "simulate_loop": "commands.simulate",
    "sweep": "commands.sweep",
    "table": "model.tables",
    "train": "commands.train",
    "verify": "commands.emit_c",
}
_NEED_GYMNASIUM = () if importlib.util.find_spec("gymnasium") else ("ModelEnv", "as_policy")
__all__ = [name for name in _HOMES if name not in _NEED_GYMNASIUM]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vglgen' has no attribute {name!r}")
    return getattr(importlib.import_module(f"vglgen.{_HOMES[name]}"), name)
