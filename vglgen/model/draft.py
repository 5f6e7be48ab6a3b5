"""What a `Model` has been told so far, and freezing that into a `Problem`."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import casadi as ca

from vglgen.compiler.symbolic import column
from vglgen.errors import InputError
from vglgen.model import arguments
from vglgen.model.blame import Fault
from vglgen.model.checks import check
from vglgen.model.signals import Signals
from vglgen.problem import Disc, Fallback, Integrator, Problem, RequiredMargins, middles


class Draft:
    def __init__(
        self,
        name: str,
        dt: float,
        horizon: int,
        discount: float = 1.0,
        integrator: Integrator = "rk4",
        substeps: int = 1,
        description: str = "",
        time_unit: str = "s",
        ends: bool = False,
    ) -> None:
        self.name, self.dt, self.horizon, self.discount = name, dt, horizon, discount
        self.integrator, self.substeps = integrator, substeps
        self.description, self.time_unit, self.ends = description, time_unit, ends
        self._signals = Signals()
        self._lists: dict[str, list[ca.SX]] = defaultdict(list)
        self._dynamics: dict[int, ca.SX] = {}
        self._strict_stops: list[bool] = []
        self._discs: list[Disc] = []
        self._deadlines: list[float] = []
        self._afters: list[float] = []
        self._margins = RequiredMargins()
        self._delay = 0
        self._fallback: Any = "hold"
        self._starts: Any = None

    def __setattr__(self, name: str, value: Any) -> None:
        """`model.terminal_cost = ...`, as acados would have it, must not pass unnoticed.

        A user's subclass may keep attributes of its own.
        """
        if name in arguments.SETTINGS:
            value = arguments.SETTINGS[name](value)
        elif name in self._calls() or (type(self).__base__ is Draft and not name.startswith("_")):
            call = name if name in self._calls() else "derivative"
            raise InputError(
                f"A Model has no setting '{name}'. It is built by calls, as in model.{call}(...)."
            )
        super().__setattr__(name, value)

    if not TYPE_CHECKING:  # so that type checkers still see a misspelt call

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"A Model has no '{name}'. Its calls: {', '.join(self._calls())}.")

    def freeze(self) -> Problem:
        """The finished declaration, checked."""
        try:
            problem = self._problem()
            check(problem)
        except Fault as fault:
            fault.stack = self._signals.stacks.get(fault.subject, self._signals.stacks[""])
            raise
        return problem

    def _clock(self) -> ca.SX:
        if not self._signals.declared["clock"]:
            self._signals.declare("clock", "clock()", 1)
        return self._signals.symbols("clock")

    def _clock_limit(self) -> float:
        """A task that ends needs the time throughout; any other, until its last deadline."""
        steps = [math.ceil(after / self.dt - 1e-3) for after in self._afters]
        if steps and max(steps) > self.horizon:
            raise Fault(
                f"after={max(self._afters):g} lies beyond the horizon, which ends at "
                f"{self.horizon * self.dt:g} {self.time_unit}. Lengthen the horizon.",
                ("after", steps.index(max(steps))),
            )
        if self.ends or steps:
            self._clock()
        return math.inf if self.ends else float(max(steps, default=0))

    def _problem(self) -> Problem:
        clock_limit = self._clock_limit()
        declared, lists = self._signals.declared, self._lists
        states, controls = tuple(declared["x"]), tuple(declared["u"])
        if not states or not controls:
            raise Fault("A model needs at least one model.state and one model.control.")
        for index, state in enumerate(states):
            if index not in self._dynamics:
                raise Fault(
                    f"The state '{state.name}' has no dynamics. "
                    "Give it model.derivative or model.next.",
                    state.name,
                )
        values = {"dynamics": column(*(self._dynamics[i] for i in range(len(states))))}
        values |= {k: ca.sum1(column(0, *lists[k])) for k in ("cost", "cost_rate", "terminal_cost")}
        for key in ("stops", "stop_costs", "constraints", "errors", "targets", "features", "start"):
            values[key] = column(*lists[key])
        values["binding"] = column(0)
        values["resting_input"] = column(middles(controls))
        return Problem(
            name=self.name,
            dt=self.dt,
            horizon=self.horizon,
            discount=self.discount,
            integrator=self.integrator,
            substeps=self.substeps,
            delay=self._delay,
            states=states,
            controls=controls,
            parameters=tuple(declared["p"]),
            uncertain=tuple(declared["uncertain"]),
            noises=tuple(declared["noise"]),
            integrals=tuple(declared["integral"]),
            timed=bool(declared["clock"]),
            ends=self.ends,
            deadlines=tuple(after / self.dt for after in self._deadlines),
            clock_limit=clock_limit,
            margins=self._margins,
            strict_stops=tuple(self._strict_stops),
            discs=tuple(self._discs),
            fallback=self._frozen_fallback(len(controls)),
            starts=self._frozen_starts(len(states)),
            formulas=self._signals.formulas(values),
            description=self.description,
            time_unit=self.time_unit,
        )

    def _frozen_fallback(self, size: int) -> Fallback:
        if isinstance(self._fallback, str):
            return "rest" if self._fallback == "rest" else "hold"
        try:
            return tuple(arguments.numbers(self._fallback, size, "The fallback").tolist())
        except InputError as error:
            raise Fault(str(error), ("fallback", 0)) from error

    def _frozen_starts(self, size: int) -> tuple[tuple[float, ...], ...]:
        if self._starts is None:
            return ()
        rows = self._starts
        if rows.ndim < 2:
            rows = rows.reshape((-1, 1) if size == 1 else (1, -1))
        if rows.ndim != 2 or rows.shape[1] != size or not rows.size or not (abs(rows) < 3e38).all():
            raise Fault(
                f"starts needs rows of {size} finite numbers, one per state, "
                f"but its array has shape {self._starts.shape}.",
                ("starts", 0),
            )
        return tuple(map(tuple, rows.tolist()))

    @classmethod
    def _calls(cls) -> list[str]:
        methods = (name for name in dir(cls) if callable(getattr(cls, name)))
        return [name for name in methods if not name.startswith("_") and name != "freeze"]
