"""Trajectory optimisation in the vector kernel: iterative LQR, with one trajectory per lane.

From several guesses it finds the best of a value function's basins, which a gradient cannot.
"""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from vglgen.analysis.scales import Scales
from vglgen.compiler.kernel import Kernel
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.learn.session import Session
from vglgen.loop.actuators import clip
from vglgen.loop.rollout import Rollout, run
from vglgen.loop.system import TRAINING_LOOKS, Episodes, System

_MOST_OPERATIONS = 12_000  # per step; beyond, compiling would take longer than training


@dataclass(frozen=True)
class Plans:
    """One trajectory per column. A lost one costs infinity."""

    path: np.ndarray  # (horizon, ns + nu, n): each step's state and command
    steps: np.ndarray
    costs: np.ndarray

    @classmethod
    def of(cls, out: dict[str, np.ndarray]) -> "Plans":
        costs = np.where(out["lost"][0] > 0, np.inf, out["cost"][0])
        return cls(out["new_path"], out["steps"][0].astype(int), costs)

    def __getitem__(self, columns: np.ndarray) -> "Plans":
        return Plans(*(array[..., columns] for array in vars(self).values()))


def affordable(system: System) -> bool:
    size = system.ns + system.nu
    return 2 * size * system.problem.operations + 4 * size**3 <= _MOST_OPERATIONS


class Planner:
    def __init__(self, session: Session) -> None:
        self.session = session
        system, scales, threads = session.system, session.scales, session.settings.threads
        self._follow = Kernel(_forwards(system, scales), threads=threads)
        self._revise = Kernel(_backwards(system, scales), threads=threads)

    def improve(self, episodes: Episodes, plans: Plans, iterations: int) -> Plans:
        """Each lane keeps its own stride and damping, and takes only steps that lower its cost."""
        path, steps, costs = plans.path.copy(), plans.steps, plans.costs
        count, horizon = len(episodes), len(path)
        stride, damping = np.ones(count), np.full(count, 0.03)
        for _ in range(iterations):
            given = {"path": path, "context": episodes.context, "length": steps, "damping": damping}
            revision = self._revise(count, horizon, **given)["revision"]
            out = run(
                self._follow, episodes, np.zeros(0), path=path, revision=revision, stride=stride
            )
            self.session.steps += int(out["steps"].sum(dtype=float))
            tried = Plans.of(out)
            better = tried.costs < costs
            np.copyto(path, tried.path, where=better)
            costs, steps = (
                np.where(better, tried.costs, costs),
                np.where(better, tried.steps, steps),
            )
            damping = np.clip(damping * np.where(better, 0.5, 4), 1e-4, 1e4)
            stride = np.where(better, np.minimum(2 * stride, 1), stride * 0.6)
        return Plans(path, steps, costs)


def _forwards(system: System, scales: Scales) -> Scan:
    """Follow a path with some of its revision, and with feedback."""
    ns, nu, scan = system.ns, system.nu, Scan()
    path, revision = scan.stream("path", ns + nu), scan.stream("revision", nu + nu * ns)
    stride = scan.row("stride")

    def follow(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        feedback = ca.reshape(revision[nu:], nu, ns) @ (seen - path[:ns])
        return path[ns:] + stride * revision[:nu] + feedback

    rollout = Rollout(scan, system, follow, scales.fence)
    scan.record("new_path", column(rollout.state, rollout.command))
    return scan


def _backwards(system: System, scales: Scales) -> Scan:
    """Sweep a quadratic cost-to-go back along a path, for a change and a gain at each step."""
    ns, nu, scan = system.ns, system.nu, Scan()
    both, context = scan.stream("path", ns + nu), scan.row("context", system.nc)
    length, damping = scan.row("length"), scan.row("damping")
    s, u, noise = both[:ns], both[ns:], ca.SX.zeros(system.nw)
    moved = system.step(s, u, context, noise, looks=TRAINING_LOOKS)

    # The forward loop only finds where each path ends.
    clock, end, going = scan.carry(0), scan.carry(ca.SX.zeros(ns)), scan.carry(1)
    scan.advance(clock, clock + 1)
    scan.advance(end, ca.if_else(clock < length, moved.state, end))
    scan.advance(going, ca.if_else(clock < length, moved.going, going))
    scan.run_while(clock < length)

    final = scan.gradient(going * system.terminal_cost(end, context), end)
    lower = ca.Sparsity.lower(ns)
    slope = scan.carry(final, backward=True)
    packed = scan.carry(ca.densify(scan.jacobian(final, end)).nz[lower.find()], backward=True)
    later = system.problem.discount * moved.going
    curvature = later * ca.tril2symm(ca.SX(lower, packed))
    moves, own = scan.jacobian(moved.state, both), scan.gradient(moved.cost, both)
    q = own + moves.T @ (later * slope)
    h = ca.densify(scan.jacobian(own, both) + moves.T @ (curvature @ moves))
    q_u, h_uu, h_ux = q[ns:], h[ns:, ns:], h[ns:, :ns]
    least = damping * scales.step_cost / scales.command_spread**2
    damped = h_uu + ca.diag(least + 2 * ca.fmax(-ca.diag(h_uu), 0))

    low, high = system.box(s)
    step = clip(-_solve(damped, q_u), low - u, high - u)
    for i in list(range(nu)) * (3 if nu > 1 else 0):
        step[i] = clip(
            step[i] - (q_u[i] + damped[i, :] @ step) / damped[i, i], (low - u)[i], (high - u)[i]
        )
    free = ca.logic_and(step > low - u, step < high - u)
    feedback = -_solve(damped * (free @ free.T) + ca.diag(1 - free), ca.diag(free) @ h_ux)

    gradient = q[:ns] + feedback.T @ (q_u + h_uu @ step) + h_ux.T @ step
    scan.advance(slope, ca.if_else(clock < length, gradient, slope))
    crossed = feedback.T @ h_ux
    value = h[:ns, :ns] + feedback.T @ h_uu @ feedback + crossed + crossed.T
    scan.advance(packed, ca.if_else(clock < length, ca.densify(value).nz[lower.find()], packed))
    scan.record("revision", ca.if_else(clock < length, column(step, feedback), 0))
    return scan


def _solve(matrix: ca.SX, right: ca.SX) -> ca.SX:
    symmetric = ca.tril2symm(ca.tril(matrix))
    return ca.ldl_solve(ca.densify(right), *ca.ldl(symmetric))
