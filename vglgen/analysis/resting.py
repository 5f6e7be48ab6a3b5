"""The cheapest steady state at one value of the parameters, and the regulator around it."""

from dataclasses import dataclass, field

import casadi as ca
import numpy as np

from vglgen.analysis.nlp import command_limits, ipopt
from vglgen.analysis.riccati import preview_gains, regulator
from vglgen.analysis.scales import Scales
from vglgen.analysis.smoothing import Smoothed
from vglgen.analysis.steady import SteadyStateSolver
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.system import System
from vglgen.problem import middles

_SHARP, _ROUND = 1e-4, 0.05  # widths of kinks: to place the point, and to take its curvature
_ATTEMPTS = 12
_LARGE = 3000  # operations in a step, from which the interpreter is worth building
_PULL = 1e-2  # towards the guess, which settles a choice among equally good points
_AIM = 1e6  # towards the model's targets


@dataclass(frozen=True, eq=False)
class Rest:
    """Near it, the best command minimises `½ δᵀ curvature δ + δᵀ (slope + curvature gain e)`,
    where `δ = u - command` and `e = s - state`. Without a regulator, the gain is zero."""

    state: np.ndarray
    command: np.ndarray
    cost: float
    slope: np.ndarray  # nonzero where the command rests on a limit
    gain: np.ndarray
    curvature: np.ndarray
    # The Hessians of the cost-to-go in `e`, and of a step in `(e, δ)`. A prior keeps the first's.
    value: np.ndarray
    hessian: np.ndarray
    regulated: bool  # a regulator exists
    attracts: bool  # the running cost, or a target, draws the state here
    constrained: bool  # it lies on a constraint
    # What is added to the best command, for how far each previewed value lies from the present.
    preview: np.ndarray = field(default_factory=lambda: np.zeros(0))


