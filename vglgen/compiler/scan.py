"""Describing a computation over rows (episodes or samples) and steps.

    carries start  ─►  forward steps  ─►  backward carries start  ─►  backward steps  ─►  results

Inside a loop a carry's symbols mean its value at the start of the step; after the loop they mean
its final value. A backward step may read anything of the matching forward step.
"""

from dataclasses import dataclass, field
from typing import Literal

import casadi as ca

from vglgen.compiler.trace import Trace

Extent = Literal["shared", "row", "step"]


@dataclass
class Port:
    """An array that crosses into or out of the kernel."""

    name: str
    extent: Extent
    nodes: list[int]


@dataclass
class Carry:
    backward: bool
    nodes: list[int]
    first: list[int]
    following: list[int] = field(default_factory=list)


class Scan(Trace):
    """A trace with loops. `Kernel` compiles it. Arrays have their rows on the last axis."""

    def __init__(self) -> None:
        super().__init__()
        self.reads: list[Port] = []
        self.writes: list[Port] = []
        self.carries: list[Carry] = []
        self.running: int | None = None
        self._kept: set[str] = set()

    def shared(self, name: str, size: int = 1) -> ca.SX:
        """An input of shape (size,), the same for every row."""
        return self._read(name, "shared", size)

    def row(self, name: str, size: int = 1) -> ca.SX:
        """An input of shape (size, rows)."""
        return self._read(name, "row", size)

    def stream(self, name: str, size: int = 1) -> ca.SX:
        """An input of shape (steps, size, rows)."""
        return self._read(name, "step", size)

    def carry(self, first: ca.SX | float, backward: bool = False) -> ca.SX:
        nodes = self.nodes(first)
        name = f"carry{len(self.carries)}"
        symbols = self.input(name, len(nodes))
        self.carries.append(Carry(backward, self.inputs[name], nodes))
        return symbols

    def advance(self, carry: ca.SX, following: ca.SX) -> None:
        """Give the value that a carry has in the next step of its loop."""
        nodes = self.nodes(carry)
        for candidate in self.carries:
            if candidate.nodes == nodes:
                candidate.following = self.nodes(following)

    def run_while(self, condition: ca.SX) -> None:
        """Let the loop end early, once this condition on the carries fails in all nearby rows."""
        (self.running,) = self.nodes(condition)

    def record(self, name: str, value: ca.SX) -> None:
        """An output of shape (steps, size, rows). Steps that were skipped hold zeros."""
        self._write(name, "step", value)

    def result(self, name: str, value: ca.SX) -> None:
        """An output of shape (size, rows), computed after both loops."""
        self._write(name, "row", value)

    def kept(self, name: str, size: int = 1) -> ca.SX:
        """An input of shape (size, rows), which a `result` of the same name overwrites."""
        self._kept.add(name)
        return self.carry(self.row(name, size))  # so that it is read before anything is written

    def _write(self, name: str, extent: Extent, value: ca.SX) -> None:
        self.writes.append(Port(name, extent, self.nodes(value)))
        if name not in self._kept:
            self._check_unique(name)

    def _check_unique(self, name: str) -> None:
        if sum(port.name == name for port in (*self.reads, *self.writes)) > 1:
            raise ValueError(f"Two arrays of one scan are called '{name}'")

    def _read(self, name: str, extent: Extent, size: int) -> ca.SX:
        symbols = self.input(name, size)
        self.reads.append(Port(name, extent, self.inputs[name]))
        self._check_unique(name)
        return symbols
