"""Logs as they were saved, laid on the time grid on which the plant is simulated."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_opening, median_filter

from vglgen.errors import InputError
from vglgen.io.spreadsheet import SECONDS, Columns, Sheet, open_sheet
from vglgen.model.greybox import GreyBox
from vglgen.problem import Problem, Signal

MOST_STEPS = 8_000_000
_GAP = 2.5  # usual intervals without a row, after which the inputs count as unknown
_STRETCH = 1.25  # of the model's own step, so that jitter does not double the work
_SUSPECT = 50  # sample times between rows, from which a time without a unit may be milliseconds


@dataclass(frozen=True)
class Piece:
    """A stretch of a log without gaps, with one column for each point of the grid."""

    file: Path
    time: np.ndarray
    inputs: np.ndarray  # held until the next point: u, p, the previous u, and the clock
    samples: Columns  # of the outputs, and NaN where there is none


def read_log(path: Path, box: GreyBox, outputs: Sequence[Signal]) -> list[Piece]:
    problem = box.problem
    needed = [problem.controls[i] for i in sorted(box.rows_read("u") | box.rows_read("previous"))]
    needed += [problem.parameters[i] for i in sorted(box.rows_read("p"))]
    sheet = open_sheet(path, [Signal("time"), *needed], outputs, log=True)
    try:
        time, columns = _in_order(sheet, problem)
        measured = [s.name for s in outputs if s.name in columns]
        if not any(np.isfinite(columns[name]).any() for name in measured):
            names = ", ".join(signal.name for signal in outputs)
            raise InputError(f"It has no samples of the plant. Add a column for any of: {names}.")
        for signal in needed:
            if np.isnan(columns[signal.name]).all():
                raise InputError(f"The column '{signal.name}' is empty. The plant needs it.")
        # Until every input has been logged, the plant cannot be simulated.
        first = max((int(np.isfinite(columns[s.name]).argmax()) for s in needed), default=0)
        known = np.arange(len(time)) >= first
        for signal in needed:
            known &= ~_dropouts(columns[signal.name])
        usable = np.flatnonzero(known)
        held = {s.name: _held(columns[s.name]) for s in needed}
        pieces = [
            _piece(path, box, time, rows, held, {name: columns[name] for name in measured})
            for rows in np.split(usable, _gaps(time[usable]))
            if len(rows) > 1 and time[rows[-1]] > time[rows[0]]
        ]
        if not pieces:
            raise InputError("It has no two rows in sequence. A log needs many.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return pieces


def _in_order(sheet: Sheet, problem: Problem) -> tuple[np.ndarray, Columns]:
    """The time in the model's unit, and the other columns, oldest row first."""
    used = np.flatnonzero(np.isfinite(list(sheet.columns.values())).any(axis=0))
    time = sheet.columns["time"]
    for row in used[np.isnan(time[used])][:1]:
        raise InputError(f"Line {sheet.lines[row]} has no time. Every row needs one.")
    steps = np.diff(time[used])
    used = used[::-1] if (steps <= 0).all() else used
    time, lines = time[used], sheet.lines[used]
    for row in np.flatnonzero(np.diff(time) < 0)[:1]:
        raise InputError(
            f"The time goes back from {time[row]:.12g} to {time[row + 1]:.12g} on line "
            f"{lines[row + 1]}. Sort the rows or, if a new run starts there, give it its own file."
        )
    if not steps.any():
        raise InputError("Its time never advances. A log needs many rows, at different times.")
    columns = {name: values[used] for name, values in sheet.columns.items() if name != "time"}
    for name, values in columns.items():
        rows = np.flatnonzero(np.isfinite(values))
        for row in rows[1:][(np.diff(time[rows]) == 0) & (np.diff(values[rows]) != 0)][:1]:
            raise InputError(
                f"Line {lines[row]} gives '{name}' a second value at time {time[row]:.12g}. "
                "Save the time with more digits."
            )
    interval = float(np.median(abs(steps[steps != 0])))
    # Counted from the first row, so that a large timestamp does not cost the steps their digits.
    return (time - time[0]) * _time_factor(sheet.units["time"], interval, problem), columns


