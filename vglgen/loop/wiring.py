"""How a controller connects to a plant from another model file: signal by signal, by name."""

import math
from dataclasses import dataclass
from functools import cached_property

from vglgen.errors import InputError
from vglgen.problem import Problem, Signal


@dataclass(frozen=True)
class Wiring:
    """The plant may have further states, parameters and uncertain values, in any order."""

    own: Problem
    plant: Problem

    def __post_init__(self) -> None:
        if not math.isclose(self.own.dt, self.plant.dt, rel_tol=1e-9):
            raise InputError(
                f"The plant has dt = {self.plant.dt:g}, but the controller runs every "
                f"{self.own.dt:g}. Give the plant the same dt, with substeps for a finer step."
            )
        _places(self.own.controls, self.plant.controls, "control", "controller", "plant")
        _ = self.controls, self.parameters

    @cached_property
    def states(self) -> list[int]:
        """Where the plant has each of the controller's states. An estimator needs none of them."""
        return _places(self.own.states, self.plant.states, "state", "controller", "plant")

    @cached_property
    def sensors(self) -> list[int]:
        return _places(self.own.sensors, self.plant.sensors, "sensor", "controller", "plant")

    @cached_property
    def parameters(self) -> list[int]:
        """Where the plant's parameters and previews have what the controller is told."""
        own, plant = self.own.given, self.plant.parameters
        rows = _places(own, plant, "parameter", "controller", "plant")
        return rows + [self.plant.place(rows[i], lead) for i, lead in self.own.previews]

    @cached_property
    def controls(self) -> list[int]:
        """Where the controller has each of the plant's controls."""
        return _places(self.plant.controls, self.own.controls, "control", "plant", "controller")


def _places(
    needed: tuple[Signal, ...], offered: tuple[Signal, ...], kind: str, needer: str, other: str
) -> list[int]:
    places = {signal.name: i for i, signal in enumerate(offered)}
    for signal in needed:
        if signal.name not in places:
            raise InputError(
                f"The {needer} has the {kind} '{signal.name}', but the {other} has only: "
                f"{', '.join(places) or 'none'}. Signals are matched by name, so declare the same."
            )
        unit = offered[places[signal.name]].unit
        if signal.unit and unit and unit != signal.unit:
            raise InputError(
                f"The {needer} has '{signal.name}' in {signal.unit}, but the {other} has it in "
                f"{unit}. Use one unit in both."
            )
    return [places[signal.name] for signal in needed]
