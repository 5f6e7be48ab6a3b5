"""Model-free deep reinforcement learning: it reads costs, and never the plant's derivatives."""

from vglgen.learn.deep.off_policy import OffPolicy
from vglgen.learn.deep.on_policy import OnPolicy
from vglgen.learn.deep.options import ON_POLICY, Options, resolved
from vglgen.learn.session import Scorer, Session
from vglgen.learn.warm_start import starting_weights

__all__ = ["Options", "learn"]
_SCORINGS = 24


def learn(session: Session) -> None:
    settings = session.settings
    plan = resolved(settings, session.system)
    learner = (OnPolicy if plan.method in ON_POLICY else OffPolicy)(session, plan)
    actor = learner.actor
    scorer = Scorer(session, actor)
    exported = learner.weights[: actor.network.end]  # a view, which follows the updates
    exported[:] = starting_weights(session, scorer.policy, exported)
    learner.begin()
    session.recipe.append(
        f"actor with {plan.hidden} hidden units, {plan.iterations} rounds of {plan.batch} "
        f"episodes, discounted by {plan.discount:.4g} while learning"
    )
    session.offer(scorer(exported))
    interval = max(plan.iterations // _SCORINGS, 1)
    for i in range(plan.iterations):
        learner.iterate(i / plan.iterations)
        if (i + 1) % interval == 0 or i + 1 == plan.iterations:
            session.offer(scorer(exported))
        session.report(plan.method, (i + 1) / plan.iterations)
