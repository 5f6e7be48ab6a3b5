"""A model's unknown parts, and how a fit of them becomes an ordinary `Problem`.

An `unknown` is an uncertain value, whose range the fit narrows. A `learned` term is an uncertain
value too, its error, to which the fit adds a network and a requirement to stay near the logs.
"""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import casadi as ca
import msgspec

from vglgen.compiler.graph import Formula
from vglgen.compiler.symbolic import column, to_function
from vglgen.errors import InputError
from vglgen.model.network import Network
from vglgen.problem import INPUTS, Problem

OPEN = 3.0  # standard errors to each side, which training and the audit cover
_REFIT = "Run 'vglgen fit MODEL.py LOG.csv'"


@dataclass(frozen=True)
class Fit:
    """What `<stem>.fit.json` holds."""

    plant: str  # the fingerprint of what was fitted
    values: dict[str, float]
    errors: dict[str, float]
    learned: dict[str, Network]

    def encoded(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def fit_path(model: Path) -> Path:
    return model.with_suffix(".fit.json")


def read_fit(path: Path) -> Fit:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Fit)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"{path} cannot be read as a fit: {error}. {_REFIT} again.") from error


@dataclass(frozen=True)
class Term:
    """A `learned` function."""

    name: str
    rows: tuple[int, ...]  # of the uncertain values that stand for its outputs
    formula: Formula  # of its inputs

    def inputs(self, signals: dict[str, ca.SX]) -> ca.SX:
        return to_function(self.formula)(*(signals.get(name, 0) for name in INPUTS))


@dataclass(frozen=True)
class GreyBox:
    problem: Problem  # with the declared ranges, and each learned term zero
    unknowns: tuple[int, ...]  # rows of the uncertain values
    terms: tuple[Term, ...]

    def dynamics(self, signals: dict[str, ca.SX], outputs: list[ca.SX]) -> ca.SX:
        """The dynamics, given the value of each learned term."""
        uncertain = column(signals["uncertain"])
        for term, output in zip(self.terms, outputs, strict=True):
            uncertain[list(term.rows)] += output
        return self.problem("dynamics", **signals | {"uncertain": uncertain})

    def rows_read(self, name: str) -> set[int]:
        """The elements of an input that the plant depends on."""
        nodes = [node for formula in self._formulas for node in formula.nodes]
        return {node.data[1] for node in nodes if node.op == "input" and node.data[0] == name}

    @property
    def fingerprint(self) -> str:
        """Changes with whatever would change the fit, and so not with costs, limits or starts."""
        problem = self.problem
        exact = problem.integrator != "euler" and all(s.continuous for s in problem.states)
        lags = [steps * problem.dt for steps in problem.delays]
        return _digest(
            [self._digests(formula) for formula in self._formulas],
            [(state.name, state.unit, state.continuous) for state in problem.states],
            sorted(repr(problem.uncertain[i].name) for i in self.unknowns),
            (*(lags if len(set(lags)) > 1 else lags[:1]), problem.time_unit),
            exact or (problem.dt, problem.integrator, problem.substeps),
            problem.dt if self.rows_read("previous") | self.rows_read("clock") else None,
        )

    def fitted(self, fit: Fit | None) -> Problem:
        if fit is None and self.terms:
            raise InputError(f"'{self.terms[0].name}' has not been learned yet. {_REFIT} first.")
        if fit is None:
            return self.problem
        if fit.plant != self.fingerprint:
            raise InputError(
                "Its .fit.json no longer belongs to it: the dynamics, or an unknown's range, have "
                f"changed since the fit. {_REFIT} again, or delete that file."
            )
        try:
            return self._with_networks(self._narrowed(fit), fit)
        except (KeyError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Its .fit.json is damaged ({error!r:.80}). {_REFIT} again."
            ) from error

    def _narrowed(self, fit: Fit) -> Problem:
        signals = list(self.problem.uncertain)
        found = {
            i: (fit.values[signals[i].name], fit.errors[signals[i].name]) for i in self.unknowns
        }
        for i, (value, error) in found.items():
            low, high = signals[i].low, signals[i].high
            if not (low <= value <= high and error >= 0):
                raise ValueError(f"{signals[i].name} = {value} ± {error}")
            low, high = max(low, value - OPEN * error), min(high, value + OPEN * error)
            signals[i] = replace(signals[i], low=low, high=high)
        for term in self.terms:
            for i, error in zip(term.rows, fit.learned[term.name].errors, strict=True):
                signals[i] = replace(signals[i], low=-OPEN * abs(error), high=OPEN * abs(error))
        return replace(self.problem, uncertain=tuple(signals))

    def _with_networks(self, problem: Problem, fit: Fit) -> Problem:
        """Each term's region is one more constraint, after the model's own."""
        if not self.terms:
            return problem
        pairs = [(fit.learned[term.name], term) for term in self.terms]

        def dynamics(signals: dict[str, ca.SX]) -> ca.SX:
            return self.dynamics(signals, [net(term.inputs(signals)) for net, term in pairs])

        def constraints(signals: dict[str, ca.SX]) -> ca.SX:
            regions = (net.excess(term.inputs(signals)) for net, term in pairs)
            return column(self.problem("constraints", **signals), *regions)

        problem = problem.with_formula("dynamics", dynamics).with_formula(
            "constraints", constraints
        )
        names = tuple(term.name for term in self.terms)
        return replace(problem, deadlines=problem.deadlines + (0.0,) * len(pairs), learned=names)

    @property
    def _formulas(self) -> list[Formula]:
        own = ("dynamics", "measurements") if self.problem.sensors else ("dynamics",)
        return [
            *map(self.problem.formulas.__getitem__, own),
            *(term.formula for term in self.terms),
        ]

    def _digests(self, formula: Formula) -> list[str]:
        """Signals count by name, so that declaring another changes nothing."""
        problem = self.problem
        named = {"x": problem.states, "u": problem.controls, "previous": problem.controls}
        named |= {"p": problem.parameters, "uncertain": problem.uncertain, "noise": problem.noises}
        digests: list[str] = []
        for op, args, data in formula.nodes:
            if op == "input" and data[0] in named:
                signal = named[data[0]][data[1]]
                span = (signal.low, signal.high) if data[0] == "uncertain" else ()
                data = (data[0], signal.name, signal.unit, span)
            operands = [digests[arg] for arg in args]
            digests.append(
                _digest(op, data, sorted(operands) if op in ("add", "mul") else operands)
            )
        return [digests[node] for node in formula.outputs[0][1]]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
