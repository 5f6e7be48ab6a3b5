"""What the commands do with a verdict."""

import math
from dataclasses import replace

from vglgen.audit.audit import audit
from vglgen.audit.verdict import Verdict
from vglgen.compiler.numbers import Precision
from vglgen.export.fixed.auditing import audit_of
from vglgen.saved.controller import TrainedController


def audited(controller: TrainedController) -> TrainedController:
    """With a verdict, if it has none. Format 1 is emitted as it always was."""
    if controller.verdict or not controller.saved_design:
        return controller
    return replace(
        controller, verdict=audit(controller.system, controller.policy, controller.weights).verdict
    )


def verdict_in(controller: TrainedController, precision: Precision) -> Verdict | None:
    """Fixed point rounds too much for the stored verdict to stand for it."""
    return audit_of(controller).verdict if precision == "fixed" else controller.verdict


def may_be_handed_over(controller: TrainedController) -> bool:
    """A method for study may write what fails, unless that has no finite cost to study."""
    settings, verdict = controller.record.settings, controller.verdict
    for_study = settings.get("method") != "auto" or settings.get("iterations") is not None
    finite = math.isfinite(controller.record.scores.get("cost", 0))
    return verdict is None or verdict.passed or (for_study and finite)
