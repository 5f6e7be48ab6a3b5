"""The resting point and its regulator as functions of the parameters."""

import math
from dataclasses import replace
from itertools import combinations_with_replacement

import casadi as ca
import numpy as np

from vglgen.analysis.resting import Rest, RestFinder
from vglgen.analysis.scales import Scales
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import clip
from vglgen.loop.system import System
from vglgen.problem import middles, ranges

_MOST_TERMS = 45
_EXACT = 1e-4  # of a signal's spread


class Polynomial:
    """The fit of the lowest degree that meets a tolerance, in parameters scaled to ±1."""

    def __init__(
        self, at: np.ndarray, values: np.ndarray, tolerance: np.ndarray | float, most_terms: int
    ):
        tolerance = np.broadcast_to(tolerance, values.shape[1:]).ravel()
        self.shape, values = values.shape[1:], values.reshape(len(values), -1) / tolerance
        self.terms: list[tuple[int, ...]] = []
        for degree in range(9):
            fresh = list(combinations_with_replacement(range(at.shape[1]), degree))
            if degree > 1 and len(self.terms) + len(fresh) > min(most_terms, len(at) // 2):
                break
            self.terms += fresh
            basis = np.column_stack([at[:, list(term)].prod(axis=1) for term in self.terms])
            coefficients = np.linalg.lstsq(basis, values)[0]
            coefficients[abs(coefficients) < 1e-3] = 0
            self.exact = bool(abs(basis @ coefficients - values).max() <= 1)
            if self.exact:
                break
        self.coefficients = coefficients * tolerance

    def __call__(self, at: ca.SX, trace: Trace | None = None) -> ca.SX:
        """With a `trace`, the powers get names for the C."""
        # A line may be followed some way past its samples; a higher degree may not.
        reach = 1 if len(self.terms[-1]) > 1 else 10
        at = clip(at, -reach, reach)
        powers: dict[tuple[int, ...], ca.SX] = {(): ca.SX(1)}
        for term in self.terms[1:]:
            power = powers[term[:-1]] * at[term[-1]]
            name = "".join(f"p{i}_" for i in term) + "term"
            powers[term] = trace.label(name, power, "The resting point") if trace else power
        flat = ca.sparsify(ca.DM(self.coefficients.T)) @ column(*powers.values())
        return ca.reshape(flat, *self.shape[::-1]).T if len(self.shape) == 2 else ca.densify(flat)


class Prior:
    """The quadratic part of a critic. `rests[0]` is for the middle of the parameters' ranges."""

    def __init__(
        self,
        system: System,
        scales: Scales,
        points: np.ndarray,
        rests: list[Rest],
        offsets: np.ndarray | None = None,
        price: float = 0.0,
    ) -> None:
        """`offsets` holds errors at which hidden values make the loop rest, one per row. `price`
        is the share that robustness adds to the cost of small motions."""
        self.system, self.points, self.rests, self.price = system, points, rests, price
        self.offsets = np.zeros((0, system.ns)) if offsets is None else offsets
        self.curvature = np.mean([rest.curvature for rest in rests], axis=0)
        self.regulated = all(rest.regulated for rest in rests)
        self.attracts = 2 * sum(rest.attracts for rest in rests) > len(rests)
        low, high = ranges(system.problem.parameters)
        self._varied = np.flatnonzero(high > low).tolist()
        self._middle, self._half = (
            ((low + high) / 2)[self._varied],
            ((high - low) / 2)[self._varied],
        )
        at = (points[:, self._varied] - self._middle) / self._half

        def fit(
            values: list[np.ndarray], tolerance: np.ndarray | float, terms: int = _MOST_TERMS
        ) -> Polynomial:
            return Polynomial(at, np.array(values), tolerance, terms)

        commands = scales.command_spread
        self._state = fit([rest.state for rest in rests], _EXACT * scales.spread)
        self._command = fit([rest.command for rest in rests], _EXACT * commands)
        pushes = [-np.linalg.solve(self.curvature, rest.slope) for rest in rests]
        self._push = fit(pushes, _EXACT * commands)
        gains = np.array([rest.gain for rest in rests])
        sizes = abs(gains * scales.spread).max(axis=(0, 2))
        self._gain = fit(
            list(gains), 1e-4 * np.outer(np.where(sizes > 0, sizes, 1), 1 / scales.spread), 10
        )
        self._preview = None
        if sources := system.moves.sources:
            effects = abs(np.array([rest.preview for rest in rests]) * (high - low)[sources])
            tolerance = 1e-3 * np.maximum(effects.max(axis=(0, 2)), 1e-3 * commands)
            self._preview = fit(
                [rest.preview for rest in rests], np.outer(tolerance, 1 / (high - low)[sources]), 3
            )
        self._cost = fit([np.array([rest.cost]) for rest in rests], _EXACT * scales.step_cost)
        fits = (self._state, self._command, self._push)
        # Whether the regulator alone holds the true optimum, so a network must not disturb it.
        self.exact = all(f.exact for f in fits) and not any(rest.constrained for rest in rests)

    @property
    def follows_parameters(self) -> bool:
        return len(self._state.terms) > 1

    def state(self, p: ca.SX) -> ca.SX:
        return self._state(self._scaled(p))

    def command(self, p: ca.SX) -> ca.SX:
        return self._command(self._scaled(p))

    def cost(self, p: ca.SX) -> ca.SX:
        """Of a step at rest. It is smoother in the parameters than the resting point is."""
        return self._cost(self._scaled(p))

    def error(self, s: ca.SX, p: ca.SX, trace: Trace | None = None) -> ca.SX:
        """The state less the resting state, the short way round where it is periodic."""
        rest = self._state(self._scaled(p), trace)
        for i, value in enumerate(rest.nonzeros() if trace else ()):
            if trace and not value.is_zero():
                name = f"resting{i}" if value.is_constant() else f"rest{i}"
                rest[i] = trace.label(name, value, "The resting point" * (not value.is_constant()))
        error = s - rest
        for i in set(range(self.system.nx)) - set(self.system.problem.relevant):
            error[i] = 0
        for i, state in enumerate(self.system.problem.states):
            if state.period:
                error[i] -= state.period * ca.floor(error[i] * (1 / state.period) + 0.5)
        return error

    def aim(self, error: ca.SX, p: ca.SX) -> ca.SX:
        """The command that minimises the quadratic cost-to-go, before any limit."""
        at = self._scaled(p)
        return (
            self.command(p)
            + self._push(at)
            + self.foresight(p)
            - ca.sparsify(self._gain(at)) @ error
        )

    def foresight(self, p: ca.SX) -> ca.SX:
        """What a preview adds to that command."""
        leads = p[self.system.np :, 0]
        if not (self._preview and leads.numel()):
            return ca.SX.zeros(self.system.nu)
        return ca.sparsify(self._preview(self._scaled(p))) @ leads

    def clipped_lqr(self, trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        """The textbook baseline, as a policy."""
        return (
            self.command(p) + self.foresight(p) - self._gain(self._scaled(p)) @ self.error(seen, p)
        )

    def _scaled(self, p: ca.SX) -> ca.SX:
        return (column(*(p[i] for i in self._varied)) - self._middle) * (1 / self._half)


def find_prior(system: System, scales: Scales) -> Prior | None:
    """None if the plant has no steady state over most of the parameters' ranges."""
    finder, parameters = RestFinder(system, scales), system.problem.parameters
    middle, (low, high) = middles(parameters), ranges(parameters)
    first = finder.search(middle)
    if first is None:
        return None
    varied = int((high > low).sum())
    points, rests = [middle], [first]
    # Chebyshev's density, denser at the ends, keeps a polynomial from swinging there.
    rng = np.random.default_rng(0)
    for count in (2 * varied + 6, 24 if varied == 1 else 120) if varied else ():
        strata = np.argsort(rng.random((count, len(middle))), axis=0)
        draws = np.cos(math.pi * strata / (count - 1))
        failures = 0
        for draw in draws[np.argsort(abs(draws).max(axis=1))]:
            p = middle + draw * (high - low) / 2
            distances = abs((np.array(points) - p) / np.where(high > low, high - low, 1)).sum(
                axis=1
            )
            near = rests[int(distances.argmin())]
            rest = finder.solve(p, np.r_[near.state[: finder.n], near.command])
            if rest is None or (first.regulated and not rest.regulated):
                failures += 1
            else:
                points.append(p)
                rests.append(replace(rest, value=np.zeros((0, 0)), hessian=np.zeros((0, 0))))
        if failures > count // 4:
            return None
        if (prior := Prior(system, scales, np.array(points), rests)).exact:
            return prior
    return Prior(system, scales, np.array(points), rests)
