"""The optimum of one episode by IPOPT: the yardstick for a controller's gap."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np

from vglgen.analysis.nlp import command_limits, ipopt
from vglgen.analysis.scales import Scales
from vglgen.analysis.smoothing import Smoothed
from vglgen.compiler.processes import in_processes
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.system import LOOKS, TRAINING_LOOKS, System
from vglgen.optimum.derivatives import StageDerivatives

_WIDTHS = (1e-2, 2e-3, 4e-4, 1e-4)  # of the kinks, narrowed from one solve to the next
_ITERATIONS = 120
# At a table's corner IPOPT circles the optimum for ever, nearly feasible. It is then pulled
# to the nearest feasible trajectory.
_PULLS, _NEARLY = (0.0, 1.0), 0.03
_FEASIBLE, _ROUGHLY_FEASIBLE = 1e-7, 1e-4
# Ends a solve whose cost has stopped falling, however far it is from a stationary point.
_PLATEAU = {
    "acceptable_obj_change_tol": 5e-4,
    "acceptable_iter": 10,
    "acceptable_constr_viol_tol": _NEARLY,
    "acceptable_tol": 1e20,
    "acceptable_compl_inf_tol": 1e20,
}
_FINE = 1e4  # on the square of a soft excess, in typical step costs and margins
_MOST_WATCHED = 2500  # operations per step, beyond which only the samples are held
_PATIENCE = 2  # final times that may fail to improve before the search turns back


class Plan(NamedTuple):
    """A trajectory over the whole horizon, of which the first `steps` steps count."""

    states: np.ndarray  # (horizon + 1, ns)
    commands: np.ndarray  # (horizon, nu)
    steps: int
    boundary: int | None = None  # the one that it stops at
    cost: float = math.inf
    stalled: bool = False  # feasible, but not shown to be a local optimum


class OptimalControl:
    """Multiple shooting on the noise-free plant, with the constraints kept between samples too.

    Each step has a share, which is 1 before a stop, free on the stopping step and 0 after it, so
    one problem serves every final time. Anti-windup is left out, since it is not differentiable.
    """

    def __init__(
        self, system: System, scales: Scales, soft: bool = False, rough: bool = False
    ) -> None:
        """If `soft`, the constraints are kept as well as they can be, so a plan always exists.

        If `rough`, the last fraction of a percent is not worth waiting for.
        """
        self.system, self.scales, self.soft = system, scales, soft
        self._feasible = _ROUGHLY_FEASIBLE if rough else _FEASIBLE
        self.smoothed = Smoothed(system, scales)
        problem, ns = system.problem, system.ns
        self.stops, horizon = len(problem.strict_stops), problem.horizon
        self.middle = np.r_[scales.middle, 0, scales.command_middle, 0]
        self.spread = np.r_[scales.spread, horizon, scales.command_spread, 1]
        stage, final = self._stages(self.smoothed)

        # Each column: the state, the steps elapsed, the command, and the step's share.
        z = ca.MX.sym("z", len(self.middle), horizon + 1)
        context, chosen = ca.MX.sym("context", self.smoothed.nc), ca.MX.sym("chosen", self.stops)
        pull, anchor = ca.MX.sym("pull"), ca.MX.sym("anchor", z.numel())
        x, given = ca.vec(z), ca.vertcat(context, chosen, pull, anchor)
        own = stage.map(horizon)(z[:, :-1], context)
        self._rows, weight = own.shape[0] - 1, (1 - pull) / scales.step_cost
        # The stages have derivatives of their own. CasADi finds those of what links and ends them.
        links = ca.vec(ca.vertcat(-z[: ns + 1, 1:], ca.MX(self._rows - ns - 1, horizon)))
        ending = weight * final(z[:, -1], context, chosen) + pull * 100 * ca.sumsqr(x - anchor)
        cost, rows = weight * ca.sum2(own[-1, :]) + ending, ca.vec(own[:-1, :]) + links
        self._derivatives = stages = StageDerivatives(stage, z[:, :-1], context)
        scale, prices = ca.MX.sym("scale"), ca.MX.sym("prices", rows.numel())

        def weights(scale: ca.MX | float, prices: ca.MX) -> ca.MX:
            return ca.vertcat(prices.reshape((-1, horizon)), ca.repmat(scale * weight, 1, horizon))

        last, idle = len(self.middle), ca.MX.zeros(rows.numel())
        gradient = ca.vertcat(stages.gradient(weights(1, idle)), ca.MX(last, 1))
        gradient = ca.densify(gradient + ca.gradient(ending, x))
        jacobian = ca.horzcat(stages.jacobian(), ca.MX(rows.numel(), last))
        jacobian += ca.evalf(ca.jacobian(links, x))
        hessian = ca.diagcat(stages.hessian(weights(scale, prices)), ca.MX(last, last))
        hessian += scale * ca.triu(ca.hessian(ending, x)[0])
        self._solver = ipopt(
            {"x": x, "p": given, "f": cost, "g": rows},
            {
                # The first outputs stand for the values, which IPOPT never takes from here.
                "grad_f": ca.Function("grad_f", [x, given], [0, gradient]),
                "jac_g": ca.Function("jac_g", [x, given], [idle, jacobian]),
                "hess_lag": ca.Function("hess_lag", [x, given, scale, prices], [hessian]),
                "no_nlp_grad": True,
            },
            tol=1e-7,
            constr_viol_tol=1e-8,
            **_PLATEAU if rough else {"acceptable_constr_viol_tol": _FEASIBLE},
            max_iter=_ITERATIONS,
            mu_init=1e-3,
            mu_strategy="monotone",
            bound_push=1e-3,
            bound_frac=1e-3,
            # Together these take a quarter off the linear algebra.
            mumps_mem_percent=100,
            mumps_pivot_order=0,
            min_refinement_steps=0,
        )

        stage, final = self._stages(system)
        z, context, chosen = (ca.SX.sym("z", n) for n in (len(self.middle), system.nc, self.stops))
        self._exact = Batched(
            [z, context, chosen], [stage(z, context)[-1], final(z, context, chosen)]
        )

    def best_of_each(
        self, contexts: np.ndarray, guesses: Sequence[Sequence[Plan]]
    ) -> list[Plan | None]:
        """`best` for each column of `contexts`."""
        pairs = list(zip(contexts.T, guesses, strict=True))
        return list(in_processes(lambda pair: self.best(*pair), pairs))

    def best(self, context: np.ndarray, guesses: Sequence[Plan]) -> Plan | None:
        """The cheapest solution from any of the guesses, which all begin at the same state."""
        widths = _WIDTHS if self.smoothed.kinked else _WIDTHS[-1:]
        solved = []
        for plan in in_processes(lambda guess: self.solve(context, guess, widths[0]), guesses):
            solved.append(plan)
            if plan.stalled:  # so would the others, and slowly
                break
        best = min(solved, key=lambda plan: plan.cost, default=None)
        if best is None or best.cost == math.inf:
            return None
        if best.boundary is not None:
            best = self._best_final_time(context, best, widths[0])
        for width in widths[1:]:
            best = min(best, self.solve(context, best, width), key=lambda plan: plan.cost)
        return best

    def solve(self, context: np.ndarray, guess: Plan, width: float) -> Plan:
        """The local optimum with the guess's ending. Its cost is infinite if IPOPT fails."""
        system, ns, steps = self.system, self.system.ns, guess.steps
        shares = (np.arange(len(guess.states)) < steps).astype(float)
        commands = np.vstack([guess.commands, guess.commands[-1]])
        z = np.column_stack([guess.states, np.cumsum(shares) - shares, commands, shares])
        low, high = np.full_like(z, -np.inf), np.full_like(z, np.inf)
        low[:, ns + 1 : -1], high[:, ns + 1 : -1] = system.actuators.low, system.actuators.high
        z[steps:, ns + 1 : -1] = self.scales.command_middle
        on_the_way = np.s_[: system.problem.dead_time, ns + 1 : -1]
        z[on_the_way] = system.first_command(context).T
        for fixed in (np.s_[0, : ns + 1], np.s_[steps:, ns + 1 :], np.s_[:, -1], on_the_way):
            low[fixed] = high[fixed] = z[fixed]
        lbg, ubg = np.zeros((2, len(guess.commands), self._rows))
        lbg[:, ns + 1 :], ubg[steps:, ns + 1 :] = -np.inf, np.inf
        chosen = np.arange(self.stops) == guess.boundary
        if guess.boundary is not None:
            low[steps - 1, -1] = 0
            lbg[steps - 1, ns + 1 + guess.boundary] = 0

        z, low, high = (((v - self.middle) / self.spread).ravel() for v in (z, low, high))
        bounds = {"lbx": low, "ubx": high, "lbg": lbg.ravel(), "ubg": ubg.ravel()}
        given = np.r_[self.smoothed.widened(context, width / 10, width), chosen]
        for pull in _PULLS:
            result = self._solver(x0=z, p=np.r_[given, pull, z], **bounds)
            self._derivatives.check()
            z, rows = (result[name].full().ravel() for name in "xg")
            ending = self._solver.stats()
            excess = np.maximum(bounds["lbg"] - rows, rows - bounds["ubg"]).max()
            if ending["success"] and excess <= self._feasible:
                z = z.reshape(len(shares), -1)
                (running,), (final,) = self._exact(z.T, context, chosen)
                point, cost = self.middle + self.spread * z, running[:steps].sum() + final[-1]
                path = point[:, :ns], point[:-1, ns + 1 : -1]
                return Plan(*path, steps, guess.boundary, float(cost), stalled=pull > 0)
            if not (
                excess < _NEARLY and (ending["success"] or ending["iter_count"] == _ITERATIONS)
            ):
                break
        return guess._replace(cost=math.inf)

    def _best_final_time(self, context: np.ndarray, first: Plan, width: float) -> Plan:
        """Walk the stopping step later, then earlier, while that helps. Or never stop at all."""
        best, horizon = first, len(first.commands)
        for direction in (1, -1):
            plan, misses = first, 0
            while misses < _PATIENCE and 1 <= plan.steps + direction <= horizon:
                plan = self.solve(context, plan._replace(steps=plan.steps + direction), width)
                best, misses = (plan, 0) if plan.cost < best.cost else (best, misses + 1)
        return best

    def _stages(self, system: System) -> tuple[ca.Function, ca.Function]:
        problem, ns, scales = system.problem, system.ns, self.scales
        z, context = ca.SX.sym("z", len(self.middle)), system.symbols()[2]
        point = self.middle + self.spread * z
        s, elapsed, u, share = point[:ns], point[ns], point[ns + 1 : -1], point[-1]
        following, cost = system.advance(s, u, context, ca.SX.zeros(system.nw), windup=True)
        if self.stops or self.soft:
            following, cost = s + share * (following - s), share * cost
        decay = ca.exp(elapsed * math.log(problem.discount))
        idle, noise = -column(scales.constraints), ca.SX.zeros(system.nw)
        looks = 1 if problem.operations > _MOST_WATCHED else LOOKS if self.soft else TRAINING_LOOKS
        values = []
        for side in (1, -1):
            values += [system.constraints(s, u, following, context, idle, side)]
            values += [
                v for _, v in system.constraints_between(s, u, context, noise, looks, idle, side)
            ]
        rows = [
            v
            for each in values
            for v in (each / scales.constraints).nonzeros()
            if not v.is_constant()
        ]
        if self.soft:
            cost += share * _FINE * scales.step_cost * ca.sumsqr(ca.fmax(column(*rows), 0))
        limits = column(
            -system.boundaries(following, context) / scales.boundaries,
            *() if self.soft else rows,
            command_limits(system, s, u),
        )
        scaled = (column(following, elapsed + share) - self.middle[: ns + 1]) / self.spread[
            : ns + 1
        ]
        chosen = ca.SX.sym("chosen", self.stops)
        extra = ca.dot(chosen, problem("stop_costs", **system.signals(s, context)))
        final = decay * (system.terminal_cost(s, context) + extra)
        return (
            ca.Function("stage", [z, context], [column(scaled, limits, decay * cost)]),
            ca.Function("final", [z, context, chosen], [final]),
        )


def affordable_starts(system: System) -> int:
    """How many starts IPOPT solves in some tens of seconds."""
    size = system.ns + system.nu + 4
    work = system.problem.horizon * size * max(size, system.problem.operations // 64)
    work *= 4 if system.problem.strict_stops else 1
    return 0 if work > 4_000_000 else min(max(800_000 // work, 1), 32)
