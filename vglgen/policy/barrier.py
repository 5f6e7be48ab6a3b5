"""State constraints inside the greedy step, where the command moves them at once.

Each is one row `g(s, u) <= 0` on the first state that the command reaches. The command is moved
onto the rows by the least distance that the critic's curvature measures, within its own limits.
"""

import casadi as ca
import numpy as np

from vglgen.analysis.constraints import TOLERANCE, reached_at_once
from vglgen.analysis.scales import Scales
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, operation_count
from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import clip
from vglgen.loop.system import System
from vglgen.problem import ranges

_NEWTON_STEPS = 3
_ROUNDING = 1e-3  # of a margin: a loop that rests on its limit would cross it by rounding
_MOST_BACK_OFF = 0.25  # of a constraint's typical margin
_STAGE = "The constraints that the command reaches at once"


class Barrier:
    """`rows` are the constraints that it keeps: those that take at most `operations` each."""

    def __init__(self, system: System, scales: Scales, operations: int) -> None:
        self.system, self.scales, problem = system, scales, system.problem
        self.rows: list[int] = []
        reached = reached_at_once(system) if operations else []
        if not reached or (problem.delay + 1) * problem.operations > 20 * operations:
            return
        s, u, context, noise = system.symbols()
        state = s
        for _ in range(problem.delay + 1):
            before, state = state, system.advance(state, u, context, noise, windup=True)[0]
        mixed = system.constraints(s, u, s, context)
        first, last = (system.constraints(before, u, end, context) for end in (before, state))
        between = system.constraints_between(before, u, context, noise, 2)
        inputs, p, rows = [s, u, context, noise], context[: system.np, 0], []
        for i in reached:
            direct = ca.depends_on(mixed[i], u)
            margin, value = scales.constraints[i], mixed[i] if direct else last[i]
            back_off = self._back_off(value, inputs) + _ROUNDING * margin
            # Where the path bulges between the samples, a step closes only two thirds of the gap.
            for share, values in () if direct else between[(len(between) - 1) // 2 :][:1]:
                bulge = values[i] - first[i] - share * (last[i] - first[i])
                if self._largest(bulge, value, inputs) > TOLERANCE * margin:
                    value, back_off = 1.5 * value - 0.5 * first[i], 1.5 * back_off
            own = ca.Function("row", inputs, [(value + back_off) / margin])(
                s, u, *system.nominal(p)
            )
            affordable = operations * (4 if _is_linear(own, column(s, u)) else 1)
            if back_off <= _MOST_BACK_OFF * margin and operation_count(own) <= affordable:
                self.rows.append(i)
                rows.append(own)
        if rows:
            values = column(*rows)
            self._rows = ca.Function("barrier", [s, u, p], [values, ca.jacobian(values, u)])
            self._steps = 1 if _is_linear(values, u) else _NEWTON_STEPS

    def turned(self, seen: ca.SX, p: ca.SX, aim: ca.SX, curvature: np.ndarray) -> ca.SX:
        """The best command on the rows if it had no limits. With one control, `kept` does that."""
        if not self.rows or self.system.nu == 1:
            return aim
        at = clip(aim, *self.system.box(seen))
        values, slopes = self._rows(seen, at, p)
        for k in range(values.numel()):
            slope = slopes[k, :].T
            way = np.linalg.inv(curvature) @ slope
            excess = ca.fmax(values[k] + ca.dot(slope, aim - at), 0)
            aim = aim - ca.if_else(ca.dot(slope, way) > 0, excess / ca.dot(slope, way), 0) * way
        return aim

    def kept(self, trace: Trace, seen: ca.SX, p: ca.SX, wanted: ca.SX) -> ca.SX:
        """The nearest command that keeps each row, or else the one that comes nearest to it."""
        if not self.rows:
            return wanted
        low, high = self.system.box(seen)
        u, sizes = clip(wanted, low, high), self.scales.command_spread**2
        for _ in range(self._steps):
            at, (values, slopes) = u, self._rows(seen, u, p)
            for k in range(values.numel()):
                slope = slopes[k, :].T
                for _ in range(slope.nnz()):  # each pass takes one more control to its limit
                    free = ca.if_else(slope > 0, u > low, u < high)
                    way = ca.if_else(free, slope * sizes, 0)
                    excess, reach = values[k] + ca.dot(slope, u - at), ca.dot(slope, way)
                    stride = ca.if_else(ca.logic_and(excess > 0, reach > 1e-12), excess / reach, 0)
                    u = clip(u - stride * way, low, high)
        return trace.label("safe", u, _STAGE)

    def _back_off(self, value: ca.SX, inputs: list[ca.SX]) -> float:
        """How far hidden values, noise and the sensors' errors can move a row."""
        system, (s, _, context, noise) = self.system, inputs
        low, high = ranges(system.problem.uncertain)
        hidden = ca.jacobian(value, context[system.np : system.penalty.start, 0])
        sensors = np.array(
            [3 * state.std + state.resolution / 2 for state in system.problem.states]
        )
        moves = ca.fabs(hidden) @ column((high - low) / 2)
        moves += ca.fabs(ca.jacobian(value, system.split(s)["x"])) @ sensors
        return self._largest(moves + 3.5 * ca.norm_2(ca.jacobian(value, noise)), value, inputs)

    def _largest(self, size: ca.SX, value: ca.SX, inputs: list[ca.SX]) -> float:
        """Over the sampled states that are nearest to the limit, where it matters."""
        scales, rng = self.scales, np.random.default_rng(0)
        pushes = rng.uniform(-1, 1, (self.system.nu, scales.states.shape[1]))
        commands = scales.command_middle[:, None] + scales.command_spread[:, None] * pushes
        (sizes,), (values,) = Batched(inputs, [size, value])(
            scales.states, commands, scales.contexts, np.zeros(self.system.nw)
        )
        return float(
            np.nan_to_num(abs(sizes))[np.argsort(abs(values))[: len(values) // 10 + 1]].max()
        )


def _is_linear(values: ca.SX, symbols: ca.SX) -> bool:
    """Piece by piece, as `fabs` is."""
    slopes = ca.jacobian(values, symbols)
    return ca.jacobian(column(*slopes.nonzeros()), symbols).is_zero()
