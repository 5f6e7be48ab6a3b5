"""The options of a training run. None is needed."""

import importlib
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from types import ModuleType
from typing import Any

from vglgen.errors import InputError
from vglgen.limits import whole_number

# Each module has `learn(session)`, and may have a dataclass `Options` of its own.
METHODS = {
    "auto": "auto",
    **dict.fromkeys(("vgl-omega", "bptt", "vgl", "dhp", "gdhp"), "thesis"),
    **dict.fromkeys(("td", "hdp", "adhdp", "reinforce"), "thesis"),
    **dict.fromkeys(("ppo", "trpo", "a2c", "sac", "td3", "ddpg"), "deep"),
}
LINEAR = (0,)  # as the hidden layers: there are none


def method_module(method: str) -> ModuleType:
    if method not in METHODS:
        raise InputError(f"There is no method '{method}'. Choose from: {', '.join(METHODS)}.")
    return importlib.import_module(f"vglgen.learn.{METHODS[method]}")


@dataclass(frozen=True)
class Settings:
    """Where an option is None, the method chooses."""

    method: str = "auto"
    seed: int = 0
    hidden: tuple[int, ...] | None = None  # the widths of the hidden layers
    iterations: int | None = None  # exactly this many updates
    batch: int | None = None  # episodes per update
    threads: int | None = None  # never changes the result
    optimiser: str | None = None
    init: str | Path | None = None  # a controller file to start from
    resume: bool = False  # `init` is an earlier run on this model, and stays in the running
    own: dict[str, Any] = field(default_factory=dict)  # fields of the method's `Options`

    @classmethod
    def of(cls, **options: Any) -> "Settings":
        """Sort options into the common ones and the method's own. None means not given."""
        own = {name: value for name, value in options.items() if value is not None}
        common = {f.name: own.pop(f.name) for f in fields(cls) if f.name in own}
        method = common.get("method", cls.method)
        accepted = getattr(method_module(method), "Options", None)
        for name in own.keys() - {f.name for f in (fields(accepted) if accepted else ())}:
            flag = name.strip("_").replace("_", "-")
            raise InputError(f"The method '{method}' has no option --{flag}. Leave it out.")
        return cls(**common, own=own)

    def recorded(self) -> dict[str, Any]:
        """What shaped the result, for the controller file."""
        common = {k: v for k, v in asdict(self).items() if k not in ("threads", "own")}
        return common | {"init": self.init and Path(self.init).name} | self.own

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", whole_number(self.seed, "seed", 0, "--seed"))
        for name in ("iterations", "batch", "threads"):
            if getattr(self, name) is not None:
                value = whole_number(getattr(self, name), name, what=f"--{name}")
                object.__setattr__(self, name, value)
        if self.hidden is not None and tuple(self.hidden) == LINEAR:
            if self.method != "auto":
                raise InputError(f"--hidden 0 is for the method auto, and not for '{self.method}'.")
            object.__setattr__(self, "hidden", LINEAR)
        elif self.hidden is not None:
            whole_number(len(self.hidden), "hidden layers", what="The number of hidden layers")
            widths = [whole_number(n, "hidden units", what="A layer's width") for n in self.hidden]
            object.__setattr__(self, "hidden", tuple(widths))
