"""`vglgen report`."""

import hashlib
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from vglgen.analysis.margins import Margins
from vglgen.commands.benches import bench_for
from vglgen.commands.certify import proof_section
from vglgen.commands.locate import controller_path
from vglgen.compiler.numbers import Precision
from vglgen.compiler.processes import meanwhile
from vglgen.compiler.threads import using_threads
from vglgen.compiler.toolchain import host_compiler, run_compiler
from vglgen.errors import CheckFailed, InputError
from vglgen.evidence.bench import Bench
from vglgen.evidence.collection import collect_evidence
from vglgen.evidence.faults import Degradation
from vglgen.evidence.findings import LEVELS, Level, Reason, reasons
from vglgen.evidence.gap import Gap
from vglgen.evidence.maps import state_pairs
from vglgen.evidence.starts import unseen_episodes
from vglgen.evidence.tracking import StepResponse
from vglgen.export.compiled import FLAGS
from vglgen.export.footprint import Footprint, footprint
from vglgen.export.source import description
from vglgen.export.targets import TARGETS, target_named
from vglgen.export.verification import verify_sources
from vglgen.io.files import check_writable, command_line
from vglgen.io.outputs import unclaimed, write_outputs
from vglgen.limits import whole_number
from vglgen.loop.system import Episodes
from vglgen.model.loading import ModelSource
from vglgen.optimum.shooting import affordable_starts
from vglgen.plots.page import page
from vglgen.saved.file import to_json

_MOST_OPTIMAL = 4
_LIBRARIES = ("casadi", "numpy", "scipy", "unicorn")


@dataclass(frozen=True)
class Reported:
    ok: bool  # False if the verdict is "fail"
    verdict: Level
    reasons: list[Reason]
    name: str
    file: Path
    html: Path
    episodes: int
    cost: float
    success: float
    gap: Gap | None
    worst: list[int]  # episodes, counted from 1, for `simulate_loop`
    poles: list[tuple[float, float]]  # real and imaginary parts, at the middle parameters
    margins: list[Margins]
    degradations: list[Degradation]
    steps: list[StepResponse]
    footprints: list[Footprint]


def report(
    file: str | Path | None = None,
    plant: ModelSource | None = None,
    starts: str | Path | None = None,
    pairs: Sequence[str | Sequence[str]] = (),
    targets: Sequence[str] | None = None,
    optimal: int | None = None,
    min_success: float | None = None,
    max_gap: float | None = None,
    seed: int = 0,
    precision: Precision | None = None,
    out: str | Path | None = None,
    on_stage: Callable[[str], None] = lambda stage: None,
    threads: int | None = None,
) -> Reported:
    """Measure a controller's compiled C, and write the evidence as one HTML file.

    A failing verdict raises nothing: the report is written, and the result has `ok` False.
    `plant` is another model to control. `pairs` names states to map, as in `["angle,spin"]`.
    """
    seed = whole_number(seed, "seed", 0, "--seed")
    if not 0 <= (min_success or 0) <= 1 or not (max_gap or 0) >= 0:
        raise InputError("--min-success must be a share from 0 to 1, and --max-gap at least 0.")
    targets = list(TARGETS) if targets is None else [t for t in targets if t != "none"]
    for target in targets:
        target_named(target)
    path = controller_path(file)
    bench = bench_for(path, plant, precision)
    suffix = f"_on_{bench.other.name}.html" if bench.other else ".html"
    html = Path(out or unclaimed(path.with_name(path.stem + suffix)))
    if html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is {html}, but must name an .html file.")
    check_writable(html.parent)
    chosen, _ = (
        state_pairs(bench.loop.wiring.plant, pairs),
        bench.system.input_rows(bench.loop.wiring),
    )

    episodes = _distinct(unseen_episodes(bench.system, starts, seed))
    random = starts is None and not bench.system.problem.starts and len(episodes) > 1
    if optimal is None:
        optimal = min(affordable_starts(bench.system), _MOST_OPTIMAL)
    optimal = min(whole_number(optimal, "batch", 0, "--optimal"), len(episodes))

    with threadpool_limits(1), using_threads(threads), np.errstate(all="ignore"):
        sources = bench.sources
        with meanwhile(lambda: _code(bench, sources, path, targets)) as checked:
            found = collect_evidence(bench, episodes, random, optimal, chosen, on_stage)
            on_stage("checking and measuring the C")
            code, chips = checked()
        given = [*reasons(bench, found, min_success, max_gap), *code]
        given.sort(key=lambda reason: LEVELS.index(reason.level))
        verdict = given[0].level
        on_stage("drawing")
        text = page(
            bench,
            found,
            verdict=verdict,
            reasons=given,
            footprints=chips,
            proof=None if bench.other else proof_section(path),
            provenance=_provenance(bench, path, starts, seed),
            replays=[
                each.replay(path, *_plant_option(plant)) for each in bench.audit.verdict.failures
            ],
            replay=_replay(bench, path, plant, starts, seed),
        )
    write_outputs({html: text.encode(errors="replace")}, named=[html])
    poles = bench.equilibria[0].poles if bench.equilibria else np.empty(0)
    return Reported(
        ok=verdict != "fail",
        verdict=verdict,
        reasons=given,
        name=bench.controller.problem.name,
        file=path,
        html=html,
        episodes=len(episodes),
        cost=float(found.own.costs.mean()),
        success=float(found.own.succeeded.mean()),
        gap=found.gap,
        worst=[index + 1 for index in found.worst],
        poles=[(float(pole.real), float(pole.imag)) for pole in poles],
        margins=found.margins,
        degradations=found.degradations,
        steps=[each.figures for each in found.tracking],
        footprints=chips,
    )


