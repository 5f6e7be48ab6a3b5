"""The default method, which needs no tuning."""

from vglgen.learn.auto import verdict
from vglgen.learn.auto.forms import starting_learner
from vglgen.learn.auto.selection import SIZES, Search, first_phase
from vglgen.learn.session import Session


def learn(session: Session) -> None:
    settings = session.settings
    if settings.iterations:
        learner = starting_learner(session, settings.hidden or SIZES[1])
        learner.train("value gradient", first_phase(learner.policy, settings.iterations))
        session.best = learner.best
        session.recipe.append(str(learner.policy))
        return
    search = Search(session)
    search.run()
    policy, best = search.choice()
    session.best = best
    session.recipe += [str(policy), *search.notes]
    if best.merit[0] == 0:  # otherwise training has diverged, which is reported for every method
        verdict.check_stable(session, best)
        verdict.check_beats_lqr(session, best)
        if search.met_cliffs:
            verdict.check_basins(session, policy, best)
