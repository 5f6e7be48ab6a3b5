"""A sweep's trials: an Optuna study in SQLite, and one controller file for each.

A trial's settings follow from its number and from the trials at least a window before it. So they
do not depend on the workers, on the order of finishing, or on any interruption.
"""

import hashlib
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy
from optuna.trial import FrozenTrial, TrialState, create_trial

from vglgen.errors import InputError
from vglgen.io.files import write_atomically
from vglgen.trials.space import Space, opening_choices
from vglgen.trials.work import Result

_DIRECTIONS = [optuna.study.StudyDirection.MINIMIZE] * 2  # the cost, and the instructions per step
_RANDOM_TRIALS = 8  # finished, before the sampler goes by their results


@dataclass(frozen=True)
class Trial:
    number: int
    settings: dict[str, Any]
    error: str = ""
    cost: float = np.inf
    instructions: int = 0  # the most in one step
    flash: int = 0
    keeps_constraints: bool = False
    passed: bool = False  # its audit
    failure: str = ""
    sha256: str = ""
    file: Path | None = None


class Study:
    """`identity` holds whatever else decides the trials, so that two sweeps are never mixed."""

    def __init__(self, folder: Path, space: Space, seed: int, identity: dict[str, Any]) -> None:
        self.folder, self.space, self.seed = folder, space, seed
        path = folder / "study.db"
        url = sqlalchemy.URL.create("sqlite", database=str(path)).render_as_string()
        identity = identity | {"seed": seed, "--vary": repr(space)}
        try:
            self._storage = optuna.storages.RDBStorage(url)
            self._study = optuna.create_study(
                storage=self._storage,
                study_name="sweep",
                directions=_DIRECTIONS,
                load_if_exists=True,
            )
        except (sqlalchemy.exc.DatabaseError, RuntimeError) as error:
            raise InputError(
                f"{path} is damaged, or its disk is full. Move it away, free some space, or choose "
                "another --out."
            ) from error
        if not any(trial.state.is_finished() for trial in self._study.trials):
            optuna.delete_study(study_name="sweep", storage=self._storage)
            self._study = optuna.create_study(
                storage=self._storage, study_name="sweep", directions=_DIRECTIONS
            )
            self._study.set_user_attr("identity", identity)
        stored = self._study.user_attrs["identity"]
        if changed := [key for key in identity if stored.get(key) != identity[key]]:
            raise InputError(
                f"{folder} holds a sweep with another {' and '.join(changed)}. "
                "Choose another --out, or remove that folder."
            )

    def finished(self) -> dict[int, Trial]:
        trials = self._study.get_trials(deepcopy=False)
        return {t.number: self._described(t) for t in trials if t.state.is_finished()}

    def run(
        self,
        count: int,
        window: int,
        submit: Callable[[dict[str, Any]], Future[Result]],
        on_trial: Callable[[Trial], None],
    ) -> None:
        done = set(self.finished())
        waiting = [number for number in range(count) if number not in done]
        running: dict[Future[Result], int] = {}
        while waiting or running:
            while waiting and waiting[0] < min(running.values(), default=waiting[0]) + window:
                number = waiting.pop(0)
                running[submit(self._settings(self._begun(number, window)))] = number
            ready = wait(running, return_when=FIRST_COMPLETED).done
            # Results are saved before any failure is raised.
            for future in sorted(ready, key=lambda f: f.cancelled() or f.exception() is not None):
                on_trial(self._record(running.pop(future), future.result()))

    def _begun(self, number: int, window: int) -> FrozenTrial:
        trials = self._study.get_trials(deepcopy=False)
        if number < len(trials):
            return trials[number]
        known = [t for t in trials[: max(number - window + 1, 0)] if t.state == TrialState.COMPLETE]
        seed = int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        past = optuna.create_study(sampler=sampler, directions=_DIRECTIONS)
        past.add_trials(known)
        params = past.ask(self.space).params | opening_choices(self.space, number)
        self._study.add_trial(
            create_trial(state=TrialState.RUNNING, params=params, distributions=self.space)
        )
        return self._study.get_trials(deepcopy=False)[number]

    def _record(self, number: int, result: Result) -> Trial:
        """The study is told last, so a trial that it calls finished has its file."""
        facts: dict[str, Any] = {"error": result.error}
        if not result.error:
            write_atomically({self._file(number): result.controller})
            facts |= {"flash": result.flash, "keeps_constraints": result.keeps_constraints}
            facts |= {"passed": not result.failure, "failure": result.failure}
            facts["sha256"] = hashlib.sha256(result.controller).hexdigest()
        study = self._storage.get_study_id_from_name("sweep")
        trial = self._storage.get_trial_id_from_study_id_trial_number(study, number)
        self._storage.set_trial_user_attr(trial, "facts", facts)
        if result.error:
            return self._described(self._study.tell(number, state=TrialState.FAIL))
        return self._described(self._study.tell(number, [result.cost, result.instructions]))

    def _described(self, trial: FrozenTrial) -> Trial:
        facts = trial.user_attrs["facts"]
        if trial.values:
            cost, instructions = trial.values
            facts = facts | {"cost": cost, "instructions": int(instructions)}
            facts["file"] = self._file(trial.number)
        return Trial(trial.number, self._settings(trial), **facts)

    def _settings(self, trial: FrozenTrial) -> dict[str, Any]:
        return {"seed": self.seed + trial.number} | dict(sorted(trial.params.items()))

    def _file(self, number: int) -> Path:
        return self.folder / "trials" / f"{number:04}.vgl"


def front(trials: list[Trial]) -> list[Trial]:
    """Those that no other beats on both counts, the smallest first and so the cheapest last."""
    found: list[Trial] = []
    for trial in sorted(trials, key=lambda t: (t.instructions, t.cost, t.number)):
        if not found or trial.cost < found[-1].cost:
            found.append(trial)
    return found
