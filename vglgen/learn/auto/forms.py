"""Which forms of the critic suit a plant."""

import math
from dataclasses import replace

import casadi as ca
import numpy as np

from vglgen.analysis.structure import fuel_costed
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import to_function
from vglgen.compiler.trace import Trace
from vglgen.learn.auto.learner import Learner
from vglgen.learn.auto.tuning import TUNING
from vglgen.learn.session import Candidate, Scorer, Session, fits
from vglgen.learn.warm_start import starting_weights
from vglgen.loop.drives import regulator_drive
from vglgen.loop.policy import freeze
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.simulator import Outcome
from vglgen.loop.system import Episodes
from vglgen.policy.curved import CurvedPolicy
from vglgen.policy.fading import rest_distance
from vglgen.policy.form import CriticForm, Form


def forms(session: Session, hidden: tuple[int, ...]) -> list[CurvedPolicy]:
    """A network on top of the regulator, beside it, and alone; as far as each makes sense."""
    coasting = tuple(fuel_costed(session.system, session.scales))
    prior, plain = (
        session.prior,
        CriticForm(Form.NETWORK, hidden, TUNING.barrier, coasting=coasting),
    )
    critics = []
    if prior and prior.regulated:
        critics.append(replace(plain, form=Form.ADDED))
        if prior.attracts and prior.exact:
            critics.append(replace(plain, form=Form.LOCAL, hand_over=TUNING.catch))
    # Where the margins bind, a network alone would give them up.
    critics += [] if len(critics) == 2 and prior and prior.price > TUNING.dear_margins else [plain]
    return [CurvedPolicy(session.system, session.design, critic) for critic in critics]


def regulator_alone(session: Session, policy: CurvedPolicy) -> Candidate:
    alone = policy.with_critic(form=Form.RICCATI, hidden=(), hand_over=0.0, reach=math.inf)
    return session.offer(Scorer(session, alone, alone.design, alone.critic)(np.zeros(0)))


def within_reach(session: Session, policy: CurvedPolicy, regulator: Candidate) -> CurvedPolicy:
    """If the regulator copes alone, it takes over again far beyond where its episodes go."""
    prior, out = policy.prior, regulator.outcome
    if not (prior and prior.attracts and prior.exact and settles(session, regulator.rested, 1.0)):
        return policy
    trace = Trace()
    s, p = trace.input("s", session.system.ns), trace.input("p", session.system.np)
    formula = trace.formula(
        {
            "y": rest_distance(
                trace, prior.error(s, p), policy.scales, prior, policy.critic.form is Form.LOCAL
            )
        }
    )
    distance, given = to_function(formula), session.held_out.context[: session.system.np]
    farthest = np.add(*(distance(end, given).full() for end in (out.low, out.high))).max()
    return policy.with_critic(reach=max(float(farthest), 100.0))


def settles(session: Session, final: np.ndarray, share: float = 0.75) -> bool:
    """Whether so many episodes, given by their last states, end near the resting point."""
    return bool(
        (distances_from_rest(session, session.held_out[: final.shape[1]], final) < 0.25).mean()
        >= share
    )


def distances_from_rest(session: Session, episodes: Episodes, final: np.ndarray) -> np.ndarray:
    system, prior = session.system, session.prior
    assert prior
    s, p = ca.SX.sym("s", system.ns), ca.SX.sym("p", system.np)
    errors = Batched([s, p], [prior.error(s, p) / session.scales.spread])
    return abs(errors(final[: system.ns], episodes.context[: system.np])[0][: system.nx]).max(
        axis=0
    )


def rescale(session: Session, outcome: Outcome) -> bool:
    """Widen the scales to where typical episodes really go, if that is far from the starts."""
    before, problem = session.scales, session.system.problem
    low, high = np.median(outcome.low, axis=1), np.median(outcome.high, axis=1)
    kept = [
        i for i, state in enumerate(problem.states) if state.period or i not in problem.relevant
    ]
    low[kept] = high[kept] = before.middle[kept]
    scales = before.covering(low, high) if np.isfinite(outcome.costs).mean() > 0.5 else before
    session.design = replace(session.design, scales=scales)
    return scales is not before


def starting_learner(session: Session, hidden: tuple[int, ...]) -> Learner:
    """Without a race: the form of `--init`'s controller, or else the likeliest to win."""
    system, prior, earlier = session.system, session.prior, session.earlier
    if earlier:
        widths = tuple(node.data.outputs for node in earlier.policy.nodes if node.op == "dense")[
            :-1
        ]
        *others, last = forms(session, session.settings.hidden or widths or hidden)
        if others and not widths:
            return Learner(session, others[0])
        known = earlier.form.form if earlier.form else None
        policy = next((each for each in others if each.critic.form is known), last)
        if earlier.form and policy.critic.form is known:
            policy = replace(policy, critic=replace(earlier.form, hidden=policy.critic.hidden))
        fresh = policy.network.initial_weights(session.rng)
        same = policy.critic.form is known and fits(earlier, system)
        return Learner(
            session, policy, starting_weights(session, freeze(policy, system), fresh, same)
        )
    choices = forms(session, hidden)
    if not (prior and prior.regulated and prior.attracts and prior.exact):
        return Learner(session, choices[-1])
    run = ReferencePlant(system).run(
        session.held_out[:8].lasting(system.problem.horizon)
        if system.moves.rows
        else session.held_out[:8],
        regulator_drive(system, prior.clipped_lqr),
    )
    return Learner(session, choices[0 if settles(session, run.states[-1]) else 1])
