"""The signals declared so far, and the checks that an expression uses them rightly."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.compiler.symbolic import column, to_formula
from vglgen.errors import InputError
from vglgen.limits import LIMITS, whole_number
from vglgen.model import arguments
from vglgen.model.blame import Fault, Stack, here
from vglgen.problem import INPUTS, Signal

_KINDS = {
    "x": "state",
    "u": "control",
    "p": "parameter",
    "uncertain": "uncertain value",
    "noise": "noise",
    "clock": "clock",
    "previous": "previous command",
    "integral": "integral",
}


class Signals:
    """Scalar signals and their symbols, by the formula input that they belong to."""

    def __init__(self) -> None:
        self.declared: dict[str, list[Signal]] = {role: [] for role in INPUTS}
        self._symbols: dict[str, list[ca.SX]] = {role: [] for role in INPUTS}
        self._places: dict[int, tuple[str, int]] = {}
        self._names: set[str] = set()
        self.sensors: list[Signal] = []
        self._expressions: list[tuple[str, ca.SX]] = []
        self.stacks: dict[str | tuple[str, int], Stack] = {"": here()}  # by a `Fault`'s subject

    def declare(self, role: str, name: Any, size: int, unit: Any = "", **fields: Any) -> ca.SX:
        """Add a vector of signals. Each of `fields` is None, or has one value per element."""
        if not isinstance(name, str) or not name.strip() or not isinstance(unit, str):
            raise InputError(f"A {_KINDS[role]}'s name and unit must be text: {name!r}, {unit!r}.")
        names = [name] if size == 1 else [f"{name}[{i}]" for i in range(size)]
        if self._names & {name, *names}:
            raise InputError(f"The name '{name}' is declared twice. Give each signal its own.")
        if len(self.declared[role]) + size > LIMITS["signals of one kind"]:
            raise InputError(
                f"A model may have at most {LIMITS['signals of one kind']} {_KINDS[role]}s."
            )
        self._names |= {name, *names}
        self.stacks |= dict.fromkeys(names, here())
        for i, text in enumerate(names):
            values = {key: float(value[i]) for key, value in fields.items() if value is not None}
            symbol = ca.SX.sym(text)
            self._places[symbol.element_hash()] = (role, len(self.declared[role]))
            self.declared[role].append(Signal(text, unit, **values))  # type: ignore[arg-type]
            self._symbols[role].append(symbol)
        return column(*self._symbols[role][-size:])

    def amend(self, role: str, index: int, **fields: Any) -> None:
        self.declared[role][index] = replace(self.declared[role][index], **fields)

    def declare_sensor(self, name: Any, size: int, unit: Any, **fields: Any) -> None:
        """A sensor is no symbol, so it may have the name of the state that it reads."""
        apart = Signals()
        apart._names = {
            text for sensor in self.sensors for text in (sensor.name, sensor.name.partition("[")[0])
        }
        apart.declare("x", name, size, unit, **fields)
        self.sensors += apart.declared["x"]
        whole_number(len(self.sensors), "signals of one kind", what="The number of sensors")
        self.stacks["sensors", 0] = here()

    def symbols(self, role: str) -> ca.SX:
        return column(*self._symbols[role])

    def inputs(self) -> dict[str, ca.SX]:
        return {role: self.symbols(role) for role in INPUTS}

    def find(self, symbols: Any, roles: Collection[str], what: str) -> list[tuple[str, int]]:
        """The role and index of each element, which must be a declared symbol itself."""
        elements = arguments.expression(symbols, None, what).nonzeros()
        places = [self._places.get(element.element_hash(), ("", 0)) for element in elements]
        if not places or any(role not in roles for role, _ in places):
            kinds = " or ".join(_KINDS[role] for role in roles)
            raise InputError(
                f"{what} must be a {kinds} of this model, not {arguments.shown(symbols)}. "
                "If its variable was assigned to, give that expression a new name."
            )
        return places

    def checked(
        self, value: Any, size: int | None, what: str, roles: Collection[str] = INPUTS
    ) -> ca.SX:
        """The value as a column, if it uses only these roles."""
        result = arguments.expression(value, size, what)
        _check_operations(result)
        for symbol in ca.symvar(result):
            if symbol.element_hash() not in self._places:
                raise InputError(
                    f"{what} uses the symbol '{symbol}', which this model did not declare. "
                    "Declare it with model.state, control, parameter or uncertain."
                )
            role, _ = self._places[symbol.element_hash()]
            if role not in roles:
                allowed = ", ".join(f"{_KINDS[role]}s" for role in roles)
                raise InputError(
                    f"{what} uses the {_KINDS[role]} '{symbol}', but may only use: {allowed}."
                )
        self.stacks["expression", len(self._expressions)] = here()
        self._expressions.append((what, result))
        return result

    def formulas(self, values: Mapping[str, ca.SX]) -> dict[str, Formula]:
        """The finished expressions as formulas, if they can become C."""
        _check_operations(column(*values.values()))
        try:
            return {key: self._formula(value, "The model", key) for key, value in values.items()}
        except InputError:
            # Declarations share much, so they are converted one by one only to find the culprit.
            for index, (what, value) in enumerate(self._expressions):
                try:
                    self._formula(value, what)
                except InputError as error:
                    raise Fault(str(error), ("expression", index)) from error
            raise

    def _formula(self, value: ca.SX, what: str, name: str = "value") -> Formula:
        formula = to_formula(self.inputs(), {name: value})
        if any(node.op == "const" and math.isnan(node.data) for node in formula.nodes):
            raise InputError(
                f"{what} contains a NaN. Look for 0/0, the root of a negative, or a symbol given "
                "to the math module, as in math.sin(x), where casadi.sin is needed."
            )
        return formula


def _check_operations(value: ca.SX) -> None:
    count, limit = ca.n_nodes(value), LIMITS["operations per step"]
    if count > limit:
        raise InputError(
            f"The model has at least {count:,} operations, and the limit is {limit:,}. Simplify it."
        )


def vector_size(size: Any, name: Any) -> int:
    return whole_number(size, "signals of one kind", what=f"The size of '{name}'")


def optional(value: Any, size: int, what: str) -> np.ndarray | None:
    return None if value is None else arguments.positive(value, size, what)
