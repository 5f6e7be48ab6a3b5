"""`vglgen sweep`."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import optuna
import sqlalchemy

from vglgen.analysis.constant_gain import with_constant_gain
from vglgen.commands.locate import GENERATED
from vglgen.compiler.numbers import Precision
from vglgen.errors import CheckFailed, InputError
from vglgen.export.source import check_precision
from vglgen.export.targets import target_named
from vglgen.io.files import check_writable
from vglgen.io.outputs import unclaimed, write_outputs
from vglgen.io.spreadsheet import to_csv
from vglgen.limits import available_cores, whole_number
from vglgen.model.loading import ModelSource, load_problem
from vglgen.plots.drawing import saved, styled
from vglgen.plots.front import front_plot
from vglgen.saved.file import FORMAT, to_json
from vglgen.trials.pools import cluster, local_pool
from vglgen.trials.space import DEFAULT_VARY, search_space, training_options
from vglgen.trials.study import Study, Trial, front
from vglgen.trials.work import run_trial


@dataclass(frozen=True)
class Swept:
    name: str
    target: str
    budget: int | None
    trials: list[Trial]  # by number
    resumed: int  # how many of them were finished before this call
    front: list[int]
    best: int
    cost: float
    instructions: int
    file: Path  # a copy of the best trial's controller
    csv: Path
    plot: Path


def sweep(
    model: ModelSource,
    trials: int = 16,
    budget: int | None = None,
    vary: Mapping[str, str | Sequence[Any]] | None = None,
    target: str = "cortex-m4",
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    window: int = 8,
    out: str | Path | None = None,
    on_trial: Callable[[Trial], None] = lambda trial: None,
    precision: Precision = "float",
) -> Swept:
    """Train until `out` holds `trials` trials, and keep the cheapest within `budget` instructions.

    `vary` gives values for options of `train`, as in `{"hidden": [(8,), (16, 16)]}`. The trials
    run in `workers` local processes, or on the Dask cluster whose `scheduler` has this address.
    """
    trials = whole_number(trials, "batch", what="--trials")
    window = whole_number(window, "batch", what="--window")
    seed = whole_number(seed, "iterations", 0, "--seed")
    budget = None if budget is None else whole_number(budget, "iterations", what="--budget")
    if workers is not None and scheduler is not None:
        raise InputError("--workers counts local processes, so it cannot go with --scheduler.")
    workers = whole_number(
        available_cores() if workers is None else workers, "threads", 1, "--workers"
    )
    target_named(target)
    check_precision(precision)
    space = search_space(DEFAULT_VARY if vary is None else vary)
    problem = replace(load_problem(model))  # without its caches, since it goes to the workers
    problem = with_constant_gain(problem) if precision == "fixed" else problem
    folder = GENERATED / problem.name / "sweep" if out is None else Path(out)
    check_writable(folder)
    digest, release = hashlib.sha256(to_json(problem).encode()).hexdigest(), version("vglgen")

    with _alone_in(folder):
        study = Study(
            folder,
            space,
            seed,
            {"model": digest, "target": target, "version": f"{release}, format {FORMAT}"}
            | ({} if precision == "float" else {"precision": precision}),
        )
        before = study.finished()
        trials = max(trials, max(before, default=0) + 1)
        if (left := trials - len(before)) > 0:
            size = min(workers, window, left)
            with local_pool(size) if scheduler is None else cluster(scheduler) as pool:
                study.run(
                    trials,
                    window,
                    lambda s: pool.submit(
                        run_trial, problem, training_options(s), target, precision, release
                    ),
                    on_trial,
                )
        finished = list(study.finished().values())
        return _keep_best(problem.name, folder, finished, len(before), budget, target)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with filelock.FileLock(folder / ".lock", timeout=0):
            yield
    except filelock.Timeout as error:
        raise InputError(f"Another sweep is running in {folder}. Choose another --out.") from error
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        raise InputError(
            f"Cannot write {folder / 'study.db'}. Free some space, and run the sweep again: "
            "its finished trials are kept."
        ) from error
    finally:
        optuna.logging.set_verbosity(verbosity)


def _keep_best(
    name: str, folder: Path, trials: list[Trial], resumed: int, budget: int | None, target: str
) -> Swept:
    trained = [trial for trial in trials if not trial.error]
    if not trained:
        raise CheckFailed(f"Every trial failed. The first: {trials[0].error}")
    edge = front([trial for trial in trained if trial.passed])
    best = next((t for t in reversed(edge) if budget is None or t.instructions <= budget), None)

    facts = ("cost", "instructions", "flash", "keeps_constraints", "passed", "error")
    header = ["trial", *trials[0].settings, "front", *facts]
    rows = [
        [t.number, *t.settings.values(), t in edge, *(getattr(t, fact) for fact in facts)]
        for t in trials
    ]
    with styled():
        picture = saved(front_plot(trained, edge, best, budget, target), "png")
    csv, plot = unclaimed(folder / "trials.csv"), unclaimed(folder / "front.png")
    file = folder / f"{name}.vgl"
    write_outputs({csv: to_csv(header, rows).encode(), plot: picture})
    if not edge:
        raise CheckFailed(
            f"Every trial fails its audit; see {csv}. The first: {trained[0].failure}"
        )
    if best is None:
        raise CheckFailed(
            f"No trial fits {budget} instructions per step, so {file} was not written: the "
            f"smallest takes {edge[0].instructions}. Raise --budget, or try --vary hidden=0/2/4."
        )
    content = best.file.read_bytes() if best.file and best.file.is_file() else b""
    if hashlib.sha256(content).hexdigest() != best.sha256:
        options = " ".join(f"--{k} {v}" for k, v in best.settings.items() if v != "default")
        raise InputError(f"{best.file} is missing or changed. It was trained with: {options}.")
    write_outputs({file: content})
    numbers, figures = [trial.number for trial in edge], (best.number, best.cost, best.instructions)
    return Swept(name, target, budget, trials, resumed, numbers, *figures, file, csv, plot)
