"""Train one plant's controller, and set vglgen's verdict beside the judge's."""

import time
from dataclasses import dataclass
from pathlib import Path

import vglgen
from benchmarks.audit.drawing import Case, draw
from benchmarks.audit.judge import Ruling, judge
from benchmarks.audit.spoiling import spoiled


@dataclass(frozen=True)
class Spoiled:
    how: str
    accepted: bool
    ruling: Ruling

    @property
    def missed(self) -> bool:
        return self.accepted and not self.ruling.passed


@dataclass(frozen=True)
class Trial:
    seed: int
    kind: str
    solvable: bool
    evidence: str
    outcome: str  # accepted, refused or error
    reason: str
    ruling: Ruling
    seconds: float  # of training
    spoiled: tuple[Spoiled, ...]

    @property
    def silent_failure(self) -> bool:
        return self.outcome == "accepted" and not self.ruling.passed

    @property
    def false_alarm(self) -> bool:
        return self.outcome == "refused" and self.ruling.passed


def run_trial(seed: int, out: Path, spoil: bool) -> Trial:
    case, name = draw(seed), f"plant{seed}"
    file, failed = out / name / f"{name}.vgl", out / name / f"{name}.failed.vgl"
    for stale in (file, failed):
        stale.unlink(missing_ok=True)
    began = time.perf_counter()
    try:
        vglgen.train(case.plant.model(name), out=file.parent, threads=1)
        outcome, reason = "accepted", ""
    except vglgen.CheckFailed as refusal:
        outcome, reason, file = "refused", str(refusal), failed
    except Exception as error:  # one crash must not cost the other plants' results
        outcome, reason = "error", f"{type(error).__name__}: {error}"
    seconds = time.perf_counter() - began
    ruling = _judged(case, file) if file.exists() else Ruling(False, "no controller")
    copies = spoiled(file, case.plant, seed) if spoil and outcome == "accepted" else ()
    results = tuple(Spoiled(how, _audit_passes(path), _judged(case, path)) for how, path in copies)
    reason = reason.partition("\n")[0]
    return Trial(
        seed, case.kind, case.solvable, case.evidence, outcome, reason, ruling, seconds, results
    )


def _judged(case: Case, file: Path) -> Ruling:
    fine = vglgen.Controller(file, precision="double")
    return judge(case.plant, vglgen.Controller(file), fine, case.baseline_cost)


def _audit_passes(file: Path) -> bool:
    try:
        return vglgen.evaluate(file, optimal=0).verdict.passed
    except vglgen.CheckFailed:
        return False
