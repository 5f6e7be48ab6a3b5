"""`vglgen emit-c` and `vglgen verify`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vglgen.audit.verdict import AuditFailed, Verdict
from vglgen.commands.auditing import audited, may_be_handed_over, verdict_in
from vglgen.commands.locate import controller_path
from vglgen.compiler.numbers import Precision
from vglgen.errors import InputError
from vglgen.export.extras import extra_files, extras_named, extras_present
from vglgen.export.fixed.auditing import rounded
from vglgen.export.fixed.formats import as_emitted
from vglgen.export.footprint import Footprint, footprint
from vglgen.export.source import check_precision, encoded_source, precision_of
from vglgen.export.targets import target_named
from vglgen.export.verification import Verification, verify_sources
from vglgen.io.outputs import write_outputs
from vglgen.saved.controller import TrainedController
from vglgen.saved.file import load

_ROUNDING_FAILS = "No C was written. 'vglgen build --precision fixed' trains on from such failures."


@dataclass(frozen=True)
class Emitted(Verification):
    """C that passed its checks."""

    file: Path
    sources: tuple[Path, ...]
    finished: bool  # False if Ctrl-C stopped its training
    verdict: Verdict | None  # None if it was never audited
    footprint: Footprint | None = None
    extras: tuple[Path, ...] = ()
    backups: tuple[Path, ...] = ()  # of files that someone had edited
    fixed_instructions: int | None = None  # on a target with no FPU: the most, were it fixed point


def emit_c(
    file: str | Path | None = None,
    precision: Precision = "float",
    extras: str | Sequence[str] = (),
    target: str | None = None,
) -> Emitted:
    """Write `<name>.c` and `<name>.h` beside a controller file, if they pass verification.

    `extras` may list selftest, example, cmake, arduino and fmu. With a `target`, such as
    "cortex-m4", the C is also run and measured on that emulated core.
    """
    check_options(precision, extras, target)
    path = controller_path(file)
    controller = audited(load(path))
    if controller.verdict and not may_be_handed_over(controller):
        raise AuditFailed(controller.verdict, path, "No C was written.")
    files, emitted = checked_sources(controller, path, precision, extras, target)
    return replace(emitted, backups=tuple(write_outputs(files)))


def verify(
    file: str | Path | None = None, target: str | None = None, compiler: str | None = None
) -> Emitted:
    """Check the C that lies beside a controller file now, also on a `target` if one is named.

    `compiler` is a cross-compiler with its flags for the target, in place of the bundled one.
    """
    check_options(target=target)
    if compiler is not None and target is None:
        raise InputError(
            "--compiler is for a --target. For this machine's compiler, set VGLGEN_CC."
        )
    path = controller_path(file)
    controller = as_emitted(audited(load(path)), path)
    paths = tuple(path.with_name(f"{controller.problem.name}.{end}") for end in "hc")
    for source in paths:
        if not source.is_file():
            raise InputError(f"There is no {source} to verify. Run 'vglgen emit-c {path}' first.")
    sources = {source.name: source.read_bytes() for source in paths}
    precision = precision_of(sources[paths[0].name])
    verification, measured = _check(controller, sources, precision, target, compiler)
    return Emitted(
        **vars(verification),
        file=path,
        sources=paths,
        finished=controller.record.finished,
        verdict=verdict_in(controller, precision),
        footprint=measured,
        fixed_instructions=_in_fixed_point(controller, precision, target),
    )


def check_options(
    precision: Precision = "float", extras: str | Sequence[str] = (), target: str | None = None
) -> None:
    """Refuse a mistyped option before any long work is done."""
    check_precision(precision)
    extras_named(extras)
    if target is not None:
        target_named(target)


def checked_sources(
    controller: TrainedController,
    path: Path,
    precision: Precision,
    extras: str | Sequence[str] = (),
    target: str | None = None,
) -> tuple[dict[Path, bytes], Emitted]:
    """Every file to write beside `path`, once the C has passed its checks."""
    controller = rounded(controller) if precision == "fixed" else controller
    folder, sources = path.parent, encoded_source(controller, precision)
    verification, measured = _check(controller, sources, precision, target)
    verdict = verdict_in(controller, precision)
    if verdict and verdict is not controller.verdict:
        if not may_be_handed_over(replace(controller, verdict=verdict)):
            raise AuditFailed(verdict, path, _ROUNDING_FAILS)
        sources = encoded_source(controller, precision, verdict)
    # Extras from an earlier run are renewed, or they would go on holding the earlier controller.
    chosen = extras_named(extras) | extras_present(folder, controller.problem.name)
    code, more = (
        {folder / name: content for name, content in group.items()}
        for group in (sources, extra_files(controller, sources, precision, chosen))
    )
    return code | more, Emitted(
        **vars(verification),
        file=path,
        sources=tuple(code),
        finished=controller.record.finished,
        verdict=verdict,
        footprint=measured,
        extras=tuple(more),
        fixed_instructions=_in_fixed_point(controller, precision, target),
    )


def _check(
    controller: TrainedController,
    sources: Mapping[str, bytes],
    precision: Precision,
    target: str | None,
    compiler: str | None = None,
) -> tuple[Verification, Footprint | None]:
    verification = verify_sources(controller, sources, precision)
    if target is None:
        return verification, None
    return verification, footprint(controller, target, precision, sources, compiler)


def _in_fixed_point(
    controller: TrainedController, precision: Precision, target: str | None
) -> int | None:
    if target is None or precision == "fixed" or target_named(target).hardware:
        return None
    try:
        return footprint(controller, target, "fixed", effort=0.2).most_instructions
    except InputError:  # it has no form in fixed point
        return None
