"""What a controller costs on a microcontroller, measured in closed loop on an emulated one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from vglgen.compiler.numbers import Precision
from vglgen.errors import CheckFailed
from vglgen.export.compiled import CompiledController
from vglgen.export.emulator import Emulator
from vglgen.export.source import encoded_source
from vglgen.export.targets import cross_compile, target_named
from vglgen.export.verification import bad_inputs
from vglgen.loop.simulation import ReferencePlant
from vglgen.saved.controller import TrainedController

_MOST_STEPS, _MOST_EPISODES, _MOST_PROBES = 1000, 16, 40
_MOST_INSTRUCTIONS = 10**7  # keeps a core with software arithmetic to a few seconds


@dataclass(frozen=True)
class Footprint:
    """Sizes are in bytes. On every step counted, the target and the host gave the same bits."""

    target: str
    flash: int  # code and constants, with any software arithmetic
    ram: int  # one controller's memory
    stack: int
    least_instructions: int  # per step, in closed loop
    most_instructions: int  # per step, in closed loop or on bad input
    steps: int


def footprint(
    controller: TrainedController,
    target: str = "cortex-m4",
    precision: Precision = "float",
    sources: Mapping[str, bytes] | None = None,
    compiler: str | None = None,
    effort: float = 1.0,
) -> Footprint:
    """Measure a controller's C, or raise `CheckFailed` if the target's bits differ from the host's.

    The C is emitted afresh unless `sources` are given. `compiler` is a command with its flags.
    An `effort` below 1 runs that share of the steps.
    """
    sources = sources or encoded_source(controller, precision)
    system = controller.system
    pair = _Pair(
        CompiledController(system, sources, precision), sources, precision, target, compiler
    )
    episodes = system.sample(np.random.default_rng(2**62), _MOST_EPISODES)
    probes = bad_inputs(system, episodes)
    probes = probes[:: 1 + len(probes) // max(5, int(_MOST_PROBES * effort))]
    if precision == "fixed":  # saturating takes time, so the worst is to have to saturate them all
        probes = np.r_[probes, np.outer([1e38, -1e38], np.ones(probes.shape[1]))]
    for probe in probes:
        pair.reset()
        pair.step(*np.split(probe, [len(system.problem.inputs)]))
    on_bad_input = max(pair.counts)
    pair.counts.clear()

    plant = ReferencePlant(system)
    for k in range(_MOST_EPISODES):
        affordable = _MOST_INSTRUCTIONS / max([on_bad_input, *pair.counts])
        most = max(8, int(effort * min(_MOST_STEPS, affordable)))
        episode = episodes[[k]]
        if len(pair.counts) < most:
            pair.reset()
            plant.run(replace(episode, noise=episode.noise[: most - len(pair.counts)]), pair.drive)
    image = pair.chip.image
    return Footprint(
        target,
        flash=len(image.flash) + len(image.variables),
        ram=pair.host.memory_bytes + len(image.variables),
        stack=pair.chip.stack,
        least_instructions=min(pair.counts),
        most_instructions=max(on_bad_input, *pair.counts),
        steps=len(pair.counts),
    )


class _Pair:
    """The same C on the emulated target and on the host, stepped together."""

    def __init__(
        self,
        host: CompiledController,
        sources: Mapping[str, bytes],
        precision: Precision,
        target: str,
        compiler: str | None,
    ) -> None:
        self.host, self.system, self.target = host, host.system, target
        self.name, chosen = host.system.problem.name, target_named(target)
        entries = [f"{self.name}_{function}" for function in ("step", "reset", "applied")]
        helpers = precision not in (*chosen.hardware, "fixed") or compiler is not None
        self.chip = Emulator(cross_compile(sources, entries, chosen, compiler, helpers))
        self.memory = self.chip.allocate(host.memory_bytes)
        sizes = len(host.inputs), host.told, self.system.nu
        self.x, self.p, self.u = (self.chip.allocate(8 * size) for size in sizes)
        self.counts: list[int] = []

    def reset(self) -> None:
        self.host.reset(1)
        self.chip.call(f"{self.name}_reset", self.memory, 0)

    def drive(self, seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        return self.step(seen[self.host.inputs, 0], p[self.host.parameters, 0])

    def step(self, x: np.ndarray, p: np.ndarray) -> np.ndarray:
        core, encoding = self.chip.core, self.host.encoding
        core.mem_write(self.x, encoding.encoded("input", x).tobytes())
        core.mem_write(self.p, encoding.encoded("p", p).tobytes())
        flags, count = self.chip.call(f"{self.name}_step", self.memory, self.x, self.p, self.u)
        (expected,), (expected_flags,) = self.host.step(x, p)
        size = len(expected) * np.dtype(encoding.dtype).itemsize
        u = encoding.decoded("u", np.frombuffer(core.mem_read(self.u, size), encoding.dtype))
        if u.tobytes() != expected.tobytes() or flags != expected_flags:
            raise CheckFailed(
                f"At x = {x.tolist()}, the {self.target} gives {u.tolist()} with flags {flags}, "
                f"but the host gives {expected.tolist()} with flags {expected_flags}. "
                "Build with -ffp-contract=off, and with flags that are for this target."
            )
        self.counts.append(count)
        return u[:, None].astype(float)
