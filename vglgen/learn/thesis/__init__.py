"""The methods of Fairbank (2014): value-gradient learning, and those that it is compared with.

options.py     each method as a choice of parts      assembly.py    options into a `Rule`
targets.py     the λ-return and its gradient         updates.py     targets into batch updates
online.py      targets into on-line updates          gradients.py   BPTT and VGLΩ(1) in one sweep
monitor.py     whether learning diverged             unclipped.py   a plant without clipping
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from vglgen.compiler.kernel import Kernel, RepeatedKernel
from vglgen.compiler.scan import Scan
from vglgen.errors import InputError
from vglgen.learn.descent import Sweep, descend
from vglgen.learn.optimisers import Apart, GradientDescent, OnlineAdam, Optimiser, optimiser_named
from vglgen.learn.session import Session
from vglgen.learn.thesis import gradients
from vglgen.learn.thesis.assembly import assemble
from vglgen.learn.thesis.monitor import LARGEST_WEIGHT, DivergenceMonitor
from vglgen.learn.thesis.online import Online
from vglgen.learn.thesis.options import METHODS, Options, chosen_options, descends_cost
from vglgen.learn.thesis.rule import Rule
from vglgen.learn.thesis.unclipped import Unclipped
from vglgen.learn.thesis.updates import batch_update
from vglgen.learn.warm_start import starting_weights
from vglgen.loop.rollout import Fence, run
from vglgen.loop.system import Episodes, System
from vglgen.policy.greedy import Greedy

__all__ = ["Options", "learn"]

_LARGEST_TRACES = 2**24
_SPARE_NOISE = 2**18


def learn(session: Session) -> None:
    if session.system.problem.switched:
        raise InputError(
            f"A choice of level has no derivative for --method {session.settings.method}. "
            "Use the default method."
        )
    settings, method = session.settings, session.settings.method
    options = chosen_options(method, settings.own)
    system = session.system if options.clipping else Unclipped(session.system.problem)
    rule = assemble(system, session.scales, method, options, settings.hidden or (16, 16))
    title = METHODS[method].title.format(options.lambda_)
    session.recipe.append(_described(title, options, rule))

    batch = settings.batch or (16 if options.online else 64)
    optimiser = _optimiser(settings.optimiser or "adam", method, options, rule)
    if options.online:
        sweep = _online_sweep(session, system, rule, optimiser, batch)
        optimiser = GradientDescent((), rate=1)
    else:
        scan = batch_scan(system, method, options, rule, session.scales.fence)
        sweep = _batch_sweep(session, RepeatedKernel(scan, threads=settings.threads), rule, batch)

    def guarded(episodes: Episodes, weights: np.ndarray, progress: float) -> dict[str, np.ndarray]:
        scorer.check_size(weights)
        return sweep(episodes, weights, progress)

    scorer = DivergenceMonitor(session, rule.policy, title)
    fresh = np.concatenate([network.initial_weights(session.rng) for network in rule.networks])
    weights = starting_weights(session, scorer.policy, fresh)
    iterations = settings.iterations or (300 if options.online else 3000)
    _, last = descend(session, method, guarded, scorer, weights, optimiser, iterations, batch)
    scorer.conclude(last)


def batch_scan(
    system: System, method: str, options: Options, rule: Rule, fence: Fence = None
) -> Scan:
    if method == "bptt":
        return gradients.bptt(system, rule.policy, rule.policy.network.layers, fence)
    if descends_cost(method, options) and isinstance(rule.policy, Greedy) and rule.shifted:
        return gradients.vgl_omega(system, rule.policy, fence)
    return batch_update(system, rule, fence)


def _optimiser(name: str, method: str, options: Options, rule: Rule) -> Optimiser:
    if options.online and name in ("rprop", "cg"):
        raise InputError(f"--optimiser {name} needs whole batches. Use adam or sgd with --online.")
    rates = [options.critic_rate, options.actor_rate]
    if name == "adam" and not descends_cost(method, options):
        # The critic has to keep up with the policy that it describes.
        scale = 0.2 if options.online else 1
        rates = [rates[0] or 0.01 * scale, rates[1] or 0.001 * scale]
    make: Callable[..., Optimiser] = partial(optimiser_named, name)
    if options.online and name == "adam":
        make = OnlineAdam
    pairs = zip(rule.networks, rates, strict=False)
    parts = [(make(network.layers, rate), network.end) for network, rate in pairs]
    return Apart(parts) if len(parts) > 1 else parts[0][0]


class _Noise:
    """Exploration noise, cut at random from one pool. Fresh draws would outlast the kernel."""

    def __init__(self, session: Session, rule: Rule, batch: int) -> None:
        self.rng = session.rng
        self.shape = session.system.problem.horizon, session.system.nu, batch
        self.size = math.prod(self.shape) if rule.exploration is not None else 0
        self.pool = self.rng.standard_normal(self.size and self.size + _SPARE_NOISE, np.float32)

    def __call__(self) -> dict[str, np.ndarray]:
        if not self.size:
            return {}
        first = int(self.rng.random() * _SPARE_NOISE)
        return {"exploration": self.pool[first : first + self.size].reshape(self.shape)}


def _batch_sweep(session: Session, kernel: Kernel, rule: Rule, batch: int) -> Sweep:
    noise = _Noise(session, rule, batch)
    return lambda episodes, weights, _: run(kernel, episodes, weights, **noise())


def _online_sweep(
    session: Session, system: System, rule: Rule, optimiser: Optimiser, batch: int
) -> Sweep:
    """Learns along a batch of episodes, and gives the whole change as one step to descend."""
    online, noise = Online(system, rule, session.scales.fence), _Noise(session, rule, batch)
    if batch * rule.critic.network.end * online.size > _LARGEST_TRACES:
        raise InputError("The eligibility traces are too large. Lower --batch or --hidden.")

    def sweep(episodes: Episodes, weights: np.ndarray, progress: float) -> dict[str, np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"):
            learned, steps = online(episodes, weights, optimiser, progress, **noise())
        change = np.nan_to_num(weights - learned, nan=2 * LARGEST_WEIGHT)
        return {"gradients": change[None], "steps": np.array(steps)}

    return sweep


def _described(title: str, options: Options, rule: Rule) -> str:
    policy = "an action network" if options.policy == "network" else f"the {options.policy} law"
    critic = (
        "" if title == "BPTT" and options.policy == "network" else f"a {options.critic} critic, "
    )
    manner = ", on-line" * options.online + ", unclipped" * (not options.clipping)
    return f"{title} with {critic}{policy} and {rule.critic.network.hidden} hidden units{manner}"
