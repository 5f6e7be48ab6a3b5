"""Instructions, flash and stack on an emulated Cortex-M4, beside CasADi's C for the same policy."""

import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.controller.casadi_c import casadi_source
from vglgen.export.emulator import Emulator
from vglgen.export.footprint import footprint
from vglgen.export.source import encoded_source
from vglgen.export.targets import TARGETS, cross_compile
from vglgen.export.verification import command_tolerances
from vglgen.loop.drives import law_drive
from vglgen.loop.simulation import ReferencePlant
from vglgen.saved.controller import TrainedController

GCC = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16"
_EPISODES, _STEPS = 4, 100


def report(controllers: Iterable[tuple[str, TrainedController]]) -> None:
    sizes = "Hidden units | Instructions | Flash | RAM | Stack"
    print(f"| Model | {sizes} | Instructions ratio | Flash ratio |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for case, controller in controllers:
        own = footprint(controller)  # which fails unless the bits are the host's
        for level in ("-O0", "-Os", "-O2"):
            _link_alone(controller, level)
        mean, worst, flash = _ratios(controller)
        widths = [str(node.data.outputs) for node in controller.policy.nodes if node.op == "dense"]
        print(
            f"| `{case}` | {','.join(widths[:-1]) or 'none'} | {own.most_instructions:,} "
            f"| {own.flash:,} | {own.ram} | {own.stack} | {mean:.2f} ({worst:.2f}) | {flash:.2f} |",
            flush=True,
        )


def _gcc(*words: str, folder: str | None = None) -> str:
    return subprocess.check_output([*GCC.split(), *words], cwd=folder, text=True).strip()


def _link_alone(controller: TrainedController, level: str) -> None:
    name = controller.problem.name
    with tempfile.TemporaryDirectory() as folder:
        for file, text in encoded_source(controller, "float").items():
            Path(folder, file).write_bytes(text)
        _gcc("-std=c99", level, "-nostdlib", f"-Wl,-e,{name}_step", f"{name}.c", folder=folder)


def newlib() -> list[str]:
    parts = [_gcc(f"-print-file-name=lib{part}.a") for part in ("m", "c_nano")]
    return [*parts, _gcc("-print-libgcc-file-name")]


def casadi_chip(source: bytes) -> Emulator:
    files, target = {"policy.c": source}, TARGETS["cortex-m4"]
    return Emulator(cross_compile(files, ["casadi_step"], target, GCC, libraries=newlib()))


def own_chip(controller: TrainedController) -> Emulator:
    entries = [f"{controller.problem.name}_{function}" for function in ("step", "reset", "applied")]
    sources = encoded_source(controller, "float")
    return Emulator(cross_compile(sources, entries, TARGETS["cortex-m4"], GCC))


def _ratios(controller: TrainedController) -> tuple[float, float, float]:
    """vglgen over CasADi, with one compiler and on the same states: instructions in all,
    instructions on the worst step, and flash."""
    system, name = controller.system, controller.problem.name
    ours, theirs = own_chip(controller), casadi_chip(casadi_source(controller))

    episodes = system.sample(np.random.default_rng(0), _EPISODES)
    run = ReferencePlant(system).run(
        replace(episodes, noise=episodes.noise[:_STEPS]), law_drive(controller.loop.law)
    )
    tolerances = 10 * command_tolerances(system, np.hstack(run.commands), "float")
    memory, counts = ours.allocate(2**16), []
    for episode, step in zip(*np.nonzero(run.alive.T), strict=True):
        if step == 0:
            ours.call(f"{name}_reset", memory, 0)
        given = run.seen[step, :, episode], episodes.context[: system.np, episode]
        _, own = counted_step(ours, [f"{name}_step", memory], *given, system.nu)
        u, other = counted_step(theirs, ["casadi_step"], *given, system.nu)
        assert (abs(u - run.commands[step, :, episode]) <= tolerances).all(), "CasADi's C is wrong"
        counts.append((own, other))
    own, other = np.transpose(counts)
    return (
        own.sum() / other.sum(),
        max(own / other),
        len(ours.image.flash) / len(theirs.image.flash),
    )


def counted_step(
    chip: Emulator, call: list, seen: np.ndarray, p: np.ndarray, nu: int
) -> tuple[np.ndarray, int]:
    addresses = [chip.allocate(4 * size) for size in (len(seen), len(p), nu)]
    for address, values in zip(addresses, (seen, p), strict=False):
        chip.core.mem_write(address, values.astype(np.float32).tobytes())
    _, count = chip.call(*call, *addresses)
    return np.frombuffer(chip.core.mem_read(addresses[2], 4 * nu), np.float32), count