class RestFinder:
    """Solves `min U(s, u)` subject to `f(s, u) = s`, in units of order 1, at a fixed clock."""

    def __init__(self, system: System, scales: Scales) -> None:
        self.system, self.scales = system, scales
        self.smoothed = smoothed = Smoothed(system, scales)
        problem = system.problem
        self.n = n = system.ns - problem.timed
        self.clock = np.full(system.ns - n, 0.0 if problem.ends else problem.clock_limit)
        self.middle = np.r_[scales.middle[:n], scales.command_middle]
        self.middle[system.rows("integral")] = 0
        self.spread = np.r_[scales.spread[:n], scales.command_spread]

        z, near, tilt = (
            ca.SX.sym("z", n + system.nu),
            ca.SX.sym("near", n + system.nu),
            ca.SX.sym("tilt", n),
        )
        _, _, context, _ = smoothed.symbols()
        point = self.middle + self.spread * z
        s, u = column(point[:n], self.clock), point[n:]
        following, cost = smoothed.advance(s, u, context, ca.SX.zeros(system.nw), windup=True)
        # A state that nothing depends on may go on changing. It is drawn to the middle instead.
        self.idle = sorted(set(range(system.nx)) - set(problem.relevant))
        for i in self.idle:
            following[i] = self.middle[i]
        drift = (following - s)[:n] / self.spread[:n]
        targets = smoothed.problem("targets", u=u, **smoothed.signals(s, context))
        misses = targets / (ca.DM(ca.evalf(ca.fabs(ca.jacobian(targets, z)))) @ np.ones(z.numel()))
        soft = (
            smoothed.constraints(s, u, s, context, -column(scales.constraints)) / scales.constraints
        )
        limits = column(soft, command_limits(smoothed, s, u), -smoothed.boundaries(s, context))
        objective = cost / scales.step_cost + _AIM * ca.sumsqr(misses)
        pull = ca.SX.sym("pull")
        objective += pull * ca.sumsqr(z - near) + ca.dot(tilt, z[:n])
        # Steadiness is priced, not imposed: conserved quantities make its equations dependent.
        costate = ca.SX.sym("costate", n)
        nominal = middles(problem.parameters)
        centre = np.r_[system.central_start(nominal)[:n], scales.command_middle]
        (rows,) = Batched([z, context], [ca.sum2(ca.jacobian(drift, z) ** 2)])(
            (centre - self.middle) / self.spread,
            smoothed.widened(system.nominal_context(nominal), _ROUND, _ROUND),
        )
        self._sizes = np.sqrt(np.nan_to_num(rows[:, 0]).clip(1e-8, None))
        firmness = ca.SX.sym("firmness")
        objective += ca.dot(costate, drift) + firmness / 2 * ca.sumsqr(drift / self._sizes)
        given = column(context, pull, near, tilt, costate, firmness)
        nlp = {"x": z, "p": given, "f": objective, "g": limits}
        close = {"mu_init": 1e-7, "bound_push": 1e-8, "bound_frac": 1e-8, "mu_strategy": "monotone"}
        # By default IPOPT takes any step that nears feasibility, and so leaps into other basins.
        self._solver = ipopt(nlp, tol=1e-10, max_iter=60, theta_min_fact=1e3, **close)
        self._drift = Batched([z, context], [drift])

        hessian, slope = ca.hessian(cost / scales.step_cost + ca.dot(costate, drift), z)
        # A jump, such as friction's, is rounded off to find the point, but has no slope there.
        exact = system.advance(
            s, u, smoothed.narrowed(context), ca.SX.zeros(system.nw), windup=True
        )[0]
        for i in self.idle:
            exact[i] = self.middle[i]
        jumps = any(node.op == "sign" for node in problem.formulas["dynamics"].nodes)
        moves = ca.jacobian((exact - s)[:n] / self.spread[:n] if jumps else drift, z)
        self._local = Batched([z, context, costate], [hessian, slope, moves, soft, cost])
        self._previewed = list(dict.fromkeys(system.moves.sources))
        pushes = ca.jacobian(column(drift, slope), column(*(context[i] for i in self._previewed)))
        self._pushes = Batched([z, context, costate], [pushes])

        s, u, context, _ = system.symbols()
        cost = system.advance(s, u, context, ca.SX.zeros(system.nw))[1]
        final = system.terminal_cost(s, context) / problem.horizon
        self._costs = Batched([s, u, context], [cost, final])

    def search(self, p: np.ndarray) -> Rest | None:
        """The best of the points that are reached from a few guesses."""
        system, scales, n = self.system, self.scales, self.n
        (costs,) = np.add(
            *self._costs(scales.states, scales.command_middle, system.nominal_context(p))
        )
        command = [
            c if s.initial is None else s.initial
            for s, c in zip(system.problem.controls, scales.command_middle, strict=True)
        ]
        states = system.central_start(p), scales.states[:, np.argsort(costs)[0]]
        found = [rest for s in states if (rest := self.solve(p, np.r_[s[:n], command]))]
        # Those are the nearest steady states. A cheaper one may lie anywhere.
        x, u, costs = SteadyStateSolver(system, scales, system.problem.operations > _LARGE).search(
            states[0][: system.nx], system.nominal_context(p)
        )
        guess = ca.evalf(system.at_rest(column(x[:, 0]), column(u[:, 0]))).full().ravel()
        cost = self._costs(guess, u[:, 0], system.nominal_context(p))[0].item()
        least = min((rest.cost for rest in found), default=np.inf)
        if np.isfinite(costs[0]) and cost < least - 1e-4 * scales.step_cost:
            found += filter(None, [self.solve(p, np.r_[guess[:n], u[:, 0]])])
        # A later guess has to be clearly better.
        margin = 1e-6 * scales.step_cost
        return min(found, key=lambda rest: rest.cost + margin * found.index(rest), default=None)

    def solve(self, p: np.ndarray, guess: np.ndarray) -> Rest | None:
        """`guess` holds a state without its clock, then a command."""
        system, n = self.system, self.n
        discount, context = system.problem.discount, system.nominal_context(p)
        low, high = (
            (np.r_[np.full(n, sign * np.inf), end] - self.middle) / self.spread
            for sign, end in ((-1, system.actuators.low), (1, system.actuators.high))
        )
        z, costate = (guess - self.middle) / self.spread, np.zeros(n)
        for attempt in range(_ATTEMPTS):
            width, firmness = max(_ROUND / 5**attempt, _SHARP), min(1e3 * 10**attempt, 1e7)
            widened = self.smoothed.widened(context, width / 10, width)
            # With a discount, the optimum does not rest at the cheapest steady state, but where
            # the costate is stationary too. The tilt makes up the difference.
            tilt = (1 - 1 / discount) * costate
            given = np.r_[widened, max(_PULL / 10**attempt, 1e-9), z, tilt, costate, firmness]
            before, z = z, self._solver(x0=z, p=given, lbx=low, ubx=high, ubg=0)["x"].full().ravel()
            drift = self._drift(z, widened)[0][:, 0] / self._sizes
            costate = costate + firmness * drift / self._sizes
            if not abs(z).max() < 1e5:
                return None
            if width == _SHARP and abs(z - before).max() < 1e-5 and abs(drift).max() < 1e-8:
                break
        return self._describe(z, costate, context) if abs(drift).max() < 1e-6 else None

    def _describe(self, z: np.ndarray, costate: np.ndarray, context: np.ndarray) -> Rest:
        system, n, problem = self.system, self.n, self.system.problem
        sharp, round = (
            [np.nan_to_num(v[:, 0], posinf=0, neginf=0) for v in self._local(z, widened, costate)]
            for widened in (
                self.smoothed.widened(context, _SHARP / 10, w) for w in (_SHARP, _ROUND)
            )
        )
        hessian = round[0].reshape(len(z), len(z))
        _, slope, jacobian, soft, (cost,) = sharp
        jacobian = jacobian.reshape(len(z), n).T + np.eye(n, len(z))
        curved = abs(np.diag(hessian)[:n]) > 1e-5
        costed = curved[system.rows("x", "integral")].any()
        discount = problem.discount
        if abs(np.diag(hessian)[:n]).max() <= 1e-5:
            hessian, discount = (
                np.eye(len(z)),
                1.0,
            )  # any stabilising gain is a better start than none
        found = regulator(jacobian[:, :n], jacobian[:, n:], hessian, discount, problem.horizon)

        preview = np.zeros((system.nu, len(problem.previews)))
        (pushes,) = self._pushes(z, self.smoothed.widened(context, _SHARP / 10, _ROUND), costate)
        for row, push in zip(
            self._previewed if found else (),
            np.nan_to_num(pushes).reshape(-1, n + len(z)),
            strict=False,
        ):
            assert found
            places = [place for (i, _), place in problem.previews.items() if i == row]
            given = jacobian[:, :n], jacobian[:, n:], push[:n], push[n:], discount, len(places)
            preview[:, places] = self.spread[n:, None] * preview_gains(found, *given)

        point = self.middle + self.spread * z
        point[abs(point) < 1e-7 * self.spread] = 0
        elsewhere = self._costs(self.scales.states, point[n:], context)[0]
        states, commands = self.spread[:n], self.spread[n:]
        gain = np.zeros((system.nu, system.ns))
        value = np.zeros((system.ns, system.ns))
        step, rows = (
            np.zeros((system.ns + system.nu,) * 2),
            np.r_[:n, system.ns : system.ns + system.nu],
        )
        step[np.ix_(rows, rows)] = hessian / np.outer(self.spread, self.spread)
        if found:
            value[:n, :n] = found.value / np.outer(states, states)
            gain[:, :n] = (
                commands[:, None] * np.where(abs(found.gain) > 1e-9, found.gain, 0) / states
            )
        curvature = found.curvature if found else np.eye(system.nu)
        resting = np.where(abs(slope[n:]) > 1e-5 * np.diag(curvature), slope[n:], 0)
        pinned = system.actuators.saturated(point[n:])
        return Rest(
            state=np.r_[point[:n], self.clock],
            command=point[n:],
            cost=float(cost),
            slope=np.where(pinned, resting, 0) / commands,
            gain=gain,
            curvature=curvature / np.outer(commands, commands),
            value=value,
            hessian=step,
            regulated=found is not None,
            attracts=bool(problem.size("targets") or (costed and np.nanmean(elsewhere) > cost)),
            constrained=bool((soft > -1e-3).any()),
            preview=preview,
        )