def _distinct(episodes: Episodes) -> Episodes:
    """Copies of one episode are no more evidence than the one."""
    varies = np.ptp(np.vstack([episodes.start, episodes.context]), axis=1).any()
    return episodes if varies or episodes.noise.size else episodes[:1]


def _code(
    bench: Bench, sources: dict[str, bytes], path: Path, targets: list[str]
) -> tuple[list[Reason], list[Footprint]]:
    """The report is of freshly emitted C, so the C that lies beside the file has to be the same."""
    beside = {name: path.with_name(name) for name in sources}
    on_disk = {name: source.read_bytes() for name, source in beside.items() if source.is_file()}
    chips = []
    try:
        agreed = verify_sources(bench.controller, sources | on_disk, bench.precision)
        for target in dict.fromkeys(targets):
            chips.append(footprint(bench.controller, target, bench.precision, sources, effort=0.1))
    except CheckFailed as error:
        return [Reason("fail", f"The C fails verification. {error}")], chips
    close = f"within {agreed.command_error:.0e} of the commands' range"
    text = f"The C agrees with Python {close if agreed.command_error else 'exactly'}"
    cores = f", and gives the same bits on {len(chips)} emulated core{'s' * (len(chips) > 1)}"
    return [Reason("pass", f"{text}{cores if chips else ''}.")], chips


def _replay(
    bench: Bench, path: Path, plant: ModelSource | None, starts: str | Path | None, seed: int
) -> str:
    words = ["vglgen", "simulate", str(path), *_plant_option(plant)]
    words += ["--starts", str(starts)] * (starts is not None) + ["--seed", str(seed)] * bool(seed)
    return command_line(words + ["--precision", bench.precision])


def _plant_option(plant: ModelSource | None) -> list[str]:
    return (
        []
        if plant is None
        else ["--plant", str(plant) if isinstance(plant, str | Path) else "PLANT.py"]
    )


def _provenance(bench: Bench, path: Path, starts: str | Path | None, seed: int) -> dict[str, str]:
    record, header = bench.controller.record, description(bench.controller, bench.precision)
    files = {path.name: path.read_bytes(), **bench.sources}
    files |= {} if starts is None else {"the starts": Path(starts).read_bytes()}
    files |= {"the plant": to_json(bench.other).encode()} if bench.other else {}
    settings = {name: value for name, value in record.settings.items() if value is not None}
    compiler = run_compiler([*host_compiler(), "--version"], Path()).partition("\n")[0]
    return {
        **{f"SHA-256 of {name}": hashlib.sha256(data).hexdigest() for name, data in files.items()},
        "model and weights hashes": f"{header['model_hash']}, {header['weights_hash']}",
        "trained with": ", ".join(f"{name.strip('_')} {value}" for name, value in settings.items()),
        "trained by": f"vglgen {record.version}",
        "report's seed": str(seed),
        "reported by": ", ".join(f"{name} {version(name)}" for name in ("vglgen", *_LIBRARIES)),
        "host": f"Python {platform.python_version()}, {platform.system()} {platform.machine()}",
        "compiler": f"{compiler.partition(' (')[0]} {' '.join(FLAGS)}",
    }
