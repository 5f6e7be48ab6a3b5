"""How much a reference that shares nothing with training saves on the controller's cost."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from vglgen.audit import limits
from vglgen.audit.planning import best_scripts, replay
from vglgen.audit.switching import lookahead_saving
from vglgen.audit.trials import Trials
from vglgen.compiler.processes import in_processes
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column
from vglgen.loop.scripts import SEGMENTS, scripts
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import Episodes, System
from vglgen.optimum.guesses import plan_of
from vglgen.optimum.shooting import OptimalControl, Plan, affordable_starts

_STARTS, _POLISHED = 8, 2
_LEAST_AFFORDABLE = 16  # IPOPT runs only on a model of which `evaluate` solves so many starts


@dataclass(frozen=True)
class Reference:
    """The costs from each start, on the nominal plant."""

    episodes: Episodes
    own: np.ndarray
    best: np.ndarray
    idle: np.ndarray  # of keeping the first command
    hedged: bool

    @property
    def gap(self) -> float:
        saving = float(self.own.sum() - self.best.sum())
        return saving / (abs(float(self.best.sum())) or saving) if saving > 0 else 0.0

    @property
    def unused(self) -> float:
        """The share of the reference's saving over doing nothing that the controller leaves."""
        saving, possible = (
            (self.own - self.best).sum(),
            (np.fmax(self.idle, self.own) - self.best).sum(),
        )
        return float(saving / possible) if saving > 1e-3 * abs(self.best).sum() else 0.0

    @property
    def idles(self) -> bool:
        """Where all that can be saved is a few percent, to leave it is no failure."""
        allowed = limits.HEDGED_UNUSED_SAVING if self.hedged else limits.UNUSED_SAVING
        return self.unused > allowed and self.gap > 0.1

    @property
    def far_above(self) -> bool:
        """A cost near zero may be doubled by a trifle, so the saving must count for something."""
        allowed = limits.HEDGED_GAP if self.hedged else limits.GAP
        trifle = self.unused < 0.02 and np.isfinite(self.idle).all() and (self.best <= 0).any()
        return self.gap > allowed and not trifle


def reference(trials: Trials, sound: Episodes) -> Reference:
    system, problem, scales = trials.system, trials.system.problem, trials.scales
    episodes = system.nominal_episodes(sound[:_STARTS]).lasting(problem.horizon)

    def cost(episodes: Episodes, script: np.ndarray | float = 0.0) -> np.ndarray:
        out = trials.simulate(episodes, trials.weights, script)
        return np.where(
            (out.violations <= trials.tolerances[:, None]).all(axis=0), out.costs, np.inf
        )

    own = cost(episodes)
    episodes, own = episodes[np.isfinite(own)], own[np.isfinite(own)]
    hedged = system.hedged
    if not (count := len(episodes)):
        return Reference(episodes, own, own, own, hedged)
    script, best = best_scripts(trials, episodes, cost)
    p = ca.SX.sym("p", system.np)
    (first,) = Batched([p], [system.initial_command(p)])(episodes.context[: system.np])
    held = np.broadcast_to(first, (SEGMENTS, system.nu, count))
    forever = np.full((SEGMENTS, count), problem.horizon)
    idle = cost(
        episodes, scripts(np.zeros(count), forever, held, np.zeros(system.nu), np.ones(system.nu))
    )
    if problem.switched:  # IPOPT would put commands between the levels
        best = np.minimum(best, own - lookahead_saving(trials, episodes))
    found = Reference(episodes, own, best, idle, hedged)
    if (
        found.far_above
        or found.idles
        or problem.switched
        or affordable_starts(system) < _LEAST_AFFORDABLE
    ):
        return found
    # IPOPT takes the first few, and the rest only if those look bad.
    run = replay(trials, ReferencePlant(system), episodes, script)
    solver, curved = OptimalControl(system, scales, rough=True), _is_curved(system)

    def polished(i: int) -> float:
        guess = plan_of(run, i, problem.horizon, trials.stops.of(run, episodes, i))
        guesses = [guess] + [_straight(trials, guess)] * (guess.boundary is None and curved)
        return min(solver.solve(episodes.context[:, i], each, 1e-3).cost for each in guesses)

    for some in filter(None, (range(min(_POLISHED, count)), range(_POLISHED, count))):
        best[some] = np.minimum(best[some], list(in_processes(polished, some)))
        done = np.s_[: some.stop]
        found = Reference(episodes[done], own[done], best[done], idle[done], hedged)
        if not (found.far_above or found.idles):
            break
    return found


def _is_curved(system: System) -> bool:
    """Only then can a plan lie in the wrong basin."""
    s, u, context, noise = system.symbols()
    dynamics = system.slope(s, u, context, noise)[0]
    return not (dynamics.is_smooth() and ca.is_linear(dynamics, column(s, u)))


def _straight(trials: Trials, plan: Plan) -> Plan:
    """A guess that keeps nothing of a plan but its ends, and takes the short way round."""
    way, nx = plan.states[-1] - plan.states[0], trials.system.nx
    for i, state in enumerate(trials.system.problem.states):
        way[i] -= state.period * round(way[i] / state.period) if state.period else 0
    states, shares = plan.states.copy(), np.linspace(0, 3, len(plan.states)).clip(0, 1)
    states[:, :nx] = states[0, :nx] + np.outer(shares, way[:nx])
    return plan._replace(
        states=states, commands=np.tile(plan.commands[-1], (len(plan.commands), 1))
    )
