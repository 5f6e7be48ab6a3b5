"""VGLΩ(1) and BPTT as the thesis gives them: a vector critic, and its closed-form greedy policy."""

from vglgen.compiler.kernel import Kernel
from vglgen.learn.descent import descend
from vglgen.learn.optimisers import optimiser_named
from vglgen.learn.session import Judge, Session
from vglgen.learn.thesis import gradients
from vglgen.policy.greedy import GreedyPolicy
from vglgen.simulate.rollout import run


def learn(session: Session) -> None:
    system, settings = session.system, session.settings
    policy = GreedyPolicy(system, session.scales, settings.hidden or (16, 16))
    layers, fence = policy.network.layers, session.scales.fence
    optimiser = optimiser_named(settings.optimiser or "adam", layers)
    if settings.method == "bptt":
        scan = gradients.bptt(system, policy, layers, fence)
    else:
        scan = gradients.vgl_omega(system, policy, fence)
    kernel = Kernel(scan, threads=settings.threads)
    session.recipe.append(f"vector critic with {policy.network.hidden} hidden units")
    descend(
        session,
        settings.method,
        lambda episodes, weights, _: run(kernel, episodes, weights),
        Judge(session, policy),
        policy.network.initial_weights(session.rng),
        optimiser,
        settings.iterations or 3000,
        settings.batch or 64,
    )
