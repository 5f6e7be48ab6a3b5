"""`--hidden 0`: the best linear law within the limits, which is the smallest controller."""

import numpy as np

from vglgen.compiler.symbolic import to_function
from vglgen.compiler.trace import Trace
from vglgen.errors import InputError
from vglgen.learn.auto.forms import regulator_alone
from vglgen.learn.auto.learner import Learner, gain
from vglgen.learn.auto.schedule import Schedule
from vglgen.learn.auto.switching import SwitchingLearner
from vglgen.learn.auto.tuning import TUNING
from vglgen.learn.session import Candidate, Session
from vglgen.policy.curved import CurvedPolicy
from vglgen.policy.form import CriticForm, Form

_TIGHTENINGS = 2


def learn_linear(session: Session) -> None:
    """The Riccati gain is best for small motions. A trained one allows for large ones too."""
    if session.earlier and any(node.op == "each" for node in session.earlier.policy.nodes):
        raise InputError(
            "--init has hidden layers, so it cannot go with --hidden 0. Leave one out."
        )
    system, prior, schedule = session.system, session.prior, Schedule(session)
    policy = CurvedPolicy(system, session.design, CriticForm(Form.NETWORK, (), TUNING.barrier))
    regulated = policy.with_critic(form=Form.RICCATI) if prior and prior.regulated else None
    regulator = regulator_alone(session, regulated) if regulated else None
    kind = SwitchingLearner if system.problem.switched else Learner
    learner = kind(session, policy, _like(regulated, policy) if regulated else None)
    first = TUNING.from_regulator if regulated else TUNING.from_nothing._replace(soft=True)
    if iterations := session.settings.iterations:
        learner.train("linear", first._replace(iterations=iterations))
        best = learner.best
    else:
        schedule.train(learner, "linear", first)
        schedule.converge(learner, TUNING.converging, repeats=3)
        best = _passing(schedule, learner, regulator)
    session.best = best
    session.recipe.append("a Riccati critic alone" if best is regulator else "a trained linear law")


def _passing(schedule: Schedule, learner: Learner, regulator: Candidate | None) -> Candidate:
    """The cheaper one that passes its audit, or else the one that comes nearest."""
    tried = [learner.best]
    if regulator:
        tried.insert(int(gain(regulator, learner.best) > TUNING.worthwhile), regulator)
    for _ in range(_TIGHTENINGS):
        if any(each.audit.verdict.passed for each in tried):
            break
        failed = learner.best.audit
        learner.penalty.tighten(failed.violations)
        if len(failed.lessons):
            schedule.session.dwell_on(failed.lessons)
        learner.best = schedule.session.offer(learner.scorer(learner.best.weights))
        schedule.converge(learner, TUNING.repairing)
        tried.append(learner.best)
    passed = next((each for each in tried if each.audit.verdict.passed), None)
    return passed or min(tried, key=lambda each: each.audit.shortfall)


def _like(regulator: CurvedPolicy, policy: CurvedPolicy) -> np.ndarray:
    """The weights with which `policy` aims where the regulator does, by least squares."""
    system, scales, trace = policy.system, policy.scales, Trace()
    (layer,), given = policy.network.layers, system.np + len(system.problem.previews)
    seen, p = trace.input("seen", system.ns), trace.input("p", given)
    aims = {str(k): each.aim(trace, seen, p)[0] for k, each in enumerate((regulator, policy))}
    formula = trace.formula({"features": policy.features(trace, seen, p)} | aims)
    ones = np.r_[np.zeros(layer.bias_offset), np.ones(layer.outputs)]  # every output is then 1
    parameters = np.zeros((given, scales.states.shape[1]))
    parameters[: system.np] = scales.contexts[: system.np]
    features, aim, unit = (
        v.full().T for v in to_function(formula, ones)(scales.states, parameters)
    )
    wanted = np.zeros((len(aim), layer.outputs))
    wanted[:, : system.nu] = (aim - scales.command_middle) / (unit - scales.command_middle)
    fitted = np.linalg.lstsq(np.c_[features, np.ones(len(aim))], wanted, 1e-6)[0]
    return np.r_[fitted[:-1].T.ravel(), fitted[-1]]
