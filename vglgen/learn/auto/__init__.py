"""The default method, which needs no tuning."""

import math

import numpy as np

from vglgen.analysis.structure import acts_by_jumps
from vglgen.audit.wording import THRESHOLD_REMEDY
from vglgen.errors import CheckFailed
from vglgen.learn.auto.forms import starting_learner
from vglgen.learn.auto.linear import learn_linear
from vglgen.learn.auto.pruning import pruned
from vglgen.learn.auto.repair import Repair
from vglgen.learn.auto.schedule import Schedule, first_phase
from vglgen.learn.auto.tuning import TUNING
from vglgen.learn.session import Session
from vglgen.learn.settings import LINEAR
from vglgen.policy.form import Form


def learn(session: Session) -> None:
    settings = session.settings
    if settings.hidden == LINEAR:
        learn_linear(session)
        return
    if settings.iterations and not session.system.problem.switched:
        learner = starting_learner(session, settings.hidden or TUNING.sizes[1])
        phase = first_phase(learner.policy)._replace(iterations=settings.iterations)
        learner.train("value gradient", phase)
        session.best = learner.best
        session.recipe.append(str(learner.policy.critic))
        return
    problem = session.system.problem
    for control in (problem.controls[i] for i in acts_by_jumps(problem)):
        raise CheckFailed(f"'{control.name}' moves the plant only by a jump. {THRESHOLD_REMEDY}")
    schedule = Schedule(session)
    schedule.run()
    schedule.through_estimator()
    learner, first = schedule.choice()
    session.hasty = True
    session.best = best = (
        first
        if first.audit.verdict.passed and not first.audit.verdict.unsavable
        else Repair(schedule).run(learner, first)
    )
    session.hasty = False
    session.best = pruned(session, best)
    form, prior = session.best.scorer.form, best.scorer.design.prior
    assert form
    session.recipe += [str(form), *["basins chosen by a global stage"] * schedule.met_cliffs]
    session.recipe += ["pruned"] * (session.best is not best)
    if prior and prior.price and form.form is not Form.NETWORK:
        session.recipe.append(f"its margins add {prior.price:.1%} to the cost of small motions")
    if best is not first and best.audit.verdict.passed:
        episodes = session.system.scoring_episodes(np.random.default_rng(0))
        episodes = episodes[session.curriculum.savable(episodes)]
        before, after = (each.deployed(episodes).cost for each in (first, best))
        if math.isfinite(before) and after > before:
            session.recipe.append(
                f"passing the audit added {(after - before) / abs(before):.2%} to the cost"
            )
