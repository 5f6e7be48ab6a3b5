"""A model as it was declared, frozen into plain data."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.compiler.symbolic import to_function

Integrator = Literal["rk4", "euler"]
Fallback = Literal["hold", "rest"] | tuple[float, ...]

# Every formula takes these inputs.
INPUTS = ("x", "u", "p", "uncertain", "noise", "clock", "previous", "integral")
_LARGEST_INLINED = 1500  # operations


@dataclass(frozen=True)
class Signal:
    """One scalar signal. `low` and `high` are a start range, bounds or a parameter's range."""

    name: str
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    period: float | None = None  # states
    continuous: bool = False  # states: the dynamics give a derivative
    std: float = 0.0  # noises, and the sensors of states
    resolution: float = 0.0  # the sensors of states
    rate: float | None = None  # controls
    initial: float | None = None  # controls


@dataclass(frozen=True)
class Disc:
    """A hard limit on the Euclidean norm of some controls."""

    controls: tuple[int, ...]
    radius: float


@dataclass(frozen=True, eq=False)
class Problem:
    """`formulas` holds, each as a function of `INPUTS`:

    dynamics                     each state's derivative or next value
    cost, cost_rate, terminal_cost
    stops, stop_costs            an episode stops where an entry of `stops` falls to zero
    constraints                  soft limits, met where they are at most zero
    errors                       what each integral sums
    targets                      zero at the resting point
    features                     the user's own network inputs
    start                        the start state, where `x` is a uniform draw from the ranges
    resting_input                a function of `p`; mid-range until a resting point is found
    """

    name: str
    dt: float
    horizon: int
    discount: float
    integrator: Integrator
    substeps: int
    delay: int
    states: tuple[Signal, ...]
    controls: tuple[Signal, ...]
    parameters: tuple[Signal, ...]
    uncertain: tuple[Signal, ...]
    noises: tuple[Signal, ...]
    integrals: tuple[Signal, ...]
    timed: bool
    strict_stops: tuple[bool, ...]
    discs: tuple[Disc, ...]
    fallback: Fallback
    starts: tuple[tuple[float, ...], ...]
    formulas: dict[str, Formula]
    description: str = ""
    time_unit: str = "s"  # only a label

    def __call__(self, formula: str, **inputs: ca.SX) -> ca.SX:
        """Apply one of the formulas. Inputs that are left out are zero."""
        return self._functions[formula](*(inputs.get(name, 0) for name in INPUTS))

    def size(self, formula: str) -> int:
        return len(self.formulas[formula].outputs[0][1])

    def reads(self, name: str) -> bool:
        return any(formula.reads(name) for formula in self.formulas.values())

    @cached_property
    def _functions(self) -> dict[str, ca.Function]:
        return {
            name: to_function(f, inlined=name != "dynamics" or len(f.nodes) <= _LARGEST_INLINED)
            for name, f in self.formulas.items()
        }


def ranges(signals: tuple[Signal, ...]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([s.low for s in signals]), np.array([s.high for s in signals])


def middles(signals: tuple[Signal, ...]) -> np.ndarray:
    """The middle of each range or, where it is open, the point in it nearest to zero."""
    return np.array(
        [
            (s.low + s.high) / 2 if math.isfinite(s.high - s.low) else min(max(0.0, s.low), s.high)
            for s in signals
        ]
    )
