"""`vglgen fit`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from vglgen.compiler.threads import using_threads
from vglgen.errors import InputError
from vglgen.identify.estimate import estimate
from vglgen.identify.experiments import advice
from vglgen.identify.findings import at_ends, beyond_bounds, judged, uncovered_starts
from vglgen.identify.learning import networks
from vglgen.identify.logs import read_log
from vglgen.identify.plant import Plant, loggable
from vglgen.identify.plot import plot
from vglgen.identify.record import Record
from vglgen.identify.search import Solution
from vglgen.identify.uncertainty import standard_errors, uncertainty
from vglgen.identify.validation import validated
from vglgen.io.files import check_writable
from vglgen.io.outputs import unclaimed, write_outputs
from vglgen.limits import whole_number
from vglgen.model.greybox import Fit, GreyBox, fit_path
from vglgen.model.loading import load_grey_box

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Fitted:
    name: str
    ok: bool  # the model explains its logs
    file: Path | None  # only if it does
    plot: Path
    values: dict[str, float]
    errors: dict[str, float]  # standard errors
    learned: dict[str, int]  # the tanh units of each term; with none it is affine
    rms: dict[str, float]  # by column, in free simulation
    validation_rms: dict[str, float]
    restart: float | None  # the time after which the simulation restarts, if it does
    undetermined: list[list[str]]  # groups of unknowns that the logs leave open
    failures: list[str]
    warnings: list[str]
    units: dict[str, str]
    seconds: float


def fit(
    model: str | Path, logs: Paths, validate: Paths | None = None, threads: int | None = None
) -> Fitted:
    """Fit a model file's `unknown` and `learned` parts, and write `<stem>.fit.json` beside it.

    The logs in `validate` are only simulated. Unless the result is `ok`, only the plot is written.
    """
    began = time.perf_counter()
    if not isinstance(model, str | Path):
        raise InputError("A fit is kept beside its model file. Give the path of one, MODEL.py.")
    threads = None if threads is None else whole_number(threads, "threads", what="--threads")
    path, box = Path(model), load_grey_box(Path(model))
    check_writable(path.parent)
    record, unseen = records(box, logs, validate or ())
    plant, names = record.plant, [unknown.name for unknown in record.plant.unknowns]

    with threadpool_limits(1), using_threads(threads):
        solution = estimate(record, threads)
        known = uncertainty(solution)
        shown, found = (
            {"fitted": solution},
            [judged(solution, "the logs"), at_ends(solution, known)],
        )
        if unseen:
            shown["validation"], best = validated(solution, unseen)
            found.append(judged(best, "the validation log"))
        failures = [line for each in found for line in each.failures]
        warnings = beyond_bounds(record) + [line for each in found for line in each.warnings]
        learned = {} if failures else networks(solution, known.covariance)
        if not failures:
            warnings += advice(solution, known) + uncovered_starts(record, learned)

    constants = solution.objective.coordinates.constants(solution.at.point[0])
    values = dict(zip(names, constants.tolist(), strict=False))
    errors = dict(zip(names, standard_errors(solution, known).tolist(), strict=True))
    file, picture = fit_path(path), unclaimed(path.with_suffix(".fit.png"))
    saved = {} if failures else {file: Fit(box.fingerprint, values, errors, learned).encoded()}
    write_outputs(saved | {picture: plot(shown)})
    shapes, steps = solution.objective.simulator.plant.shapes, solution.windows.steps
    return Fitted(
        name=box.problem.name,
        ok=not failures,
        file=None if failures else file,
        plot=picture,
        values=values,
        errors=errors,
        learned={term.name: shape.hidden for term, shape in zip(box.terms, shapes, strict=True)},
        rms=_rms(solution),
        validation_rms=_rms(shown["validation"]) if unseen else {},
        restart=float(steps * np.median(record.h)) if steps < record.longest else None,
        undetermined=[[names[i] for i in group] for group in known.groups],
        failures=failures,
        warnings=warnings,
        units={s.name: s.unit for s in plant.unknowns + plant.outputs}
        | {"time": box.problem.time_unit},
        seconds=time.perf_counter() - began,
    )


def records(box: GreyBox, logs: Paths, validate: Paths = ()) -> tuple[Record, Record | None]:
    """The logs to fit, and those to validate on."""
    if not (box.unknowns or box.terms):
        raise InputError("The model has nothing to fit. Declare a model.unknown or model.learned.")
    possible = loggable(box.problem)
    fitted, unseen = (
        [piece for path in _listed(paths) for piece in read_log(path, box, possible)]
        for paths in (logs, validate)
    )
    if not fitted:
        raise InputError("There is no log to fit. Give at least one, LOG.csv.")
    logged = {k for p in fitted + unseen for k, v in p.samples.items() if np.isfinite(v).any()}
    plant = Plant.of(box, [output for output in possible if output.name in logged])
    record = Record(fitted, plant)
    needed = 2 * (plant.offsets[-1] + len(fitted) * len(plant.states))
    if record.counts.sum() < needed:
        raise InputError(
            f"The logs have {record.counts.sum()} samples in {len(fitted)} unbroken stretches, but "
            f"this model needs at least {needed}, and a good fit many more. Log for longer."
        )
    return record, Record(unseen, plant) if unseen else None


def _listed(paths: Paths) -> list[Path]:
    found = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    if len({path.resolve() for path in found}) < len(found):
        raise InputError("A log is given twice, which would make the errors look too small.")
    return found


def _rms(solution: Solution) -> dict[str, float]:
    record = solution.windows.record
    found = zip(record.plant.outputs, solution.score().rms, record.counts, strict=True)
    return {output.name: float(rms) for output, rms, count in found if count}
