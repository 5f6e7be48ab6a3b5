"""The thesis's methods as choices of parts, and the options that change those choices."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

from vglgen.errors import InputError
from vglgen.policy.greedy import LAWS, SHIFTED
from vglgen.policy.network import ACTIVATIONS


@dataclass(frozen=True)
class Options:
    """docs/thesis.md describes each. The defaults here hold unless the method has its own."""

    lambda_: float = 0.0
    policy: str = "network"
    critic: str = "vector"
    actor_update: str = "critic"
    exploration: float = 0.0  # the noise's standard deviation, over half the control's range
    value_weight: float = 0.0
    ridge: float = 0.0
    softness: float = 1.0
    online: bool = False
    learn_end: bool = False
    clipping: bool = True
    activation: str = "tanh"
    shortcuts: bool = False
    critic_rate: float | None = None  # None leaves it to the optimiser
    actor_rate: float | None = None


class Method(NamedTuple):
    own: Options
    fixed: Collection[str]  # the options that would make it another method, or mean nothing
    title: str


_GRADIENTS_ONLY = ("value_weight", "ridge")
_VALUES_ONLY = ("critic", *_GRADIENTS_ONLY)
_OWN_ACTOR = ("policy", "actor_update", "softness", *_VALUES_ONLY)
_NO_TARGETS = ("lambda_", "actor_update", "exploration", "online", "learn_end", *_GRADIENTS_ONLY)
_EXACT = Options(lambda_=1.0, policy="sigmoidal")
_VALUES = Options(critic="scalar", value_weight=1.0, exploration=0.3)
METHODS = {
    "vgl-omega": Method(_EXACT, ("value_weight", "actor_update"), "VGLΩ({:g})"),
    "bptt": Method(_EXACT, _NO_TARGETS, "BPTT"),
    "vgl": Method(Options(lambda_=0.8), _GRADIENTS_ONLY, "VGL({:g})"),
    "dhp": Method(Options(), ("lambda_", *_GRADIENTS_ONLY), "DHP"),
    "gdhp": Method(replace(_VALUES, exploration=0.0), ("critic", "ridge"), "GDHP({:g})"),
    "td": Method(replace(_VALUES, lambda_=0.8), _VALUES_ONLY, "TD({:g})"),
    "hdp": Method(_VALUES, ("lambda_", *_VALUES_ONLY), "HDP"),
    "adhdp": Method(replace(_VALUES, critic="command", actor_update="q"), _OWN_ACTOR, "ADHDP"),
    "reinforce": Method(
        replace(_VALUES, lambda_=1.0, actor_update="noise"),
        ("lambda_", "online", "learn_end", *_OWN_ACTOR),
        "REINFORCE",
    ),
}
LEARN_GRADIENTS = ("vgl-omega", "vgl", "dhp", "gdhp")

_CHOICES = {
    "policy": ("network", *LAWS),
    "critic": ("vector", "scalar"),
    "actor_update": ("critic", "target", "greedy", "noise"),
    "activation": tuple(ACTIVATIONS),
}
_RANGES = {
    "lambda_": (0, 1),
    "exploration": (0, 10),
    "ridge": (0, 1e6),
    **dict.fromkeys(("value_weight", "softness"), (1e-6, 1e6)),
    **dict.fromkeys(("critic_rate", "actor_rate"), (1e-30, 1e30)),
}


def chosen_options(method: str, given: dict[str, Any]) -> Options:
    """The method's own choices, changed by those given, if together they make sense."""
    own, fixed, _ = METHODS[method]
    for name, value in given.items():
        _check_value(name, value)
        if name in fixed and value != getattr(own, name):
            raise InputError(f"The method '{method}' does not take {_flag(name)}. Leave it out.")
    options = replace(own, **given)
    if method == "vgl-omega":
        # Ω trains the critic only along the controls, but bootstrapping reads all of it.
        ridge = 0.1 if options.lambda_ < 1 or options.online else 0.0
        policy = "continuous" if options.online else own.policy
        options = replace(replace(own, ridge=ridge, policy=policy), **given)
    if not descends_cost(method, options):
        # A critic that learns true gradients cannot make up for a soft law by growing.
        options = replace(options, softness=0.05)
    options = replace(options, **given)
    for broken, message in _conflicts(method, options, given):
        if broken:
            raise InputError(message)
    return options


def descends_cost(method: str, options: Options) -> bool:
    """Whether the update is the gradient of the cost: exactly so, or as the step gets small."""
    plain = options.lambda_ == 1 and not (options.ridge or options.exploration)
    return method == "bptt" or (method == "vgl-omega" and plain)


def _conflicts(method: str, o: Options, given: dict[str, Any]) -> list[tuple[bool, str]]:
    greedy, shifted = o.policy != "network", o.policy in SHIFTED
    unshifted = "Use --policy continuous" + ("." if method == "vgl-omega" else " or network.")
    if greedy:
        idle = ["actor_update", "actor_rate"]
    else:
        idle = ["critic", "critic_rate"] if method == "bptt" else []
        idle += [] if o.actor_update == "greedy" else ["softness"]
    return [
        *(
            (name in given, f"{_flag(name)} does nothing with --policy {o.policy}. Leave it out.")
            for name in idle
        ),
        (
            method == "vgl-omega" and not greedy,
            "Ω needs a greedy policy. For an action network, use --method vgl or bptt.",
        ),
        (
            method in ("vgl-omega", "bptt") and o.policy == "bang-bang",
            "A bang-bang policy has no derivative. Use --method vgl, or another --policy.",
        ),
        (
            shifted and bool(o.value_weight),
            f"--policy {o.policy} is only for a critic of gradients alone. {unshifted}",
        ),
        (shifted and o.online, f"--online cannot train --policy {o.policy}. {unshifted}"),
        (shifted and o.learn_end, f"--policy {o.policy} always learns the end. Drop --learn-end."),
        (o.online and o.learn_end, "--learn-end is for batch updates. Drop it, or --online."),
        (
            o.online and o.actor_update == "target",
            "--actor-update target needs whole episodes. Drop it, or --online.",
        ),
        (
            o.actor_update == "target" and method not in LEARN_GRADIENTS,
            "--actor-update target needs target gradients. Use --method vgl, dhp or gdhp.",
        ),
        (
            o.actor_update == "noise" and not o.value_weight,
            "--actor-update noise needs a critic of values. Use --method td, hdp or gdhp.",
        ),
        (
            o.actor_update == "noise" and not o.exploration,
            "Learning from the noise needs some. Give an --exploration above 0.",
        ),
    ]


def _check_value(name: str, value: Any) -> None:
    if name in _CHOICES:
        valid, wanted = value in _CHOICES[name], f"one of: {', '.join(_CHOICES[name])}"
    elif name in _RANGES:
        low, high = _RANGES[name]
        valid = isinstance(value, Real) and low <= float(value) <= high
        wanted = f"a number from {low:g} to {high:g}"
    else:
        valid, wanted = isinstance(value, bool), "true or false"
    if not valid:
        raise InputError(f"{_flag(name)} is {value!r}, but must be {wanted}.")


def _flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")
