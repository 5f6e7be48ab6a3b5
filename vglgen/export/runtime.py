"""A trained controller to call from Python, which runs the very C that `emit-c` writes."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from vglgen.compiler.numbers import Precision
from vglgen.errors import InputError
from vglgen.export.compiled import BAD_INPUT, OUTSIDE_REGION, SENSOR_FAULT, CompiledController
from vglgen.export.fixed.formats import as_emitted
from vglgen.export.source import encoded_source
from vglgen.saved.file import load


class Controller:
    """`controller(x, p)` is one call of `<name>_step`, and leaves its result in `flags`.

    `x` is one state, or a batch with one state per row. Each row has a memory of its own, so a
    controller that remembers anything must be `reset` before the size of the batch changes.
    For a model with sensors, `x` holds their readings. `p` ends with any previews.
    """

    BAD_INPUT, OUTSIDE_REGION, SENSOR_FAULT = BAD_INPUT, OUTSIDE_REGION, SENSOR_FAULT

    def __init__(self, file: str | Path, precision: Precision = "float") -> None:
        trained = as_emitted(load(file), file)
        problem, self.system = trained.problem, trained.system
        self.name, self.dt = problem.name, problem.dt
        self.memory_size = self.system.ns - self.system.nx + problem.dead_time * self.system.nu
        self.states = [signal.name for signal in problem.states]
        self.controls = [signal.name for signal in problem.controls]
        self.parameters = [signal.name for signal in problem.told]
        self.inputs = [signal.name for signal in problem.inputs]
        self._compiled = CompiledController(
            self.system, encoded_source(trained, precision), precision
        )
        self.reset()

    def reset(self, u_applied: ArrayLike | None = None) -> None:
        """Start afresh. For a bumpless start, give the input that is acting now."""
        self._first = None if u_applied is None else _rows(u_applied, self.controls, "u_applied")
        self.episodes: int | None = None  # the rows of the batch, once a step has shown them
        self.flags: int | np.ndarray = 0

    def restart(self, rows: ArrayLike) -> None:
        """Start afresh in those rows of a batch for which `rows` is true, and keep the others."""
        chosen = np.atleast_1d(rows)
        if chosen.dtype != bool or chosen.shape != (self.episodes or len(chosen),):
            raise InputError(
                f"The rows to restart are {chosen}, but must be one True or False for each of "
                "the batch's episodes."
            )
        if self.episodes is not None:
            self._compiled.restart(np.flatnonzero(chosen))

    def __call__(self, x: ArrayLike, p: ArrayLike | None = None) -> np.ndarray:
        """The command, or a row of commands for each row of `x`. One `p` may serve every row."""
        states = _rows(x, self.inputs, "x")
        count = 1 if states.ndim == 1 else len(states)
        parameters = _rows(() if p is None else p, self.parameters, "p", count)
        if count != self.episodes:
            if self.episodes is not None and self.memory_size:
                raise InputError(
                    f"The controller remembers {self.episodes} episode(s), but x has {count}. "
                    "Call reset() first."
                )
            first = None if self.episodes is not None else self._first
            first = first if first is None else _rows(first, self.controls, "u_applied", count)
            self._compiled.reset(count, first)
            self.episodes = count
        u, flags = self._compiled.step(states, parameters)
        self.flags = int(flags[0]) if states.ndim == 1 else flags
        return u[0] if states.ndim == 1 else u

    def estimate(self) -> np.ndarray:
        """The states as the last step estimated them, with a row for each row of a batch."""
        if not self.system.problem.sensors or self.episodes is None:
            raise InputError("There is no estimate: that needs model.measure, and a step first.")
        states = self._compiled.estimates()
        return states[0] if isinstance(self.flags, int) else states

    def applied(self, u_applied: ArrayLike) -> None:
        """After a step: this input was applied in place of the command."""
        if self.episodes is None:
            raise InputError("There is no command to replace yet. Before a step, use reset(u).")
        self._compiled.applied(_rows(u_applied, self.controls, "u_applied", self.episodes))


def _rows(values: ArrayLike, names: list[str], what: str, count: int | None = None) -> np.ndarray:
    """One vector, or `count` of them as rows."""
    try:
        array = np.atleast_1d(np.asarray(values, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}.") from error
    rows_fit = array.ndim == 1 or (array.ndim == 2 and count in (None, len(array)))
    if array.shape[-1] != len(names) or not rows_fit:
        raise InputError(
            f"{what} has shape {array.shape}, but must be ({len(names)},) or "
            f"({count or 'n'}, {len(names)}), for: {', '.join(names) or 'nothing'}."
        )
    return array
