"""The `Model` that a model file builds, one declaration at a time."""

import math
from typing import Any

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.errors import InputError
from vglgen.limits import whole_number
from vglgen.model import arguments
from vglgen.model.blame import here
from vglgen.model.draft import Draft
from vglgen.model.levels import check_switch, checked_levels
from vglgen.model.signals import optional, vector_size
from vglgen.problem import INPUTS, Disc, RequiredMargins

_KNOWN = ("x", "p", "clock", "previous", "integral")  # what a controller can see
_AT_AN_INSTANT = (*_KNOWN, "uncertain")


class Model(Draft):
    """A plant and its costs. An episode costs `Σ γ^t U_t + γ^T Φ`, and lower is better.

    Declarations return CasADi `SX` columns. A range is a tuple `(low, high)`, each end a number
    or one number per element; a number or an array is a fixed value.
    """

    def state(
        self, name: str, start: Any, size: int = 1, unit: str = "", period: Any = None
    ) -> ca.SX:
        """A measured state. `start` is a range, or an expression in earlier declarations."""
        size, what = vector_size(size, name), f"The start of '{name}'"
        parts = start if isinstance(start, list) else [start]
        derived = any(isinstance(part, ca.SX) for part in parts)
        if derived:
            given = self._signals.checked(start, size, what, ("x", "p", "uncertain"))
            given = ca.substitute(given, self._signals.symbols("x"), column(*self._lists["start"]))
        low, high = arguments.interval(0 if derived else start, size, what)
        period = optional(period, size, f"The period of '{name}'")
        symbols = self._signals.declare("x", name, size, unit, low=low, high=high, period=period)
        self._lists["start"].append(given if derived else column(symbols))
        return symbols

    def control(
        self,
        name: str,
        bounds: Any = None,
        size: int = 1,
        unit: str = "",
        rate: Any = None,
        initial: Any = None,
        levels: Any = None,
        dwell: int = 1,
    ) -> ca.SX:
        """A command. `bounds`, and `rate` on its change per step, are hard limits.

        With `levels` it is exactly one of those, and keeps each for at least `dwell` steps.
        """
        size, what = vector_size(size, name), f"The bounds of '{name}'"
        span = (-math.inf, math.inf) if bounds is None else bounds
        low, high = arguments.interval(span, size, what, finite=False)
        dwell = whole_number(dwell, "dwell", what=f"The dwell of '{name}', counted in steps,")
        levels = () if levels is None else checked_levels(name, levels, low, high)
        if levels:
            low, high = np.full(size, levels[0]), np.full(size, levels[-1])
        elif dwell > 1:
            raise InputError(f"'{name}' has a dwell but no levels. Give it levels, such as (0, 1).")
        if (low == high).any():
            raise InputError(f"{what} leave it no room. Write them as a tuple, (low, high).")
        rate = optional(rate, size, f"The rate limit of '{name}'")
        if initial is not None:
            initial = arguments.numbers(initial, size, f"The initial value of '{name}'")
            if ((initial < low) | (initial > high)).any():
                raise InputError(f"The initial value of '{name}' must lie within its bounds.")
        fields = {"low": low, "high": high, "rate": rate, "initial": initial}
        symbols = self._signals.declare("u", name, size, unit, **fields)
        for _, index in self._signals.find(symbols, ["u"], name):
            self._signals.amend("u", index, levels=levels, dwell=dwell)
            check_switch(self._signals.declared["u"][index])
        self._signals.declare("previous", f"previous({name})", size, unit)
        return symbols

    def parameter(
        self, name: str, range: Any, size: int = 1, unit: str = "", rate: Any = 0, preview: int = 0
    ) -> ca.SX:
        """A set-point or known plant value, which the controller is given at run time.

        It changes by at most `rate` per step, and its next `preview` values are given too.
        """
        preview = whole_number(preview, "preview", 0, f"The preview of '{name}', counted in steps,")
        symbols = self._ranged("p", name, range, size, unit, rate)
        for _, index in self._signals.find(symbols, ["p"], name):
            signal = self._signals.declared["p"][index]
            if preview and not (signal.rate and signal.high > signal.low):
                raise InputError(
                    f"'{signal.name}' has a preview, but never moves. Give it a range, and as its "
                    "rate the most that it changes per step."
                )
            self._signals.amend("p", index, preview=preview)
        return symbols

    def uncertain(self, name: str, range: Any, size: int = 1, rate: Any = 0) -> ca.SX:
        """A value that is hidden from the controller. It changes by at most `rate` per step."""
        return self._ranged("uncertain", name, range, size, "", rate)

    def unknown(self, name: str, range: Any, size: int = 1, unit: str = "") -> ca.SX:
        """A constant that `fit` finds. It is uncertain over what the logs, if any, leave open."""
        symbols = self._ranged("uncertain", name, range, size, unit)
        rows = [row for _, row in self._signals.find(symbols, ["uncertain"], name)]
        signals = self._signals.declared["uncertain"]
        if any(signals[row].low == signals[row].high for row in rows):
            raise InputError(f"The range of '{name}' leaves no room. Write a tuple, (low, high).")
        self._unknowns += rows
        return symbols

    def learned(self, name: str, inputs: Any, size: int = 1) -> ca.SX:
        """A function of `inputs` that `fit` learns, for use in the dynamics."""
        what = f"The input of '{name}'"
        inputs = self._signals.checked(inputs, None, what, ("x", "u", "p"))
        if inputs.is_constant():
            raise InputError(f"{what} never varies. For a constant, use model.unknown.")
        error = f"{name}_error" if isinstance(name, str) and name.strip() else name
        symbols = self._ranged("uncertain", error, 0, size, "")
        self._learned.append((name, symbols, inputs))
        return symbols

    def noise(self, name: str, std: Any, size: int = 1) -> ca.SX:
        """A Gaussian value drawn every step, and hidden from the controller."""
        size = vector_size(size, name)
        std = arguments.positive(std, size, f"The std of '{name}'", or_zero=True)
        return self._signals.declare("noise", name, size, std=std)

    def clock(self) -> ca.SX:
        """Steps since reset. Calling this makes the task end at the horizon, as `ends` does."""
        self.ends = True
        return self._clock()

    def previous(self, control: ca.SX) -> ca.SX:
        """The value that was commanded one step earlier."""
        places = self._signals.find(control, ["u"], "The argument of previous")
        return self._signals.symbols("previous")[[index for _, index in places]]

    def integral(self, name: str, error: Any) -> ca.SX:
        """A sum `z ← z + error` that the controller keeps, with anti-windup."""
        error = self._signals.checked(error, None, f"The error of '{name}'", (*_KNOWN, "u"))
        symbols = self._signals.declare("integral", name, vector_size(error.numel(), name))
        self._lists["errors"].append(error)
        return symbols

    def derivative(self, state: ca.SX, expr: Any) -> None:
        """Continuous dynamics. Controls, and states given by `next`, are held over a step."""
        self._set_dynamics(state, expr, "derivative")

    def next(self, state: ca.SX, expr: Any) -> None:
        """Discrete dynamics: the state's value one step later."""
        self._set_dynamics(state, expr, "next")

    def cost(self, expr: Any) -> None:
        """Added once per step exactly as written. Calls add up."""
        self._add_cost("cost", expr, INPUTS)

    def cost_rate(self, expr: Any) -> None:
        """Integrated over each step along with the dynamics."""
        self._add_cost("cost_rate", expr, INPUTS)

    def terminal_cost(self, expr: Any) -> None:
        """Charged once, at a stop or at the horizon."""
        self._add_cost("terminal_cost", expr, _AT_AN_INSTANT)

    def stop_when(self, condition: Any, cost: Any = 0) -> None:
        """End the episode at a boundary `a <= b`, clipping the last step to it."""
        condition = self._signals.checked(condition, None, "The stop condition", _AT_AN_INSTANT)
        cost = self._signals.checked(cost, 1, "The cost of stopping", _AT_AN_INSTANT)
        for boundary, strict in arguments.inequalities(condition, ca.OP_OR, "stop_when"):
            self._lists["stops"].append(boundary)
            self._lists["stop_costs"].append(cost)
            self._strict_stops.append(strict)

    def constrain(self, condition: Any, after: float = 0, penalty: float | None = None) -> None:
        """A requirement `a <= b`, which holds from time `after` on, between samples too.

        With a `penalty` it is only a wish: each step costs `penalty × excess`.
        """
        condition = self._signals.checked(condition, None, "The constraint", (*_AT_AN_INSTANT, "u"))
        values = [value for value, _ in arguments.inequalities(condition, ca.OP_AND, "constrain")]
        after = arguments.positive(after, 1, "The time `after`", or_zero=True).item()
        if after:
            self._afters.append(after)
            self._signals.stacks["after", len(self._afters) - 1] = here()
        if penalty is None:
            self._lists["constraints"] += values
            self._deadlines += [after] * len(values)
        else:
            price = arguments.positive(penalty, 1, "The penalty").item()
            cost = price * ca.sum1(ca.fmax(column(*values), 0))
            due = self._clock() * self.dt > after - 1e-3 * self.dt if after else 1
            self._add_cost("cost", ca.if_else(due, cost, 0), INPUTS)

    def margins(self, phase: float = 20, gain: float = 3) -> None:
        """The least margins at each plant input, in degrees and dB. Zero waives one."""
        phase = arguments.positive(phase, 1, "The phase margin", or_zero=True).item()
        gain = arguments.positive(gain, 1, "The gain margin", or_zero=True).item()
        if phase >= 180 or gain > 100:
            raise InputError("A phase margin must be under 180°, and a gain margin at most 100 dB.")
        self._margins = RequiredMargins(phase, gain)

    def limit_norm(self, controls: Any, radius: float) -> None:
        """A hard limit on the Euclidean norm of some controls."""
        places = self._signals.find(controls, ["u"], "The first argument of limit_norm")
        indices = tuple(index for _, index in places)
        limited = [*indices, *(index for disc in self._discs for index in disc.controls)]
        if len(set(limited)) < len(limited):
            raise InputError(
                "A control may appear in limit_norm only once. Use constrain for more."
            )
        self._discs.append(Disc(indices, arguments.positive(radius, 1, "The radius").item()))

    def target(self, symbol: ca.SX, value: Any) -> None:
        """The resting value of a state or control. It may depend on parameters."""
        size = len(self._signals.find(symbol, ["x", "u"], "The first argument of target"))
        value = self._signals.checked(value, None, "The target", ["p"])
        value = arguments.expression(value, None if value.numel() == 1 else size, "The target")
        self._lists["targets"].append(arguments.expression(symbol, size, "The target") - value)

    def delay(self, steps: int, controls: Any = None) -> None:
        """A command acts this many steps after it is computed: for `controls`, or all others."""
        steps = whole_number(steps, "delay", least=0, what="The delay, counted in steps,")
        self._signals.stacks["delay", 0] = here()
        if controls is None:
            self._delay = steps
        else:
            places = self._signals.find(controls, ["u"], "The second argument of delay")
            self._own_delays |= {index: steps for _, index in places}

    def sensor(self, state: ca.SX, std: Any = 0, resolution: Any = 0) -> None:
        """The controller sees a state with Gaussian noise, rounded to multiples of `resolution`."""
        places = self._signals.find(state, ["x"], "The first argument of sensor")
        std = arguments.positive(std, len(places), "A sensor's std", or_zero=True)
        steps = arguments.positive(resolution, len(places), "A sensor's resolution", or_zero=True)
        for (_, index), spread, step in zip(places, std.tolist(), steps.tolist(), strict=True):
            self._signals.amend("x", index, std=spread, resolution=step)

    def measure(
        self,
        name: str,
        expr: Any,
        std: Any = 0,
        resolution: Any = 0,
        unit: str = "",
        period: Any = None,
    ) -> None:
        """A sensor. With any, the controller gets only these, and estimates the rest."""
        value = self._signals.checked(
            expr, None, f"The measurement '{name}'", ("x", "p", "uncertain", "previous")
        )
        size = vector_size(value.numel(), name)
        fields = {
            "std": arguments.positive(std, size, f"The std of '{name}'", or_zero=True),
            "resolution": arguments.positive(
                resolution, size, f"The resolution of '{name}'", or_zero=True
            ),
            "period": optional(period, size, f"The period of '{name}'"),
        }
        self._signals.declare_sensor(name, size, unit, **fields)
        self._lists["measurements"].append(value)

    def feature(self, expr: Any) -> None:
        """Further inputs for the network, such as the curvature of the road ahead."""
        self._lists["features"].append(self._signals.checked(expr, None, "A feature", _KNOWN))

    def fallback(self, choice: Any) -> None:
        """The command on bad input: "hold" the last one, the "rest"ing input, or given values."""
        if isinstance(choice, str) and choice not in ("hold", "rest"):
            raise InputError(f"The fallback is {choice!r}, but must be 'hold', 'rest' or numbers.")
        self._fallback, self._signals.stacks["fallback", 0] = choice, here()

    def starts(self, array: Any) -> None:
        """Train and score on these rows of states instead of sampling."""
        self._signals.stacks["starts", 0] = here()
        try:
            self._starts = np.array(array, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError("starts needs rows of numbers, one column per state.") from error
        whole_number(self._starts.size, "numbers in starts", 0, "The count of numbers in starts")

    def _add_cost(self, kind: str, expr: Any, roles: tuple[str, ...]) -> None:
        what = f"The {kind.replace('_', ' ')}"
        self._lists[kind].append(self._signals.checked(expr, 1, what, roles))
        self._signals.stacks[kind, 0] = here()

    def _ranged(
        self, role: str, name: str, span: Any, size: int, unit: str, rate: Any = 0
    ) -> ca.SX:
        size = vector_size(size, name)
        low, high = arguments.interval(span, size, f"The range of '{name}'")
        rate = arguments.positive(rate, size, f"The rate of '{name}'", or_zero=True)
        fields = {"low": low, "high": high, "rate": rate if rate.any() else None}
        return self._signals.declare(role, name, size, unit, **fields)

    def _set_dynamics(self, state: ca.SX, expr: Any, call: str) -> None:
        places = self._signals.find(state, ["x"], f"The first argument of {call}")
        name = self._signals.declared["x"][places[0][1]].name.removesuffix("[0]")
        values = self._signals.checked(expr, len(places), f"The dynamics of '{name}'")
        for (_, index), value in zip(places, values.nonzeros(), strict=True):
            if index in self._dynamics:
                raise InputError(
                    f"The state '{self._signals.declared['x'][index].name}' already has dynamics. "
                    "Give each state exactly one derivative or next."
                )
            self._dynamics[index], self._signals.stacks["dynamics", index] = value, here()
            self._signals.amend("x", index, continuous=call == "derivative")
