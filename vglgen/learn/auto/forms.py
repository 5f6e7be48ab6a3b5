"""Which forms of the critic suit a plant."""

import contextlib

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.errors import InputError
from vglgen.learn.auto.learner import Learner
from vglgen.learn.session import Session
from vglgen.learn.warm_start import starting_weights
from vglgen.loop.law import ControlLaw
from vglgen.loop.policy import freeze, thaw
from vglgen.loop.rollout import Outcome, Simulator
from vglgen.loop.simulation import ReferencePlant, law_drive
from vglgen.policy.curved import CurvedPolicy
from vglgen.saved.file import load


def forms(session: Session, hidden: tuple[int, ...]) -> list[CurvedPolicy]:
    """A network on top of the regulator, beside it, and alone; as far as each makes sense."""
    system, scales, prior = session.system, session.scales, session.prior
    found = []
    if prior and prior.regulated:
        found.append(CurvedPolicy(system, scales, prior, hidden))
        if prior.attracts and prior.exact:
            found.append(CurvedPolicy(system, scales, prior, hidden, local=True))
    return [*found, CurvedPolicy(system, scales, None, hidden)]


def settles(session: Session, final: np.ndarray) -> bool:
    """Whether nearly all episodes, given by their last states, end near the resting point."""
    system, prior = session.system, session.prior
    assert prior
    s, p = ca.SX.sym("s", system.ns), ca.SX.sym("p", system.np)
    given = session.held_out.context[: system.np, : final.shape[1]]
    (errors,) = Batched([s, p], [prior.error(s, p) / session.scales.spread])(final, given)
    return bool((abs(errors[: system.nx]) < 0.25).all(axis=0).mean() >= 0.75)


def rescale(session: Session, outcome: Outcome) -> bool:
    """Widen the scales to where typical episodes really go, if that is far from the starts."""
    before, system = session.scales, session.system
    low, high = np.median(outcome.low, axis=1), np.median(outcome.high, axis=1)
    periodic = np.flatnonzero([bool(state.period) for state in system.problem.states])
    low[periodic] = high[periodic] = before.middle[periodic]
    session.scales = before.covering(low, high)
    return session.scales is not before


def starting_learner(session: Session, hidden: tuple[int, ...]) -> Learner:
    """Without a race: the form of `--init`'s controller, or else the likeliest to win."""
    settings, prior = session.settings, session.prior
    if settings.init is not None:
        controller = load(settings.init)
        earlier = controller.policy
        if earlier.inputs == (("seen", session.system.ns), ("p", session.system.np)):
            simulate = Simulator(session.system, thaw(earlier), settings.threads)
            rescale(session, simulate(session.held_out, controller.weights))
        widths = tuple(node.data.outputs for node in earlier.nodes if node.op == "dense")[:-1]
        *others, last = forms(session, settings.hidden or widths or hidden)
        if others and not widths:
            return Learner(session, others[0])
        for policy in others:
            with contextlib.suppress(InputError):
                return _continued(session, policy)
        return _continued(session, last)
    choices = forms(session, hidden)
    if not (prior and prior.regulated and prior.attracts and prior.exact):
        return Learner(session, choices[-1])
    system = session.system
    run = ReferencePlant(system).run(
        session.held_out[:8], law_drive(ControlLaw(system, prior.clipped_lqr))
    )
    return Learner(session, choices[0 if settles(session, run.states[-1]) else 1])


def _continued(session: Session, policy: CurvedPolicy) -> Learner:
    fresh = policy.network.initial_weights(session.rng)
    weights = starting_weights(session, freeze(policy, session.system), fresh)
    return Learner(session, policy, weights)
