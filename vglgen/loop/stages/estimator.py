"""From the sensors' readings to the state and the hidden values: predict, then correct."""

from functools import cached_property, reduce

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column, operation_count, to_expressions, to_formula
from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import clip
from vglgen.loop.stages import Field, Ports, Stage
from vglgen.loop.stages.gains import ConstantGain, FactorisedKalman, Trust, cheapest_order
from vglgen.loop.system import System
from vglgen.problem import middles, ranges

_GATE = 5.0**2  # a reading whose surprise is larger, in variances, is doubted
_DOUBTS_BORNE, _DOUBTS_FLAGGED = 1.5, 2.3
_FORGIVEN, _REMEMBERED = 0.8, 0.9  # of the doubts so far, after a sound reading and a doubted one
_FARTHEST = 1e7  # sizes: float32 resolves nothing beyond, so the estimate starts again
_BEYOND = 0.5  # of its range: how far past its ends a hidden value may be estimated
_ABSENT = 1e12**2  # a surprise that is never believed, in the sensor's variances


class Estimator(Stage):
    """A reading that is far from its prediction is passed over twice, and then believed."""

    name, about = "observe", "The estimator: predicts the state, and corrects it by each reading."

    def __init__(self, system: System) -> None:
        problem = system.problem
        assert problem.filter
        self.system, self.filter = system, problem.filter
        self.patience = max(problem.horizon // 2, 20)  # steps that a sensor may stay silent
        self.told, hidden = len(problem.given), problem.parameters[len(problem.given) :]
        self.gain = ConstantGain(self.filter) if self.filter.gains else self._kalman()
        self._read = self._memory_read()
        sensors = tuple(sensor.name for sensor in problem.sensors)
        fields = [
            Field(
                "estimate",
                "the estimated states",
                tuple(f"{s.name} estimate" for s in problem.states),
            ),
            Field(
                "hidden",
                "the estimated uncertain values",
                tuple(f"{s.name} estimate" for s in hidden),
            ),
            Field(
                "before",
                "the memory of a step ago",
                tuple(f"{system.names[i]}, a step ago" for i in self._read),
            ),
            *self.gain.fields,
            Field(
                "doubt",
                "recent readings that made no sense",
                tuple(f"{n} doubt" for n in sensors),
                False,
            ),
            Field(
                "silence", "steps without a reading", tuple(f"{n} silence" for n in sensors), False
            ),
            Field("running", "0 until the first step", ("running",), False),
        ]
        self.fields = tuple(field for field in fields if field.elements)

    def view(self, ports: Ports) -> Ports:
        """What the later stages take for the state and the parameters."""
        return {
            "x": ports["estimate"],
            "p": column(ports["p"][: self.told, 0], ports.get("hidden", column())),
        }

    def start(self, ports: Ports) -> Ports:
        hidden = column(middles(self.system.problem.parameters)[self.told :])
        guess = column(self._first_guess(ports["p"][: self.told, 0]), hidden)
        return super().start(ports) | self._named(guess) | self.gain.start()

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        def label(name: str, value: ca.SX, stage: str) -> ca.SX:
            return trace.label(name, value, stage) if trace else value

        def held(value: ca.SX) -> ca.SX:
            """Training takes the gains as given. Nor can CasADi spread a choice through it."""
            if not trace:
                return value
            return ca.SX(value.sparsity(), trace.detach(column(*value.nonzeros())))

        system, sensors = self.system, self.system.problem.sensors
        last = column(ports["estimate"], ports.get("hidden", column()))
        told, memory = ports["p"][: self.told, 0], system.join(ports | {"x": ports["estimate"]})
        before = column(memory)
        before[self._read] = ports.get("before", column())
        moved, slopes = self._model(last, before, told, ports["previous"])
        first = self.start(ports)
        guess = column(first["estimate"], first.get("hidden", column()))
        going = ca.sumsqr(moved * (1 / self._farthest)) < ports["running"]
        z = label("predicted", ca.if_else(going, moved, guess), "The prediction")
        covariance = self.gain.predicted(ports, held(slopes), going, held)
        doubts, silences, faults = [], [], []
        for i, sensor in enumerate(sensors):
            expected, slope = self._sensor(i)(z, memory, told)
            slope = held(slope)
            surprise, doubt, silence = (
                ports["y"][i] - expected,
                ports["doubt"][i],
                ports["silence"][i],
            )
            if sensor.period:
                surprise -= sensor.period * ca.floor(surprise * (1 / sensor.period) + 0.5)
            surprise = label(f"surprise_{i}_", surprise, f"Sensor {i}")
            excess = surprise**2 / self.gain.variance(covariance, i, slope, silence)
            present = surprise**2 < min(_ABSENT * self.filter.variances[i], 1e36)
            sound, silent = excess <= _GATE, silence >= self.patience
            waited = ca.logic_or(ca.logic_or(doubt > _DOUBTS_BORNE, silent), ca.logic_not(going))
            believed = ca.logic_and(present, waited)
            trust = Trust(
                held(ca.if_else(sound, 1, ca.if_else(believed, excess, 0))),
                ca.if_else(sound, 1, ca.if_else(believed, excess, 1)),
                ca.logic_or(ca.logic_not(going), ca.logic_not(sound)),
            )
            gain, factor, covariance = self.gain.corrected(covariance, i, slope, trust)
            used = ca.if_else(sound, surprise, ca.if_else(believed, surprise, 0))
            z = z + held(gain) * (held(factor) * used)
            # A first reading is no fault for being far from the middle of the starts.
            grown = ca.if_else(excess > _GATE, _REMEMBERED * doubt + ports["running"], doubt)
            doubts.append(ca.if_else(sound, _FORGIVEN * doubt, grown))
            silences.append(ca.if_else(present, 0, ca.if_else(silent, silence, silence + 1)))
            faults += [doubts[-1] > _DOUBTS_FLAGGED, ca.logic_and(ca.logic_not(present), silent)]
        z = column(z[: system.nx], clip(z[system.nx :, 0], *self._bounds))
        results = {"doubt": column(*doubts), "silence": column(*silences), "running": ca.SX(1)}
        results = {
            key: held(value) for key, value in (results | self.gain.stored(covariance)).items()
        }
        results |= {"before": memory[self._read]} if self._read else {}
        return self._named(z) | results | {"fault": reduce(ca.logic_or, faults)}

    def _named(self, z: ca.SX) -> Ports:
        nx = self.system.nx
        return {"estimate": z[:nx]} | ({"hidden": z[nx:]} if self.filter.hidden else {})

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """On the hidden values."""
        low, high = ranges(self.system.problem.parameters[self.told :])
        # One that is declared with one sign, such as a mass, keeps it.
        least = np.where(
            low > 0, np.maximum(low - _BEYOND * (high - low), low / 2), low - _BEYOND * (high - low)
        )
        most = np.where(
            high < 0,
            np.minimum(high + _BEYOND * (high - low), high / 2),
            high + _BEYOND * (high - low),
        )
        return least, most

    @cached_property
    def _farthest(self) -> np.ndarray:
        parameters = middles(self.system.problem.parameters)
        middle = np.r_[
            self.system.central_start(parameters)[: self.system.nx], parameters[self.told :]
        ]
        return abs(middle) + _FARTHEST * np.array(self.filter.sizes)

    def _kalman(self) -> FactorisedKalman:
        count = len(self.system.problem.sensors)
        reads = ca.horzcat(*(self._sensor(i).sparsity_out(1) for i in range(count))).T
        patterns = self._model.sparsity_out(1).serialize(), reads.serialize()
        return FactorisedKalman(self.filter, cheapest_order(self.filter, *patterns))

    def _first_guess(self, told: ca.SX) -> ca.SX:
        problem = self.system.problem
        if problem.starts:
            return column(np.mean(problem.starts, axis=0))
        p = column(told, middles(problem.parameters)[self.told :])
        x, uncertain = middles(problem.states), middles(problem.uncertain)
        return problem("start", x=x, p=p, uncertain=uncertain) + column(self.filter.offset or 0)

    def _memory_read(self) -> list[int]:
        """The rows of the memory that the plant's step reads."""
        s, u, context, noise = self.system.symbols()
        moved = self.system.advance(s, u, context, noise)[0][: self.system.nx]
        return [i for i in range(self.system.nx, self.system.ns) if ca.depends_on(moved, s[i])]

    def _symbols(self) -> tuple[ca.SX, ...]:
        """The estimate, the memory and what is told; and the state and context that they make."""
        system = self.system
        z, memory = ca.SX.sym("z", len(self.filter.sizes)), ca.SX.sym("memory", system.ns)
        told, s = (
            ca.SX.sym("told", self.told),
            system.join(system.split(memory) | {"x": z[: system.nx]}),
        )
        return z, memory, told, s, system.nominal(column(told, z[system.nx :, 0]))[0]

    @cached_property
    def _model(self) -> ca.Function:
        system, (z, memory, told, s, context) = self.system, self._symbols()
        problem, u, quiet = system.problem, ca.SX.sym("u", system.nu), ca.SX.zeros(system.nw)
        moved = coarse = column(
            system.advance(s, u, context, quiet)[0][: system.nx], z[system.nx :, 0]
        )
        if not self.filter.exact_slopes:
            dynamics, coarse = system.slope(s, u, context, quiet)[0], column(z)
            for i, state in enumerate(problem.states):
                coarse[i] = z[i] + problem.dt * dynamics[i] if state.continuous else dynamics[i]
        given = {"z": z, "memory": memory, "told": told, "u": u}
        moved, coarse = ca.vertsplit(_with_choices(given, column(moved, coarse)), z.numel())
        return ca.Function("model", list(given.values()), [moved, ca.jacobian(coarse, z)])

    def _sensor(self, i: int) -> ca.Function:
        z, memory, told, s, context = self._symbols()
        reading = self.system.problem("measurements", **self.system.signals(s, context))[i]
        return ca.Function("sensor", [z, memory, told], [reading, ca.jacobian(reading, z).T])


def _with_choices(inputs: dict[str, ca.SX], value: ca.SX) -> ca.SX:
    """With plain choices for `fmin` and `fmax`, whose slopes CasADi spends a division on."""
    formula = to_formula(inputs, {"value": value})

    def choice(index: int, args: list[ca.SX]) -> ca.SX | None:
        if (op := formula.nodes[index].op) not in ("fmin", "fmax"):
            return None
        a, b = args[::-1] if args[0].is_constant() else args  # a limit still replaces a NaN
        return ca.if_else(a <= b if op == "fmin" else a >= b, a, b)

    values = to_expressions(formula, inputs, rewrite=choice)
    return column(*(values[i] for i in formula.outputs[0][1]))


def estimator_operations(system: System) -> int:
    """In one step."""
    stage = Estimator(system)
    sizes = {field.name: len(field.elements) for field in (*system.layout.fields, *stage.fields)}
    sizes |= {"y": len(system.problem.sensors), "p": stage.told}
    return operation_count(column(*stage({k: ca.SX.sym(k, n) for k, n in sizes.items()}).values()))
