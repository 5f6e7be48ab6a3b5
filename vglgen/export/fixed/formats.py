"""The fixed-point format of each vector of a controller's step, and samples of what it holds."""

import math
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from vglgen.compiler.fixed.integers import HALF, MOST
from vglgen.compiler.fixed.lowering import Slot
from vglgen.compiler.fixed.needs import capacity, largest
from vglgen.errors import InputError
from vglgen.loop.drives import law_drive
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.stages.estimator import Estimator
from vglgen.loop.stages.transfer import STEPS
from vglgen.loop.system import System, uniform
from vglgen.problem import Problem, Signal
from vglgen.saved.controller import TrainedController

_WIDENING = 4  # of the trained region: where inputs are saturated
TURNS = 256  # that an angle may make either way
_UNREAD, _SUMS, _WANTED = 1024, 16, 32  # the room of each, in its typical size
_EPISODES, _SAMPLES = 32, 2048
# What one operation's rounding may move, as shares of a typical size.
_COMMAND, _MEMORY = 2.0**-14, 2.0**-20
_MOVING, _UNVISITED = 4, 8  # times as much: far from rest, and where no episode passes
_FINER = 64  # times less, in a controller that fails its checks otherwise
_DISC_SLACK = 2.0**-15


class Formats:
    """`samples` and `tolerances` have a row for each element, and a column for each sample."""

    def __init__(self, controller: TrainedController) -> None:
        self.system = system = controller.system
        self.controller, self.scales = controller, controller.design.scales
        problem, self.rng = system.problem, np.random.default_rng(0)
        if reason := unsupported(problem):
            raise InputError(reason)
        seen, told, commands = self._sampled()
        self.slots: dict[str, list[Slot]] = {}
        self.samples: dict[str, np.ndarray] = {}
        self.tolerances: dict[str, np.ndarray] = {}

        self._commands(commands)
        state = self._state(seen[: system.ns])
        for field in system.layout.fields:
            rows = system.rows(field.name)
            self._add(field.name, [state[i] for i in rows], seen[rows], self._fine(rows))
        if problem.integrals:  # a lost bit would be an offset
            self.tolerances["integral"][:] = np.ldexp(1.0, [[-s] for s in self.shifts("integral")])
        self._add("predicted", state, seen[: system.ns], self._fine([*range(system.ns)]))
        parameters = [_widened(p.low, p.high) for p in problem.parameters]
        parameters += [parameters[row] for row, _ in problem.previews]
        rows = system.told_rows
        self._add("p", [parameters[i] for i in rows], told[rows])
        for name, most in (("bumpless", 1), ("handing_over", STEPS)):
            self._counts(name, 1, most)
        self._add("beyond", [Slot(16, -MOST, MOST)], seen[:1], 2.0**-12)
        if problem.sensors:
            hidden = slice(len(problem.given), system.np)
            self._estimator(seen, state, parameters[hidden], told[hidden])

    def shifts(self, name: str) -> list[int]:
        return [slot.shift for slot in self.slots.get(name, ())]

    def on_grid(self) -> System:
        """With limits that are whole steps of the commands, and no wider than the model's."""
        problem = self.system.problem
        controls = tuple(map(_on_grid, problem.controls, self.slots["u"]))
        discs = tuple(replace(d, radius=d.radius * (1 - _DISC_SLACK)) for d in problem.discs)
        return System(replace(problem, controls=controls, discs=discs))

    def wraps(self, row: int) -> bool:
        """Whether no sensor can tell this state from one that is a whole turn on."""
        system, period = self.system, self.system.problem.states[row].period
        if not period:
            return False
        episodes, plant = system.sample(np.random.default_rng(0), 8), ReferencePlant(system)
        turned = episodes.start + period * np.eye(system.ns)[:, [row]]
        before, after = (
            plant.observe(s, episodes.context, np.zeros(system.nw))[0][system.ns :]
            for s in (episodes.start, turned)
        )
        periods = np.array([[sensor.period or math.inf] for sensor in system.problem.sensors])
        turns = (after - before) / periods
        whole = np.isfinite(periods) & np.isclose(turns, turns.round())
        return bool((whole | np.isclose(after, before)).all())

    def _add(
        self, name: str, slots: list[Slot], samples: np.ndarray, tolerance: np.ndarray | float = 1.0
    ) -> None:
        self.slots[name], self.samples[name] = slots, samples
        self.tolerances[name] = tolerance * np.ones_like(samples)

    def _counts(self, name: str, size: int, most: float, shift: int = 0) -> None:
        counts = np.floor((most + 1) ** self.rng.random((size, 2 * _SAMPLES)) ** 3 - 0.5)
        self._add(name, [Slot(shift, 0, int(most * 2**shift))] * size, counts, 2.0**-shift)

    def _fine(self, rows: list[int]) -> np.ndarray:
        return _MEMORY * self.scales.spread[rows, None]

    def _sampled(self) -> list[np.ndarray]:
        """Steps of the closed loop, and as many again from all over the region."""
        system, rng = self.system, self.rng
        plant, episodes = ReferencePlant(system), system.sample(rng, _EPISODES, overshoot=0.25)
        savable = ~self.controller.cuts_off(episodes)
        episodes = episodes[savable] if savable.any() else episodes
        run = plant.run(episodes, law_drive(self.controller.loop.law))
        steps, columns = np.nonzero(run.alive & np.isfinite(run.seen).all(axis=1))
        weights = 1 / (steps + 3.0)  # most happens early
        chosen = rng.choice(len(steps), _SAMPLES, p=weights / weights.sum())
        steps, columns = steps[chosen], columns[chosen]
        seen, told, commands = (a[steps, :, columns].T for a in (run.seen, run.told, run.issued))

        state, self._last = seen[: system.ns], run.states[np.maximum(steps - 1, 0), :, columns].T
        low, high = state.min(axis=1), state.max(axis=1)
        for i in system.problem.relevant:
            low[i], high[i] = self.controller.region[i]
        away = abs(state - run.states[-1][:, columns]).T / np.maximum(np.ptp(state, axis=1), 1e-300)
        moving = np.clip(50 * away[:, system.problem.relevant].max(axis=1, initial=0), 1, _MOVING)
        self._leeway = np.r_[moving, np.full(_SAMPLES, _UNVISITED)]
        spread = uniform(rng, low, high, _SAMPLES, 0.1)
        near = rng.random(_SAMPLES) ** 2
        spread = spread + near * (state - spread)
        spread[system.rows("clock", "wait")] = state[system.rows("clock", "wait")]
        for i, signal in enumerate(system.problem.states):
            spread[i, ::8] += (signal.period or 0) * rng.integers(-TURNS, TURNS, _SAMPLES // 8)
        others = (
            system.sample(rng, _SAMPLES, overshoot=0.1) if system.nw < 64 else episodes[columns]
        )
        elsewhere, foreseen = plant.observe(spread, others.context, others.noise[-1])
        return [np.c_[seen, elsewhere], np.c_[told, foreseen], np.tile(commands, 2)]

    def _commands(self, commands: np.ndarray) -> None:
        problem, scales = self.system.problem, self.scales
        low, high = self.system.actuators.extent
        used = np.array([largest(row) for row in commands - np.median(commands, axis=1)[:, None]])
        spans = np.where(np.isfinite(high - low), high - low, 2 * scales.command_spread)
        spans = np.where(spans > 0, spans, 1.0)
        reach = _rounded_up(abs(commands).max(axis=1) + _WANTED * np.maximum(spans, used))
        slots = []
        for least, most, size in zip(low, high, reach, strict=True):
            shift = capacity(max([size, *(abs(e) for e in (least, most) if math.isfinite(e))]))
            first = math.ceil(math.ldexp(max(least, -size), shift))
            slots.append(
                Slot(shift, first, max(math.floor(math.ldexp(min(most, size), shift)), first))
            )
        # Bounds that are far wider than what is used say nothing of the resolution that is needed.
        sizes = np.clip(4 * used, spans / 16, spans)[:, None]
        steps = np.array([[2.0**-slot.shift] for slot in slots])
        on_discs = [i for disc in problem.discs for i in disc.controls]
        steps[on_discs] = _DISC_SLACK / 16 * spans[on_discs, None]
        self._add("u", slots, commands, steps)
        self._add("previous", slots, np.roll(commands, 1, axis=1), steps)
        pushes = self.rng.normal(0, 1, commands.shape) * 0.01 ** self.rng.random(commands.shape[1])
        wanted = [Slot(slot.shift, -HALF, HALF) for slot in slots]
        tolerances = _COMMAND * sizes * self._leeway / (_FINER if is_fine(self.controller) else 1)
        self._add("wanted", wanted, commands + spans[:, None] * pushes, tolerances)

    def _state(self, samples: np.ndarray) -> list[Slot]:
        """Of the system's state, which is the plant's and then the memory."""
        system, problem, scales = self.system, self.system.problem, self.scales
        slots = []
        for i, state in enumerate(problem.states):
            low, high = self.controller.region[i]
            if high - low > 1e29:
                low, high = scales.middle[i] + _UNREAD * scales.spread[i] * np.array([-1, 1])
            slots.append(_turning(state, low, high) or _widened(low, high))
        dwells = [control.dwell for control in problem.controls if control.dwell > 1]
        for field in system.layout.fields[1:]:
            rows = system.rows(field.name)
            if field.name in ("previous", "earlier"):
                history = next(stage for stage in system.stages if field in stage.fields)
                entries = history.entries[system.nu * (field.name == "earlier") :]  # type: ignore
                slots += [self.slots["u"][i] for i, _ in entries[: len(rows)]]
            elif field.name == "integral":
                typical = np.maximum(abs(samples[rows]).max(axis=1), scales.spread[rows])
                slots += [_between(-size, size) for size in _rounded_up(_SUMS * typical)]
            else:
                mosts = dwells if field.name == "wait" else [problem.clock_limit]
                slots += [Slot(0, 0, math.ceil(min(most, HALF))) for most in mosts]
        return slots

    def _estimator(
        self, seen: np.ndarray, state: list[Slot], hidden: list[Slot], values: np.ndarray
    ) -> None:
        system, stage = self.system, Estimator(self.system)
        nx, count, readings = system.nx, len(system.problem.sensors), seen[system.ns :]
        fine = _MEMORY * np.array(stage.filter.sizes)[:, None]
        last = np.c_[self._last, seen[: system.ns, _SAMPLES:]]
        self._add("estimate", state[:nx], last[:nx], fine[:nx])
        self._add("hidden", hidden, values, fine[nx:])
        self._add(
            "before", [state[i] for i in stage._read], last[stage._read], self._fine(stage._read)
        )
        slots = []
        for sensor, row in zip(system.problem.sensors, readings, strict=True):
            low, high = np.nanquantile(row, [0, 1]) if not sensor.period else (0, 0)
            step = float(_rounded_up(np.maximum(high - low, 1e-4 * abs(high)))) / 8 or 1.0
            ends = step * math.floor(low / step), step * math.ceil(high / step)
            slots.append(_turning(sensor, low, high) or _widened(*ends))
        self._add("y", [slot._replace(optional=True) for slot in slots], readings)
        self._counts("doubt", count, 16, 12)
        self._counts("silence", count, stage.patience + 1)
        for name in ("running", "fault"):
            self._counts(name, 1, 1)
        self.samples["running"] = 1 - self.samples["running"]


@lru_cache(maxsize=4)
def formats_of(controller: TrainedController) -> Formats:
    return Formats(controller)


def refined(controller: TrainedController, fine: bool = True) -> TrainedController:
    """The same controller, to be rounded more finely at the price of more instructions."""
    settings = {k: v for k, v in controller.record.settings.items() if k != "fine"}
    settings |= {"fine": True} if fine else {}
    return replace(controller, record=replace(controller.record, settings=settings))


def is_fine(controller: TrainedController) -> bool:
    return "fine" in controller.record.settings


def as_emitted(controller: TrainedController, path: str | Path) -> TrainedController:
    """As finely as the C that lies beside its file, if there is any."""
    name = controller.problem.name
    header, mark = Path(path).with_name(f"{name}.h"), f"#define {name.upper()}_FINE 1"
    fine = header.is_file() and mark.encode() in header.read_bytes()
    return refined(controller) if fine else controller


def unsupported(problem: Problem) -> str:
    """Why there is no controller for it in fixed point, if there is none."""
    if problem.filter and not problem.filter.gains:
        return (
            "Fixed point cannot hold the covariance of this controller's Kalman filter. Use "
            "'vglgen build --precision fixed', which trains with a constant gain, or stay in float."
        )
    return ""


def _rounded_up(sizes: np.ndarray) -> np.ndarray:
    """To three bits, so that the C is the same whatever the last digits of the samples."""
    fractions, exponents = np.frexp(sizes)
    return np.ldexp(np.ceil(8 * fractions) / 8, exponents)


def _between(low: float, high: float) -> Slot:
    shift = capacity(max(-low, high))
    return Slot(shift, math.floor(math.ldexp(low, shift)), math.ceil(math.ldexp(high, shift)))


def _widened(low: float, high: float) -> Slot:
    middle = (low + high) / 2
    half = max((high - low) / 2, 1e-4 * abs(middle)) or 1.0
    return _between(middle - _WIDENING * half, middle + _WIDENING * half)


def _turning(signal: Signal, low: float, high: float) -> Slot | None:
    reach = (TURNS + 2) * (signal.period or 0)
    return _between(min(low, 0) - reach, max(high, 0) + reach) if reach else None


def _on_grid(control: Signal, slot: Slot) -> Signal:
    def snapped(value: float) -> float:
        whole = round(math.ldexp(value, slot.shift))
        return math.ldexp(min(max(whole, slot.low), slot.high), -slot.shift)

    rate = control.rate
    if rate is not None and not control.levels:
        rate = math.ldexp(min(math.floor(math.ldexp(rate, slot.shift)), HALF), -slot.shift)
    low, high = (
        snapped(math.ldexp(end, -slot.shift))
        if abs(own) <= abs(math.ldexp(end, -slot.shift)) + 2.0**-slot.shift
        else own
        for end, own in ((slot.low, control.low), (slot.high, control.high))
    )
    levels = tuple(map(snapped, control.levels))
    return replace(control, low=low, high=high, rate=rate, levels=levels)
