"""The estimator's gain: from a factorised Kalman filter, or constant."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.loop.stages import Field, Ports
from vglgen.problem import Filter

_FLOOR, _CEILING = 1e-10, 100.0  # on a variance, in squared sizes

Held = Callable[[ca.SX], ca.SX]


class Trust(NamedTuple):
    """What is made of one reading."""

    weight: ca.SX  # 0 if it is passed over, and else the widening
    widening: ca.SX  # of the covariance: 1, unless it is believed although it is far off
    afresh: ca.SX  # the prediction counts for nothing


class Factors(NamedTuple):
    """The covariance `U diag(d) Uᵀ`, with ones on the diagonal of the upper triangle `U`."""

    u: ca.SX
    d: ca.SX


class FactorisedKalman:
    """Thornton's and Bierman's steps, which keep every variance positive in any precision.

    The factors hold the estimates in some `order`, which changes only the work that they take.
    """

    def __init__(self, design: Filter, order: Sequence[int]) -> None:
        self.design, self.n, self.order = design, len(design.sizes), list(order)
        self._squares = np.array(design.sizes)[self.order] ** 2
        self._upper = [(i, j) for j in range(self.n) for i in range(j)]
        self.fields = [
            Field(
                "variances",
                "D of the covariance U D U'",
                tuple(f"D[{i}]" for i in self.order),
                False,
            ),
            Field(
                "couplings",
                "and U, above its diagonal",
                tuple(f"U[{order[i]},{order[j]}]" for i, j in self._upper),
                False,
            ),
        ]

    def start(self) -> Ports:
        return self._ports(self._first)

    def stored(self, factors: Factors) -> Ports:
        return self._ports(factors._replace(d=ca.fmin(factors.d, _CEILING * self._squares)))

    def predicted(self, ports: Ports, slopes: ca.SX, going: ca.SX, held: Held) -> Factors:
        """By weighted Gram-Schmidt on the rows of `[F U, G]`."""
        last, noise = ca.SX.eye(self.n), ca.sparsify(ca.DM(self.design.noise))[self.order, :]
        for k, (i, j) in enumerate(self._upper):
            last[i, j] = ports["couplings"][k]
        rows = ca.vertsplit(ca.horzcat(slopes[self.order, self.order] @ last, noise))
        weights = column(ports["variances"], np.ones(noise.size2())).T
        u, d = ca.SX.eye(self.n), ca.SX.zeros(self.n)
        for j in reversed(range(self.n)):
            weighted = rows[j] * weights
            d[j] = ca.dot(weighted, rows[j]) + _FLOOR * self._squares[j]
            for i in range(j):
                u[i, j] = ca.dot(rows[i], weighted) / d[j]
                rows[i] = rows[i] - u[i, j] * rows[j]
        going = ca.logic_and(going, ca.sum1(d) < 1e36)
        # With all computed first, the choices stand together in the C, and share one branch.
        u, d = held(u), held(d)
        for i, j in self._upper:
            u[i, j] = ca.if_else(going, u[i, j], self._first.u[i, j])
        return Factors(held(u), held(ca.if_else(going, d, self._first.d)))

    def variance(self, factors: Factors, sensor: int, slope: ca.SX, silence: ca.SX) -> ca.SX:
        reach = factors.u.T @ slope[self.order]
        return ca.dot(reach, factors.d * reach) + self.design.variances[sensor]

    def corrected(
        self, factors: Factors, sensor: int, slope: ca.SX, trust: Trust
    ) -> tuple[ca.SX, ca.SX, Factors]:
        """The gain, as a vector and its factor, and the covariance after it."""
        u, d, reach = ca.SX(factors.u), factors.d * trust.widening, factors.u.T @ slope[self.order]
        spread, total = factors.d * reach, ca.SX(self.design.variances[sensor])
        gain = ca.SX.zeros(self.n)
        for j in reach.sparsity().row():
            weighted = reach[j] * trust.weight
            before, total, gain[j] = total, total + weighted * spread[j], spread[j]
            d[j] *= before / total
            share = weighted / before
            for i in range(j):
                u[i, j], gain[i] = u[i, j] - share * gain[i], gain[i] + u[i, j] * spread[j]
        return gain[np.argsort(self.order).tolist()], trust.weight / total, Factors(u, d)

    def _ports(self, factors: Factors) -> Ports:
        couplings = column(*(factors.u[i, j] for i, j in self._upper))
        return {"variances": factors.d} | ({"couplings": couplings} if self._upper else {})

    @cached_property
    def _first(self) -> Factors:
        first = np.array(self.design.first)[np.ix_(self.order, self.order)]
        lower = np.linalg.cholesky(np.flip(first))
        roots = np.diag(lower)
        return Factors(ca.SX(np.flip(lower / roots)), column(roots[::-1] ** 2))


@lru_cache(maxsize=16)
def cheapest_order(design: Filter, moves: str, reads: str) -> tuple[int, ...]:
    """For Jacobians of these serialised sparsities: of the plant's step, and of the sensors.

    Reading is cheap with the measured states last, and predicting with the driven ones first.
    """
    slopes, sensors = (ca.SX.sym("slope", ca.Sparsity.deserialize(s)) for s in (moves, reads))

    def operations(order: Sequence[int]) -> int:
        kalman, trust = FactorisedKalman(design, order), Trust(*ca.SX.sym("trust", 3).nonzeros())
        ports = {f.name: ca.SX.sym(f.name, len(f.elements)) for f in kalman.fields}
        factors, results = kalman.predicted(ports, slopes, ca.SX(1), ca.SX), []
        for i in range(sensors.size1()):
            gain, _, factors = kalman.corrected(factors, i, sensors[i, :].T, trust)
            results.append(gain)
        return int(ca.n_nodes(column(*results, *kalman.stored(factors).values())))

    declared = range(len(design.sizes))
    read = np.diff(sensors.sparsity().colind()) > 0
    drives = np.diff(slopes.sparsity().colind()) - np.diff(slopes.T.sparsity().colind())
    keys: list[Callable[[int], Any]] = [
        lambda i: i,
        lambda i: drives[i],
        lambda i: (read[i], drives[i]),
        lambda i: (read[i], -drives[i]),
    ]
    orders = dict.fromkeys(tuple(sorted(declared, key=key)) for key in keys)
    return min(orders, key=operations)


class ConstantGain:
    """The same steps with no covariance to keep."""

    fields: list[Field] = []

    def __init__(self, design: Filter) -> None:
        self.design = design

    def start(self) -> Ports:
        return {}

    def stored(self, factors: Any) -> Ports:
        return {}

    def predicted(self, ports: Ports, slopes: ca.SX, going: ca.SX, held: Held) -> Any:
        return None

    def variance(self, factors: Any, sensor: int, slope: ca.SX, silence: ca.SX) -> ca.SX:
        return self.design.innovations[sensor] * (1 + silence) ** 2

    def corrected(
        self, factors: Any, sensor: int, slope: ca.SX, trust: Trust
    ) -> tuple[ca.SX, ca.SX, Any]:
        first, steady = (column(np.array(gains)[:, sensor]) for gains in self.design.gains)
        return ca.if_else(trust.afresh, first, steady), ca.SX(1), None