def _time_factor(given: str, interval: float, problem: Problem) -> float:
    own = problem.time_unit
    unit = unicodedata.normalize("NFKC", given).casefold()
    if not unit and interval >= _SUSPECT * problem.dt:
        raise InputError(
            f"Its rows are {interval:g} apart and the model's dt is {problem.dt:g} {own}, so the "
            f"unit of its time is in doubt. Head the column 'time (ms)' or 'time ({own})'."
        )
    if not unit or given == own:
        return 1.0
    if unit not in SECONDS or own not in SECONDS:
        raise InputError(f"Its time is in {given}, but the model's is in {own}. Convert it.")
    return SECONDS[unit] / SECONDS[own]


def _held(values: np.ndarray) -> np.ndarray:
    return values[np.maximum.accumulate(np.where(np.isfinite(values), np.arange(len(values)), 0))]


def _dropouts(values: np.ndarray) -> np.ndarray:
    """An input that most rows have is unknown where several lack it. Any other is held."""
    empty = np.isnan(values)
    return binary_opening(empty, np.ones(3, bool)) & (empty.mean() < 0.3)


def _gaps(time: np.ndarray) -> np.ndarray:
    """The rows that follow one. Sensors may report in bursts, so the longer intervals count."""
    rows = np.flatnonzero(np.diff(time) > 0)
    steps = np.diff(time)[rows]
    longer = np.maximum.reduce([np.roll(steps, k) for k in range(4)]) if len(steps) else steps
    return rows[steps > _GAP * median_filter(longer, 25, mode="reflect")] + 1


def _piece(
    path: Path, box: GreyBox, time: np.ndarray, rows: np.ndarray, held: Columns, samples: Columns
) -> Piece:
    problem, dt = box.problem, box.problem.dt
    own = time[rows]
    delays = [steps * dt for steps in problem.delays]
    lags = [*dict.fromkeys(delays), *[dt] * bool(box.rows_read("previous"))]
    if all(state.continuous for state in problem.states):
        close = 0.01 * min(dt, np.median(np.diff(np.unique(own))))
        grid = _grid(own, lags, close, _STRETCH * dt / problem.substeps)
    else:
        close, grid = dt / 2, own[0] + dt * np.arange(_counted((own[-1] - own[0]) / dt + 1.5))
        _check_ticks(own, dt)
    # A delayed command is known only once the piece is as old as the delay.
    grid = grid[min(np.searchsorted(grid, own[0] + max(lags) - close), len(grid) - 1) :]

    def acting(signals: Sequence[Signal], lag: float) -> list[np.ndarray]:
        latest = rows[np.maximum(np.searchsorted(own, grid - lag + close) - 1, 0)]
        return [held[s.name][latest] if s.name in held else 0 * grid for s in signals]

    inputs = [acting([c], lag)[0] for c, lag in zip(problem.controls, delays, strict=True)]
    inputs += acting(problem.parameters, 0)
    inputs += [*acting(problem.controls, dt), np.floor((grid + close) / dt)]
    nearest = np.rint(np.interp(own, grid, np.arange(len(grid)))).astype(int)
    placed = {name: np.full(len(grid), np.nan) for name in samples}
    for name, values in samples.items():
        taken = np.isfinite(values[rows]) & (abs(grid[nearest] - own) <= close)
        placed[name][nearest[taken]] = values[rows][taken]
    return Piece(path, grid, np.array(inputs), placed)


def _grid(time: np.ndarray, lags: list[float], close: float, longest: float) -> np.ndarray:
    """Each row's time, each time at which a delayed command arrives, and steps in between."""
    points = np.unique([time, *(np.minimum(time + lag, time[-1]) for lag in lags)])
    points = points[np.r_[True, np.diff(points) > close]]
    places = np.r_[0, np.cumsum(np.ceil(np.diff(points) / longest))]
    return np.interp(np.arange(_counted(places[-1] + 1)), places, points)


def _counted(steps: float) -> int:
    if steps > MOST_STEPS:
        raise InputError(
            f"Simulating it takes {steps:,.0f} steps, and the limit is {MOST_STEPS:,}. Check the "
            "unit of its time, or cut it short."
        )
    return int(steps)


def _check_ticks(time: np.ndarray, dt: float) -> None:
    ticks = (np.unique(time) - time[0]) / dt
    if (np.diff(np.rint(ticks)) == 0).any() or np.std(ticks - np.rint(ticks)) > 0.2:
        raise InputError(
            f"The model uses model.next, so it moves in steps of {dt:g}, but the rows, about "
            f"{np.median(np.diff(ticks)) * dt:g} apart, do not fall on those steps. Change dt, "
            "resample the log, or write the dynamics with model.derivative."
        )
