"""What can go beside the C: a self-test, an example, CMake and Arduino libraries, an FMU."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vglgen.compiler.numbers import FORMATS, Precision
from vglgen.compiler.printer import Printer
from vglgen.compiler.templates import render
from vglgen.compiler.trace import Trace
from vglgen.errors import InputError
from vglgen.export.compiled import CompiledController
from vglgen.export.fmu import fmu, is_generated
from vglgen.export.source import description
from vglgen.export.verification import command_tolerances
from vglgen.io.outputs import sealed
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import System
from vglgen.saved.controller import TrainedController

# Each extra, and the file that shows it to be there.
EXTRAS = {
    "selftest": "{name}_selftest.c",
    "example": "{name}_example.c",
    "cmake": "CMakeLists.txt",
    "arduino": "arduino/{name}/library.properties",
    "fmu": "{name}.fmu",
}
_EPISODES, _STEPS = 3, 8  # of the self-test
_SECONDS = {
    spelling: seconds
    for spellings, seconds in (
        ("ns nanosecond nanoseconds", 1e-9),
        ("us µs μs microsecond microseconds", 1e-6),
        ("ms millisecond milliseconds", 1e-3),
        ("s sec second seconds", 1),
        ("min minute minutes", 60),
        ("h hr hour hours", 3600),
        ("d day days", 86400),
    )
    for spelling in spellings.split()
}


class _Run(NamedTuple):
    """Recorded steps of the compiled controller, one per row, in its own numbers."""

    x: np.ndarray
    p: np.ndarray
    u: np.ndarray
    flags: list[int]
    resets: list[int]
    spoiled: int  # the step whose first state is replaced by a NaN
    tolerances: np.ndarray


class _Plant(NamedTuple):
    printer: Printer
    body: list[str]
    start: list[str]
    p: list[str]
    y: list[str]
    told: list[str]
    first: list[str]  # the command before the first step


def extras_named(names: str | Sequence[str]) -> set[str]:
    chosen = {name.strip() for name in (names.split(",") if isinstance(names, str) else names)}
    for name in sorted(chosen - {"", *EXTRAS}):
        raise InputError(f"--with has {name!r}, but may only list: {', '.join(EXTRAS)}.")
    return chosen - {""}


def extras_present(folder: Path, name: str) -> set[str]:
    """Those that vglgen wrote for this controller before, and not a user's files of such names."""
    paths = {extra: folder / pattern.format(name=name) for extra, pattern in EXTRAS.items()}
    return {extra for extra, path in paths.items() if path.is_file() and _is_for(name, path)}


def _is_for(name: str, path: Path) -> bool:
    if path.suffix == ".fmu":
        return is_generated(path)
    content = path.read_bytes()
    return b"vglgen checksum: " in content and name.encode() in content


def extra_files(
    controller: TrainedController,
    sources: Mapping[str, bytes],
    precision: Precision,
    extras: Collection[str],
) -> dict[str, bytes]:
    """The files of these extras, by their paths from the controller's folder."""
    if not extras:
        return {}
    name, system = controller.problem.name, controller.system
    compiled = CompiledController(system, sources, precision)
    run = _record(compiled, precision)
    values = description(controller, precision) | {"extras": extras, "run": run}
    unit = _SECONDS.get(system.problem.time_unit)
    values["seconds"] = unit and unit * system.problem.dt  # the sample time, if its unit is known

    def text(template: str, **more: Any) -> bytes:
        return sealed(render(f"extras/{template}.j2", **values | more)).encode()

    selftest = {f"{name}_selftest.{end}": text(f"selftest.{end}") for end in "hc"}
    files = selftest.copy() if "selftest" in extras else {}
    if "example" in extras:
        reals: Precision = "double" if precision == "fixed" else precision
        files[f"{name}_example.c"] = text("example.c", plant=_plant(system, reals), real=reals)
    if "cmake" in extras:
        files["CMakeLists.txt"] = text("CMakeLists.txt")
    if "arduino" in extras:
        library = {f"src/{file}": content for file, content in {**sources, **selftest}.items()}
        library["library.properties"] = text("library.properties")
        library["examples/Loop/Loop.ino"] = text("sketch.ino")
        files |= {f"arduino/{name}/{file}": content for file, content in library.items()}
    if "fmu" in extras:
        starts = map(compiled.encoding.decoded, ("input", "p"), (run.x[0], run.p[0]))
        files[f"{name}.fmu"] = fmu(sources, values, np.concatenate(list(starts)).tolist())
    return files


def _record(compiled: CompiledController, precision: Precision) -> _Run:
    """The first steps of some episodes, with a NaN that the controller must recover from."""
    system = compiled.system
    episodes = system.sample(np.random.default_rng(2**62), _EPISODES)
    compiled.reset(_EPISODES)
    driven = ReferencePlant(system).run(
        replace(episodes, noise=episodes.noise[:_STEPS]), compiled.drive
    )
    columns, steps = np.nonzero(driven.alive.T)
    x = driven.seen[steps, :, columns][:, compiled.inputs]
    p = driven.told[steps, :, columns][:, compiled.parameters]
    spoiled, results = max(len(x) - 3, 0), []
    for k, step in enumerate(steps):
        if step == 0:
            compiled.reset(1)
        results.append(compiled.step(np.r_[np.nan, x[k, 1:]] if k == spoiled else x[k], p[k]))
    u, flags = map(np.concatenate, zip(*results, strict=True))
    resets = (steps == 0).astype(int).tolist()
    tolerances = command_tolerances(system, u.T, precision)
    x, p, u = map(compiled.encoding.encoded, ("input", "p", "u"), (x, p, u))
    return _Run(x, p, u, flags.tolist(), resets, spoiled, tolerances)


def _plant(system: System, precision: Precision) -> _Plant:
    """The nominal plant's step as C, and a start for it."""
    trace = Trace()
    s, u, p = trace.input("s", system.ns), trace.input("u", system.nu), trace.input("p", system.np)
    context, noise = system.nominal(p)
    step = system.step(s, u, context, noise)
    results = [(f"next[{i}] = {{}};", node) for i, node in enumerate(trace.nodes(step.state))]
    readings = trace.nodes(system.readings(step.state, context, noise))
    results += [(f"y[{i}] = {{}};", node) for i, node in enumerate(readings)]
    results.append(("*going = {};", trace.nodes(step.going)[0]))
    given = {n: f"{name}[{i}]" for name, nodes in trace.inputs.items() for i, n in enumerate(nodes)}
    printer = Printer(FORMATS[precision], vector=False, dense=lambda *_: "")
    body = printer.block(trace.graph, results, given)
    episode = system.sample(np.random.default_rng(2**62), 1)
    start, parameters = episode.start[:, 0], episode.context[: system.np, 0]
    seen = ReferencePlant(system).observe(episode.start, episode.context, np.zeros(system.nw))[0]
    told = system.moves.still(parameters)[system.told_rows]
    first = system.first_command(episode.context)[:, 0]
    arrays = start, parameters, seen[system.ns :, 0], told, first
    return _Plant(printer, body, *([printer.literal(v) for v in a] for a in arrays))
