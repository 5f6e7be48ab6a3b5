"""The options of the deep RL methods, and what each method does where none is given."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from vglgen.errors import InputError
from vglgen.learn.settings import Settings
from vglgen.loop.system import System

ON_POLICY = ("ppo", "trpo", "a2c")
_LAST_NOISE, _CRITIC_FIRST = 0.1, 0.1
_LARGEST_ROUND = 2**25  # numbers that one round of episodes may record


@dataclass(frozen=True)
class Options:
    """docs/deep-rl.md describes them. A method refuses those that mean nothing to it."""

    discount: float = 1.0
    exploration: float = 0.0
    actor_rate: float = 0.0
    critic_rate: float = 0.0
    critic_hidden: int = 0
    minibatch: int = 0
    lambda_: float = 0.0
    epochs: int = 0
    clip_range: float = 0.0
    kl_penalty: bool = False
    kl_target: float = 0.0
    updates: int = 0
    target_smoothing: float = 0.0
    lookahead: int = 1


@dataclass(frozen=True, kw_only=True)
class Plan(Options):
    """Every setting of a run, decided."""

    method: str
    hidden: tuple[int, ...]
    iterations: int
    batch: int
    warm: bool  # the actor starts from a trained controller

    def noise(self, progress: float) -> float:
        """The least size of the exploration, which fades over the run."""
        return self.exploration * (min(_LAST_NOISE / self.exploration, 1)) ** progress

    def acting(self, progress: float) -> bool:
        """A trained actor waits until the critics have caught up with it."""
        return not self.warm or progress >= _CRITIC_FIRST


_ON = {"critic_rate": 3e-3, "critic_hidden": 32, "lambda_": 0.9}
_OFF = {"actor_rate": 3e-3, "critic_rate": 3e-3, "critic_hidden": 32, "minibatch": 96}
_OFF |= {"updates": 64, "target_smoothing": 0.1, "lookahead": 2}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "ppo": _ON
    | {
        "actor_rate": 3e-3,
        "minibatch": 512,
        "epochs": 2,
        "clip_range": 0.2,
        "kl_penalty": False,
        "kl_target": 0.01,
    },
    "trpo": _ON | {"minibatch": 512, "epochs": 2, "kl_target": 0.01},
    "a2c": _ON | {"actor_rate": 2e-3, "critic_rate": 1e-2, "lambda_": 0.97},
    **dict.fromkeys(("sac", "td3", "ddpg"), _OFF),
}
# How many rounds, and about how many plant steps in each.
_ROUNDS = {"ppo": (400, 12_800), "trpo": (400, 12_800), "a2c": (3000, 3_200)}
_RANGES = {
    "discount": (1e-3, 1),
    "exploration": (1e-3, 10),
    "actor_rate": (1e-9, 1),
    "critic_rate": (1e-9, 1),
    "critic_hidden": (1, 512),
    "minibatch": (1, 65_536),
    "lambda_": (0, 1),
    "epochs": (1, 1_000),
    "clip_range": (1e-6, 10),
    "kl_target": (1e-9, 10),
    "updates": (1, 10_000),
    "target_smoothing": (1e-9, 1),
    "lookahead": (1, 100),
}


def resolved(settings: Settings, system: System) -> Plan:
    method, problem = settings.method, system.problem
    if settings.optimiser not in (None, "adam"):
        raise InputError(f"The method '{method}' works with Adam only. Leave out --optimiser.")
    # Bootstrapping at a time-out needs a discount, so look about as far ahead as an episode lasts.
    farsighted = 1.0 if problem.timed else 1 - 2 / max(problem.horizon, 4)
    values: dict[str, Any] = _DEFAULTS[method] | {"discount": min(problem.discount, farsighted)}
    values["exploration"] = 1.0 if settings.init is None else 0.2
    for name, value in settings.own.items():
        values[name] = _checked(method, name, value, values)
    if values["discount"] > problem.discount or (values["discount"] == 1 and not problem.timed):
        raise InputError(
            f"--discount is {values['discount']:g}, but may not exceed the model's own, and must "
            "be below 1 unless the model uses clock(), because a time-out is bootstrapped."
        )
    if method == "ppo":
        unused = "clip_range" if values["kl_penalty"] else "kl_target"
        if unused in settings.own:
            raise InputError("Give ppo --clip-range alone, or --kl-target with --kl-penalty.")
    rounds, steps = _ROUNDS.get(method, (600, 3_200))
    batch = settings.batch or 16 * min(math.ceil(steps / problem.horizon / 16), 64)
    if (
        settings.batch
        and batch > 16
        and batch * problem.horizon * (system.ns + system.nu) > _LARGEST_ROUND
    ):
        raise InputError(f"{batch} episodes per round would not fit in memory. Lower --batch.")
    return Plan(
        **values,
        method=method,
        hidden=settings.hidden or (32, 32),
        iterations=settings.iterations or rounds,
        batch=batch,
        warm=settings.init is not None,
    )


def _checked(method: str, name: str, value: Any, defaults: dict[str, Any]) -> Any:
    flag = "--" + name.strip("_").replace("_", "-")
    if name not in defaults:
        raise InputError(f"The method '{method}' has no option {flag}. Leave it out.")
    kind = type(getattr(Options, name))
    if kind is bool:
        if not isinstance(value, bool):
            raise InputError(f"{flag} is {value!r}, but must be True or False.")
        return value
    low, high = _RANGES[name]
    number = isinstance(value, Real) and not isinstance(value, bool)
    if not (number and low <= value <= high and kind(value) == value):
        what = "a whole number" if kind is int else "a number"
        raise InputError(f"{flag} is {value!r}, but must be {what} from {low:g} to {high:g}.")
    return kind(value)
