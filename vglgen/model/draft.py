"""What a `Model` has been told so far, and freezing that into a `Problem`."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import casadi as ca

from vglgen.analysis.estimation import with_estimator
from vglgen.compiler.symbolic import column, to_formula
from vglgen.errors import InputError
from vglgen.model import arguments
from vglgen.model.blame import Fault
from vglgen.model.checks import check
from vglgen.model.greybox import Fit, GreyBox, Term
from vglgen.model.levels import interpolated
from vglgen.model.signals import Signals
from vglgen.problem import Disc, Fallback, Integrator, Problem, RequiredMargins, middles

_LONGEST_IN_STATE = 64  # steps of delay; beyond them, a predictor takes over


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
        self._unknowns: list[int] = []
        self._learned: list[tuple[str, ca.SX, ca.SX]] = []  # the name, outputs and inputs
        self._delay = 0
        self._own_delays: dict[int, int] = {}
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

    def freeze(self, fit: Fit | None = None) -> Problem:
        """The finished declaration with its fit, checked."""
        problem = interpolated(self.grey_box().fitted(fit))
        with self._blamed():
            check(problem)
            return with_estimator(problem) if problem.sensors else problem

    def grey_box(self) -> GreyBox:
        """The declaration as `fit` takes it. Checks wait, since they depend on what it finds."""
        with self._blamed():
            problem = self._problem()
            terms = tuple(self._term(problem, *each) for each in self._learned)
        return GreyBox(problem, tuple(self._unknowns), terms)

    @property
    def has_unknowns(self) -> bool:
        return bool(self._unknowns or self._learned)

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            fault.stack = self._signals.stacks.get(fault.subject, self._signals.stacks[""])
            raise

    def _term(self, problem: Problem, name: str, outputs: ca.SX, inputs: ca.SX) -> Term:
        rows = tuple(row for _, row in self._signals.find(outputs, ["uncertain"], name))
        users = [key for key in problem.formulas if problem.rows_read(key, "uncertain") & {*rows}]
        if users != ["dynamics"]:
            raise Fault(
                f"The learned term '{name}' must be used in model.derivative or model.next, and "
                "nowhere else: the logs show only the dynamics.",
                problem.uncertain[rows[0]].name,
            )
        return Term(name, rows, to_formula(self._signals.inputs(), {"inputs": inputs}))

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
        delays = [self._own_delays.get(i, self._delay) for i in range(len(declared["u"]))]
        common = min(delays, default=0)
        states = tuple(declared["x"])
        controls = tuple(
            replace(c, delay=d - common) for c, d in zip(declared["u"], delays, strict=True)
        )
        if not states or not controls:
            raise Fault("A model needs at least one model.state and one model.control.")
        for index, state in enumerate(states):
            if index not in self._dynamics:
                raise Fault(
                    f"The state '{state.name}' has no dynamics. "
                    "Give it model.derivative or model.next.",
                    state.name,
                )
        if self._signals.sensors and any(state.std or state.resolution for state in states):
            raise Fault(
                "model.sensor describes a controller that sees every state, and model.measure one "
                "that does not. Give the std and resolution to model.measure instead.",
                ("sensors", 0),
            )
        values = {"dynamics": column(*(self._dynamics[i] for i in range(len(states))))}
        values |= {k: ca.sum1(column(0, *lists[k])) for k in ("cost", "cost_rate", "terminal_cost")}
        for key in ("stops", "stop_costs", "constraints", "errors", "targets", "features", "start"):
            values[key] = column(*lists[key])
        values["measurements"] = column(*lists["measurements"])
        values["binding"] = column(0)
        values["resting_input"] = column(middles(controls))
        return Problem(
            name=self.name,
            dt=self.dt,
            horizon=self.horizon,
            discount=self.discount,
            integrator=self.integrator,
            substeps=self.substeps,
            delay=common if common <= _LONGEST_IN_STATE else 0,
            dead_time=0 if common <= _LONGEST_IN_STATE else common,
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
            sensors=tuple(self._signals.sensors),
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
        return [name for name in methods if not name.startswith("_") and not hasattr(Draft, name)]
