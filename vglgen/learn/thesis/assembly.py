"""From a method's options to its rule, with every scale taken from the model."""

import math

import numpy as np

from vglgen.analysis.scales import Scales
from vglgen.errors import InputError
from vglgen.learn.thesis.options import LEARN_GRADIENTS, Options, descends_cost
from vglgen.learn.thesis.rule import Rule
from vglgen.loop.system import System
from vglgen.policy.actor import ActionNetwork
from vglgen.policy.critics import CommandCritic, ScalarCritic, VectorCritic
from vglgen.policy.greedy import Greedy, GreedyLaw
from vglgen.policy.network import Shape

_CRITICS = {"vector": VectorCritic, "scalar": ScalarCritic, "command": CommandCritic}


def assemble(
    system: System,
    scales: Scales,
    method: str,
    options: Options,
    hidden: tuple[int, ...],
    worth: float | None = None,
) -> Rule:
    """`worth` is the critic's output scale, in place of the one that suits the model."""
    shape = Shape(hidden, options.activation, options.shortcuts)
    greedy = options.policy != "network"
    law = GreedyLaw(system, scales, options.policy if greedy else "continuous", options.softness)
    if options.policy == "bang-bang" and len(law.squashed) < system.nu:
        raise InputError("A bang-bang policy needs two bounds on every control. Give them bounds.")
    worth = worth or (
        law.worth if descends_cost(method, options) else typical_value(system, scales)
    )
    critic = _CRITICS[options.critic](system, scales, shape, worth)

    # The identity, for states scaled to ±1. No command depends on the gradient along the clock.
    metric = scales.spread**2
    if system.problem.timed:
        metric[-1] = 0
    omega = method == "vgl-omega"
    if omega:
        metric *= options.ridge * law.typical_omega
    noise = options.exploration * scales.command_spread
    return Rule(
        Greedy(law, critic) if greedy else ActionNetwork(system, scales, shape, critic.network.end),
        critic,
        options.lambda_,
        metric if method in LEARN_GRADIENTS and metric.any() else None,
        omega,
        options.value_weight,
        options.actor_update,
        law,
        noise if np.any(noise) else None,
        discounted=omega or method == "reinforce",
        learn_end=options.learn_end,
    )


def typical_value(system: System, scales: Scales) -> float:
    """Between the cost of one step, and that cost over all the steps that count."""
    problem = system.problem
    steps = min(problem.horizon, 1 / (1 - problem.discount) if problem.discount < 1 else math.inf)
    return scales.step_cost * math.sqrt(steps)
