"""Running a method, and turning its best candidate into a controller."""

import math
from collections.abc import Callable
from importlib.metadata import version

import numpy as np
from threadpoolctl import threadpool_limits

from vglgen.interrupts import reliable_ctrl_c
from vglgen.learn.divergence import check_divergence
from vglgen.learn.session import Scorer, Session, Status
from vglgen.learn.settings import Settings, method_module
from vglgen.loop.policy import thaw
from vglgen.loop.rollout import Outcome, Simulator
from vglgen.loop.system import System
from vglgen.problem import Problem, ranges
from vglgen.saved.controller import Record, TrainedController
from vglgen.saved.file import load


class Stopped(KeyboardInterrupt):
    """Ctrl-C, with the best controller so far."""

    def __init__(self, controller: TrainedController) -> None:
        super().__init__()
        self.controller = controller


def train_controller(
    problem: Problem, settings: Settings, on_progress: Callable[[Status], None] | None = None
) -> TrainedController:
    method = method_module(settings.method)
    # The kernel uses the cores, and a threaded BLAS would make results depend on their number.
    with threadpool_limits(1), reliable_ctrl_c():
        session = Session(System(problem), settings, on_progress or (lambda status: None))
        try:
            if settings.resume and settings.init:
                earlier = load(settings.init)
                Scorer(session, thaw(earlier.policy))(earlier.weights)
            method.learn(session)
            return _controller(session)
        except KeyboardInterrupt:
            if session.best is None or session.best.merit[1] == math.inf:
                raise
            raise Stopped(_controller(session, interrupted=True)) from None


def _controller(session: Session, interrupted: bool = False) -> TrainedController:
    assert session.best is not None
    system, settings, best = session.system, session.settings, session.best

    # The held-out starts chose the weights, so the reported cost comes from others.
    episodes = system.scoring_episodes(np.random.default_rng(2**63))
    outcome = Simulator(system, thaw(best.policy), settings.threads)(episodes, best.weights)
    if not interrupted:
        check_divergence(session, episodes, outcome)
    if broken := (outcome.violations > 0).any(axis=0).mean():
        session.recipe.append(f"a soft constraint is broken in {broken:.1%} of episodes")
    scores = {"cost": outcome.cost, "episodes": len(episodes), "steps": session.steps}
    if interrupted:
        session.recipe.append("interrupted")
    record = Record(
        version("vglgen"),
        settings.recorded(),
        scores,
        tuple(session.curve),
        "; ".join(session.recipe),
        session.done if interrupted else None,
    )
    region = _region(system, [outcome, best.outcome])
    return TrainedController(system.problem, best.policy, best.weights, region, record, best.design)


def _region(system: System, outcomes: list[Outcome]) -> tuple[tuple[float, float], ...]:
    """The box that the controller's episodes span, with a margin, and the parameters' ranges."""
    low = np.hstack([o.low[:, np.isfinite(o.costs)] for o in outcomes]).min(axis=1)[: system.nx]
    high = np.hstack([o.high[:, np.isfinite(o.costs)] for o in outcomes]).max(axis=1)[: system.nx]
    noise = np.array([6 * state.std + state.resolution for state in system.problem.states])
    margin = 0.1 * (high - low) + noise + 1e-6 * np.maximum(abs(low), abs(high))
    given = ranges(system.problem.parameters)
    ends = np.r_[low - margin, given[0]].tolist(), np.r_[high + margin, given[1]].tolist()
    return tuple(zip(*ends, strict=True))
