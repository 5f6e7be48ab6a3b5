"""`vglgen certify`, and what other commands read of its result."""

import math
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path

import numpy as np
from markupsafe import Markup
from threadpoolctl import threadpool_limits

from vglgen.commands.locate import controller_path, precision_beside
from vglgen.compiler.numbers import Precision
from vglgen.compiler.threads import using_threads
from vglgen.errors import CheckFailed, InputError
from vglgen.export.source import check_precision, controller_source
from vglgen.export.verification import compare_text
from vglgen.io.files import check_writable
from vglgen.io.outputs import write_outputs
from vglgen.limits import whole_number
from vglgen.proof import certificate
from vglgen.proof.certificate import Certificate, Findings, certificate_path, fingerprint
from vglgen.proof.counterexamples import Starts
from vglgen.proof.prover import prove
from vglgen.proof.search import Progress
from vglgen.proof.task import Task
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import load


@dataclass(frozen=True)
class Certified(Findings):
    ok: bool  # all is proved
    file: Path
    certificate: Path
    fingerprint: str
    replay: str | None  # the command that runs the counterexample
    seconds: float


def certify(
    file: str | Path | None = None,
    seconds: float = 300.0,
    sigmas: float = 3.0,
    precision: Precision | None = None,
    threads: int | None = None,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> Certified:
    """Prove the closed loop from every start, and write the result beside the file, as `.proof`.

    It stops after about `seconds` with what it has. Noise is taken to stay within `sigmas`
    standard deviations. The `precision` is by default that of the C beside the file, or float.
    """
    began = time.monotonic()
    for option, value in (("--seconds", seconds), ("--sigmas", sigmas)):
        if not (isinstance(value, Real) and 0 < value < math.inf):
            raise InputError(f"{option} is {value!r}, but must be a finite number above zero.")
    if threads is not None:
        threads = whole_number(threads, "threads", what="--threads")
    path = controller_path(file)
    controller, content = load(path), path.read_bytes()
    precision = precision or precision_beside(path, controller.problem.name) or "float"
    check_provable(precision)
    check_writable(path.parent)
    _check_c_beside(path, controller, precision)

    with threadpool_limits(1), using_threads(threads):
        task = Task(controller, precision, float(sigmas))
        digest = fingerprint(content, controller, precision)
        result = prove(task, digest, began + seconds, threads, on_progress)
    write_outputs({certificate_path(path): certificate.serialised(result)})
    return Certified(
        **vars(result.findings),
        ok=result.findings.proved == 1,
        file=path,
        certificate=certificate_path(path),
        fingerprint=digest,
        replay=_replay(path, result.findings),
        seconds=time.monotonic() - began,
    )


def moved(proof: Certified, file: Path) -> Certified:
    """For a copy of the controller that was proved."""
    write_outputs({certificate_path(file): proof.certificate.read_bytes()})
    return replace(
        proof, file=file, certificate=certificate_path(file), replay=_replay(file, proof)
    )


def check_provable(precision: str) -> None:
    check_precision(precision)
    if precision == "fixed":
        raise InputError(
            "A proof covers float and double, but not fixed point. With --precision float, it is "
            "of the same law in float."
        )


def valid_certificate(file: str | Path) -> Certificate | None:
    """The one beside a controller file, if it is for this very controller and the C beside it."""
    path = Path(file)
    if not (found := certificate.read(certificate_path(path))):
        return None
    controller, precision = load(path), found.findings.precision
    if precision_beside(path, controller.problem.name) not in (None, precision):
        return None
    try:
        _check_c_beside(path, controller, precision)
    except CheckFailed:
        return None
    return (
        found if found.controller == fingerprint(path.read_bytes(), controller, precision) else None
    )


def unproved_starts(file: str | Path) -> Starts | None:
    """Up to 1,024 refuted and open starts, to train on. None if none is known."""
    found = valid_certificate(file)
    if not found or found.findings.proved == 1:
        return None
    states = np.array(found.unproved_states)
    return Starts(states, np.array(found.unproved_contexts).reshape(-1, states.shape[1]))


def proof_section(file: str | Path) -> Markup | None:
    """For the report. None without a valid certificate."""
    from vglgen.plots.proof import section  # `certify` itself does without matplotlib

    found = valid_certificate(file)
    return section(found, _replay(Path(file), found.findings)) if found else None


def _check_c_beside(path: Path, controller: TrainedController, precision: Precision) -> None:
    """The proof is of the C that the file gives, so the C that would ship has to be that."""
    name = controller.problem.name
    if path.stem == name and precision_beside(path, name) == precision:
        fresh = controller_source(controller, precision)
        there = {each: text for each, text in fresh.items() if path.with_name(each).is_file()}
        compare_text({each: path.with_name(each).read_bytes() for each in there}, there)


def _replay(path: Path, findings: Findings) -> str | None:
    """With every digit, since a fault may be narrow."""
    if findings.counterexample is None:
        return None
    start = ",".join(f"{name}={value!r}" for name, value in findings.counterexample.items())
    options = f"--start={start}", f"--steps={findings.failure_steps}"
    return shlex.join(
        ["vglgen", "simulate", str(path), *options, f"--precision={findings.precision}"]
    )
