"""The hard limits on commands: bounds, rates, discs, levels and their dwell."""

import itertools
import math

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column
from vglgen.problem import Disc, Problem, Signal, ranges


def clip(value: ca.SX, low: ca.SX | np.ndarray | float, high: ca.SX | np.ndarray | float) -> ca.SX:
    """Unlike `fmin` and `fmax`, this lets a NaN through, so that it can be seen and flagged."""
    ones = ca.SX.ones(value.numel())
    elements = []
    for v, lo, hi in zip(*(column(a * ones).nonzeros() for a in (value, low, high)), strict=True):
        v = v if lo.is_minus_inf() else ca.if_else(v < lo, lo, v)
        elements.append(v if hi.is_inf() else ca.if_else(v > hi, hi, v))
    return column(*elements)


class Actuators:
    """With a `dtype`, the limits are drawn in by enough to hold exactly in that precision."""

    def __init__(self, problem: Problem, dtype: type[np.floating] | None = None) -> None:
        self.discs, self.controls = problem.discs, problem.controls
        self.rates = [control.rate for control in problem.controls]
        self.low, self.high = ranges(problem.controls)
        self._rounding = float(np.finfo(dtype).eps) if dtype else 0.0
        if dtype:
            self.low, self.high = -_round_down(-self.low, dtype), _round_down(self.high, dtype)

    @property
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        """The smallest box around everything that may be commanded."""
        reach = np.full(len(self.low), math.inf)
        for disc in self.discs:
            reach[list(disc.controls)] = disc.radius
        return np.maximum(self.low, -reach), np.minimum(self.high, reach)

    def box(self, previous: ca.SX | None) -> tuple[ca.SX, ca.SX]:
        """The bounds on this step's command, given a previous one that lay within them."""
        low, high = column(self.low), column(self.high)
        for i, rate in enumerate(self.rates):
            if rate is not None and previous is not None:
                step = rate
                if self._rounding:
                    step = ca.fmax(rate - 2 * self._rounding * (ca.fabs(previous[i]) + rate), 0)
                low[i] = ca.fmax(previous[i] - step, low[i])
                high[i] = ca.fmin(previous[i] + step, high[i])
        return low, high

    def limit(self, u: ca.SX, previous: ca.SX | None = None, wait: ca.SX | None = None) -> ca.SX:
        """A command within every limit: `u` itself, if it already is."""
        low, high = self.box(previous)
        wanted, u = u, clip(u, low, high)
        waits = iter(() if wait is None else wait.nonzeros())
        for i, control in enumerate(self.controls):
            last, left = (
                None if previous is None else previous[i],
                next(waits, None) if control.dwell > 1 else None,
            )
            if control.levels:
                u[i] = _nearest_level(wanted[i], control, last)
                u[i] = u[i] if left is None else ca.if_else(left > 0.5, last, u[i])
        for disc in self.discs:
            rows = list(disc.controls)
            rated = previous is not None and any(self.rates[i] is not None for i in rows)
            inside = np.clip(0, self.low[rows], self.high[rows])
            anchor = previous[rows] if previous is not None and rated else column(inside)
            u[rows] = self._into_disc(u[rows], anchor, disc, low[rows], high[rows])
        return u

    def free_count(self, u: ca.SX, previous: ca.SX | None) -> ca.SX:
        """In how many directions the command is not held by a limit."""
        low, high = self.box(previous)
        count = ca.SX(0)
        for i, width in enumerate(self.high - self.low):
            ends = [abs(end) for end in (self.low[i], self.high[i]) if math.isfinite(end)]
            margin = 1e-5 * (width if math.isfinite(width) else max(ends, default=0))
            margin = max(margin, 1e-3 * (self.rates[i] or 0))
            inside = ca.logic_and(u[i] > low[i] + margin, u[i] < high[i] - margin)
            count += 1 if self.controls[i].levels else inside  # a relay is always at an end
        for disc in self.discs:
            count -= ca.sumsqr(u[list(disc.controls)]) > (1 - 1e-4) * disc.radius**2
        return count

    def saturated(self, u: np.ndarray) -> np.ndarray:
        """Which controls of a steady command lie on a bound or a disc."""
        low, high = self.extent
        margin = 1e-4 * np.where(np.isfinite(high - low), high - low, np.maximum(abs(u), 1e-3))
        found = (u <= low + margin) | (u >= high - margin)
        for disc in self.discs:
            rows = list(disc.controls)
            found[rows] |= np.linalg.norm(u[rows]) > (1 - 1e-4) * disc.radius
        return found

    def _into_disc(self, u: ca.SX, anchor: ca.SX, disc: Disc, low: ca.SX, high: ca.SX) -> ca.SX:
        """Shrink towards the centre; if that leaves the box, back off towards a feasible anchor."""
        slack = (len(disc.controls) + 4) * self._rounding
        aim, allowed = disc.radius * (1 - 2 * slack), disc.radius * (1 - slack)
        length = ca.norm_2(u / disc.radius)
        u = clip(
            ca.if_else(length * disc.radius > aim, u * (aim / disc.radius) / length, u), low, high
        )
        if not anchor.is_zero():
            way = u - anchor
            a, b, c = ca.sumsqr(way), ca.dot(anchor, way), ca.sumsqr(anchor) - aim**2
            share = (ca.sqrt(ca.fmax(b * b - a * c, 0)) - b) / a
            u = ca.if_else(share < 1, clip(anchor + ca.fmax(share, 0) * way, low, high), u)
        return ca.if_else(ca.sumsqr(u) > allowed**2, anchor, u) if slack else u


def _nearest_level(wanted: ca.SX, control: Signal, previous: ca.SX | None) -> ca.SX:
    """Among those that its rate lets it reach. A tie goes to the lower."""
    chosen = ca.SX(control.levels[0])
    for below, level in itertools.pairwise(control.levels):
        rises = wanted > (below + level) / 2
        if control.rate is not None and previous is not None:
            reach = control.rate * (1 + 1e-5)
            rises = ca.logic_or(
                ca.logic_and(rises, level - previous <= reach), previous - below > reach
            )
        chosen = ca.if_else(rises, level, chosen)
    return chosen


def _round_down(values: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    with np.errstate(over="ignore"):
        nearest = values.astype(dtype)
    return np.where(nearest > values, np.nextafter(nearest, dtype(-np.inf)), nearest).astype(float)
