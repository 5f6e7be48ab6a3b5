"""A Jacobian that is only multiplied, so that its cost does not grow with its size."""

from dataclasses import dataclass, replace

import casadi as ca

from vglgen.compiler.symbolic import operation_count
from vglgen.compiler.trace import Trace

_MOST_FOR_ENTRIES = 2000  # rows times operations


@dataclass(frozen=True)
class Jacobian:
    """`∂outputs/∂wrt` as the left side of `@`. Each column of a product takes one sweep."""

    trace: Trace
    outputs: ca.SX
    wrt: ca.SX
    transposed: bool = False

    @property
    def T(self) -> "Jacobian":
        return replace(self, transposed=not self.transposed)

    def __matmul__(self, matrix: ca.SX) -> ca.SX:
        trace, outputs, wrt = self.trace, self.outputs, self.wrt
        if not self.transposed:
            # `Jᵀ s` is linear in `s`, so a sweep back through it gives `J v` and does not read `s`.
            seeds = trace.symbols(trace.graph.input("Jacobian seed", outputs.numel()))
            outputs, wrt = trace.gradient(outputs, wrt, seeds), seeds
        return ca.horzcat(*(trace.gradient(outputs, wrt, v) for v in ca.horzsplit(ca.SX(matrix))))


def multiplied_jacobian(trace: Trace, outputs: ca.SX, wrt: ca.SX) -> ca.SX | Jacobian:
    """A small one is written out, since its constant entries then fold away."""
    if outputs.numel() * operation_count(outputs) <= _MOST_FOR_ENTRIES:
        return trace.jacobian(outputs, wrt)
    return Jacobian(trace, trace.symbols(trace.nodes(outputs)), wrt)
