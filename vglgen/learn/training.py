"""Running a method, auditing its best candidate, and making a controller of it."""

import math
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version

import numpy as np
from threadpoolctl import threadpool_limits

from vglgen.analysis.estimation import estimator_text
from vglgen.audit.audit import Audit
from vglgen.compiler.threads import using_threads
from vglgen.interrupts import reliable_ctrl_c
from vglgen.learn.region import covered_region, unsavable_faces
from vglgen.learn.session import Candidate, Scorer, Session, Status, TooStiff
from vglgen.learn.settings import Settings, method_module
from vglgen.loop.policy import thaw
from vglgen.loop.simulator import Outcome
from vglgen.loop.system import System
from vglgen.problem import Problem
from vglgen.saved.controller import Record, TrainedController
from vglgen.saved.file import declared


class Stopped(KeyboardInterrupt):
    """Ctrl-C, with the best controller so far."""

    def __init__(self, controller: TrainedController) -> None:
        super().__init__()
        self.controller = controller


def train_controller(
    problem: Problem,
    settings: Settings,
    on_progress: Callable[[Status], None] | None = None,
    hard: tuple[np.ndarray, np.ndarray] | None = None,
) -> TrainedController:
    """It may have failed its audit: see its verdict. `hard` has states and contexts to stress."""
    method = method_module(settings.method)
    # The kernel uses the cores, and a threaded BLAS would make results depend on their number.
    with (
        threadpool_limits(1),
        using_threads(settings.threads),
        reliable_ctrl_c(),
        np.errstate(all="ignore"),
    ):
        session = Session(System(problem), settings, on_progress or (lambda status: None))
        try:
            earlier = _earlier(session)
            if hard:  # the caller judges which is better
                session.dwell_on(session.system.started(*hard, steps=0))
                earlier = None
            method.learn(session)
            assert session.best
            if earlier and _no_worse(session, earlier, session.best):
                session.best = earlier
                session.recipe.append("the controller that it began from is kept, being no worse")
            return _controller(session, session.best.audit)
        except TooStiff as stiff:
            refined = train_controller(
                replace(problem, substeps=stiff.substeps), settings, on_progress
            )
            recipe = (
                f"{refined.record.recipe}; {stiff.substeps} substeps, since fewer were too coarse"
            )
            return replace(refined, record=replace(refined.record, recipe=recipe))
        except KeyboardInterrupt:
            if session.best is None or session.best.merit[1] == math.inf:
                raise
            raise Stopped(_controller(session, None)) from None


def _earlier(session: Session) -> Candidate | None:
    """The controller of `--init` or `--resume`, if it is for this very model."""
    earlier = session.earlier
    if not (earlier and declared(earlier.problem) == declared(session.deployed.problem)):
        return None
    return session.offer(
        Scorer(session, thaw(earlier.policy), earlier.design, earlier.form)(earlier.weights)
    )


def _no_worse(session: Session, earlier: Candidate, latest: Candidate) -> bool:
    if earlier is latest or earlier.audit.verdict.passed != latest.audit.verdict.passed:
        return earlier.audit.verdict.passed or earlier is latest
    costs = [
        out.costs + session.penalty.fine(out.violations)
        for out in (_tested(session, c) for c in (earlier, latest))
    ]
    return costs[0].mean() <= costs[1].mean()


def _tested(session: Session, candidate: Candidate) -> Outcome:
    """The held-out starts chose the weights, so the reported cost comes from others."""
    episodes = session.system.scoring_episodes(np.random.default_rng(2**63))
    savable = session.curriculum.savable(episodes)
    return candidate.deployed(episodes[savable] if savable.any() else episodes)


def _controller(session: Session, audit: Audit | None) -> TrainedController:
    """Without an `audit`, training was interrupted."""
    assert session.best is not None
    system, best, scorer = session.system, session.best, session.best.scorer
    if audit and not len(session.curriculum.faces):
        session.curriculum.faces = unsavable_faces(audit, session.curriculum)
    outcome = _tested(session, best)
    session.recipe += [estimator_text(system)] if system.problem.sensors else []
    session.recipe += [] if audit else ["interrupted"]
    record = Record(
        version("vglgen"),
        session.settings.recorded(),
        {"cost": outcome.cost, "episodes": len(outcome.costs), "steps": session.steps},
        tuple(session.curve),
        "; ".join(session.recipe),
        None if audit else session.done,
    )
    region, faces = covered_region(system, [outcome, best.outcome], audit)
    return TrainedController(
        session.deployed.problem,
        scorer.policy,
        best.weights,
        region,
        record,
        scorer.design,
        scorer.form,
        faces,
        audit.verdict if audit else None,
    )
