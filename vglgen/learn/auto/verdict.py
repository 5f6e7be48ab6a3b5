"""The checks that make `auto` fail loudly, where it would otherwise hand over a bad controller."""

import math

import numpy as np

from vglgen.analysis.equilibria import Equilibrium, equilibria_at_rest
from vglgen.errors import CheckFailed
from vglgen.learn.auto.forms import settles
from vglgen.learn.auto.openings import STARTS_TRIED, OpeningSearch, regret
from vglgen.learn.session import Candidate, Session
from vglgen.loop.closed import ClosedLoop
from vglgen.loop.policy import evaluated
from vglgen.loop.rollout import Simulator
from vglgen.policy.curved import CurvedPolicy

_SIGMAS, _ROUNDING = 3.0, 1e-4
_NOTABLE, _FAR = 0.02, 0.05
_HEDGING = 0.1  # what noise or uncertainty may cost a controller, and no plan has to pay


def instability(session: Session, candidate: Candidate) -> Equilibrium | None:
    """The least stable of the closed loop's resting points, if it is unstable."""
    loop = ClosedLoop.of(session.system, evaluated(candidate.policy, candidate.weights))
    unstable = [
        each for each in equilibria_at_rest(loop, session.scales, session.prior) if not each.stable
    ]
    return max(unstable, key=lambda each: each.radius, default=None)


def check_stable(session: Session, candidate: Candidate) -> None:
    if (worst := instability(session, candidate)) is None:
        return
    assert session.prior
    problem = session.system.problem
    values = ", ".join(
        f"{s.name} = {v:.4g}" for s, v in zip(problem.parameters, worst.context, strict=False)
    )
    if not session.prior.regulated:
        cause = (
            "No feedback can hold it there: check that the controls reach every unstable motion."
        )
    elif worst.radius * math.sqrt(problem.discount) < 1:
        cause = (
            f"With discount={problem.discount:g}, slow drift costs too little: move it nearer to 1."
        )
    elif worst.radius**problem.horizon < 20:
        cause = "The drift is too slow to cost much within an episode: lengthen the horizon."
    else:
        cause = "Put a quadratic cost on each control and on the states that swing, or shorten dt."
    raise CheckFailed(
        f"The controller is unstable at its resting point{values and f' for {values}'}: "
        f"it has a pole of size {worst.radius:.4f}. {cause}"
    )


def check_beats_lqr(session: Session, candidate: Candidate) -> None:
    prior = session.prior
    if prior is None or not prior.regulated:
        return
    simulate = Simulator(session.system, prior.clipped_lqr, session.settings.threads)
    own, lqr = (
        outcome.costs + session.penalty.fine(outcome.violations)
        for outcome in (candidate.outcome, simulate(session.held_out, np.zeros(0)))
    )
    if not (np.isfinite(lqr).all() and np.isfinite(own).all()):
        return
    excess = own - lqr
    error = _SIGMAS * excess.std() / math.sqrt(len(excess)) + _ROUNDING * abs(lqr).mean()
    if excess.mean() > error:
        raise CheckFailed(
            f"The controller costs {own.mean():.6g}, which is worse than clipped LQR's "
            f"{lqr.mean():.6g}. The likely cause is a cost or dynamics with steps or sharp kinks, "
            "which mislead a gradient: smooth them, or try --method sac."
        )


def check_basins(session: Session, policy: CurvedPolicy, candidate: Candidate) -> None:
    """After the global stage: what optimised trajectories still save is a floor on the gap."""
    system, prior = session.system, session.prior
    allowed = _HEDGING if system.nw or system.problem.uncertain else 0
    search, episodes = OpeningSearch(session, policy), session.planning_sample(4 * STARTS_TRIED)
    own = search.follow(episodes, candidate.weights).costs
    left = regret(own, search.best_plans(episodes, candidate.weights).costs)
    astray = prior and prior.attracts and not settles(session, candidate.outcome.final)
    if astray and left > _FAR + allowed:
        raise CheckFailed(
            f"The controller misses its resting point from many starts, and optimised trajectories "
            f"cost {min(left, 1):.0%} less. The likely cause is a task with many local optima: "
            "narrow the start ranges, try --hidden 64,64 or --method sac, or lengthen the horizon."
        )
    if left > _NOTABLE + allowed:
        session.recipe.append(f"optimised trajectories still cost {min(left, 1):.0%} less")


def check_matters(costs: np.ndarray) -> None:
    """`costs` holds the results of very different commands (rows) from each start."""
    if np.isfinite(costs).all() and (costs == costs[0]).all():
        raise CheckFailed(
            "No command that was tried made any difference to the cost, so it gives no gradient "
            "to follow. Use --method sac, which explores, or add a cost that grows with the "
            "distance from the goal."
        )
