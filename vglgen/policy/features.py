"""What a network sees: the state, memory, parameters and the user's features, scaled to ±1."""

import itertools
import math

import casadi as ca
import numpy as np

from vglgen.analysis.prior import Prior
from vglgen.analysis.scales import Scales, middle_and_spread
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.system import System


class Features:
    """With a `prior` whose resting point moves, the state is taken relative to that point."""

    def __init__(self, system: System, scales: Scales, prior: Prior | None = None) -> None:
        problem = system.problem
        s, _, context, _ = system.symbols()
        p = context[: system.np, 0]
        relative, middles, spreads = s, scales.middle, scales.spread
        if prior and prior.follows_parameters:
            relative = prior.error(s, p)
            (errors,) = Batched([s, context], [relative])(scales.states, scales.contexts)
            middles, spreads = middle_and_spread(errors)
            spreads = np.where(spreads > 0, spreads, scales.spread)
        rows = []
        for i in problem.relevant + list(range(system.nx, system.ns)):
            period = problem.states[i].period if i < system.nx else None
            if period:
                rows += [turn(relative[i] * (2 * math.pi / period)) for turn in (ca.sin, ca.cos)]
            else:
                rows.append(_scaled(relative[i], middles[i], spreads[i]))
        for i, parameter in enumerate(problem.parameters):
            low, high = parameter.low, parameter.high
            rows += [_scaled(p[i], (low + high) / 2, (high - low) / 2)] if high > low else []
        extras = problem("features", **system.signals(s, context))
        (samples,) = Batched([s, context], [extras])(scales.states, scales.contexts)
        middles, spreads = middle_and_spread(np.nan_to_num(samples))
        spreads = np.where(spreads > 0, spreads, np.ptp(samples, axis=1) / 2)
        for extra, middle, spread in zip(extras.nonzeros(), middles, spreads, strict=True):
            rows.append(_scaled(extra, middle, spread or abs(middle) or 1.0))
        self.system, self.size = system, len(rows) + outlook(system, p).numel()
        self._function = ca.Function("features", [s, p], [column(*rows)])

    def __call__(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        return trace.label(
            "feature",
            column(self._function(seen, p[: self.system.np, 0]), outlook(self.system, p)),
            "The network's inputs, of order 1",
        )


def outlook(system: System, p: ca.SX) -> ca.SX:
    """A preview in few numbers of order 1: its means over spans that double in length."""
    problem, means = system.problem, []
    leads = column(p, ca.SX.zeros(len(problem.previews)))
    for row, signal in enumerate(problem.parameters):
        ends = sorted(
            {0, *(min(2**k, signal.preview) for k in range(signal.preview.bit_length() + 1))}
        )
        for first, last in itertools.pairwise(ends):
            size = min((signal.rate or 0) * last, (signal.high - signal.low) / 2)
            total = sum(leads[problem.place(row, k + 1)] for k in range(first, last))
            means.append(total * (1 / (size * (last - first))))
    return column(*means)


def _scaled(value: ca.SX, middle: float, spread: float) -> ca.SX:
    return (value - float(middle)) * float(1 / spread)
