"""The estimator's gain: from a factorised Kalman filter, or constant."""

from functools import cached_property
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.loop.stages import Field, Ports
from vglgen.problem import Filter

_FLOOR, _CEILING = 1e-10, 100.0  # on a variance, in squared sizes


class Factors(NamedTuple):
    """The covariance `U diag(d) Uᵀ`, with ones on the diagonal of the upper triangle `U`."""

    u: ca.SX
    d: ca.SX


class FactorisedKalman:
    """Thornton's and Bierman's steps, which keep every variance positive in any precision."""

    def __init__(self, design: Filter) -> None:
        self.design, self.n = design, len(design.sizes)
        self._squares = np.array(design.sizes) ** 2
        self._upper = [(i, j) for j in range(self.n) for i in range(j)]
        self.fields = [
            Field(
                "variances",
                "D of the covariance U D U'",
                tuple(f"D[{i}]" for i in range(self.n)),
                False,
            ),
            Field(
                "couplings",
                "and U, above its diagonal",
                tuple(f"U[{i},{j}]" for i, j in self._upper),
                False,
            ),
        ]

    def start(self) -> Ports:
        return self.stored(self._first)

    def stored(self, factors: Factors) -> Ports:
        couplings = column(*(factors.u[i, j] for i, j in self._upper))
        return {"variances": factors.d} | ({"couplings": couplings} if self._upper else {})

    def predicted(self, ports: Ports, slopes: ca.SX, going: ca.SX) -> Factors:
        """By weighted Gram-Schmidt on the rows of `[F U, G]`."""
        last, noise = ca.SX.eye(self.n), ca.sparsify(ca.DM(self.design.noise))
        for k, (i, j) in enumerate(self._upper):
            last[i, j] = ports["couplings"][k]
        rows = ca.vertsplit(ca.horzcat(slopes @ last, noise))
        weights = column(ports["variances"], np.ones(noise.size2())).T
        u, d = ca.SX.eye(self.n), ca.SX.zeros(self.n)
        for j in reversed(range(self.n)):
            weighted = rows[j] * weights
            d[j] = ca.dot(weighted, rows[j]) + _FLOOR * self._squares[j]
            inverse = 1 / d[j]
            for i in range(j):
                u[i, j] = ca.dot(rows[i], weighted) * inverse
                rows[i] = rows[i] - u[i, j] * rows[j]
        going = ca.logic_and(going, ca.sum1(d / self._squares) < 1e30)
        for i, j in self._upper:
            u[i, j] = ca.if_else(going, u[i, j], self._first.u[i, j])
        return Factors(u, ca.if_else(going, ca.fmin(d, _CEILING * self._squares), self._first.d))

    def variance(
        self, factors: Factors, sensor: int, slope: ca.SX, silence: ca.SX, going: ca.SX
    ) -> ca.SX:
        return ca.dot((factors.u.T @ slope) ** 2, factors.d) + self.design.variances[sensor]

    def corrected(
        self,
        factors: Factors,
        sensor: int,
        slope: ca.SX,
        used: ca.SX,
        widening: ca.SX,
        going: ca.SX,
    ) -> tuple[ca.SX, Factors]:
        """The gain, and the covariance after it. One that is not `used` has no slope."""
        u, reach = ca.SX(factors.u), factors.u.T @ (slope * used)
        d = ca.fmin(factors.d * widening, ca.fmax(factors.d, _CEILING * self._squares))
        gain, total = ca.densify(d * reach), ca.SX(self.design.variances[sensor])
        for j in reach.sparsity().row():
            before, total, own = total, total + reach[j] * gain[j], ca.SX(gain[j])
            d[j] *= before / total
            share = reach[j] / before
            for i in range(j):
                u[i, j], gain[i] = u[i, j] - share * gain[i], gain[i] + u[i, j] * own
        return gain * (1 / total), Factors(u, d)

    @cached_property
    def _first(self) -> Factors:
        lower = np.linalg.cholesky(np.flip(self.design.first))
        roots = np.diag(lower)
        return Factors(ca.SX(np.flip(lower / roots)), column(roots[::-1] ** 2))


class ConstantGain:
    """The same steps with no covariance to keep."""

    fields: list[Field] = []

    def __init__(self, design: Filter) -> None:
        self.design = design

    def start(self) -> Ports:
        return {}

    def stored(self, factors: Any) -> Ports:
        return {}

    def predicted(self, ports: Ports, slopes: ca.SX, going: ca.SX) -> Any:
        return None

    def variance(
        self, factors: Any, sensor: int, slope: ca.SX, silence: ca.SX, going: ca.SX
    ) -> ca.SX:
        return self.design.innovations[sensor] * (1 + silence) ** 2

    def corrected(
        self, factors: Any, sensor: int, slope: ca.SX, used: ca.SX, widening: ca.SX, going: ca.SX
    ) -> tuple[ca.SX, Any]:
        first, steady = (column(np.array(gains)[:, sensor]) for gains in self.design.gains)
        return ca.if_else(ca.logic_and(going, widening <= 1), steady, first), None
