"""`vglgen simulate`."""

from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from vglgen.audit.verdict import Verdict
from vglgen.commands.benches import bench_for
from vglgen.commands.locate import controller_path
from vglgen.compiler.numbers import Precision
from vglgen.errors import InputError
from vglgen.evidence import scenario
from vglgen.evidence.bench import Bench
from vglgen.evidence.starts import unseen_episodes
from vglgen.export.compiled import BAD_INPUT, OUTSIDE_REGION, SENSOR_FAULT
from vglgen.io.files import check_writable
from vglgen.io.outputs import unclaimed, write_outputs
from vglgen.io.spreadsheet import heading, to_csv
from vglgen.limits import whole_number
from vglgen.loop.system import Episodes, System
from vglgen.model.loading import ModelSource
from vglgen.plots.drawing import BLUE, saved, styled
from vglgen.plots.responses import Curve, estimate_curves, responses
from vglgen.problem import Signal


@dataclass
class Simulated:
    """`columns` holds those of the CSV file, by name."""

    ok: bool  # False if the run is known to have failed, or the controller its audit
    outcome: str
    verdict: Verdict | None  # of the controller on its own model; None on another plant
    file: Path
    plant: str
    steps: int
    cost: float
    start: dict[str, float]
    final: dict[str, float]
    bad_input_steps: int
    outside_region_steps: int
    sensor_fault_steps: int
    csv: Path
    plot: Path
    table: InitVar[dict[str, np.ndarray]]

    def __post_init__(self, table: dict[str, np.ndarray]) -> None:
        self.columns = table


def simulate_loop(
    file: str | Path | None = None,
    start: Mapping[str, ArrayLike] | None = None,
    schedule: str | Path | Mapping[str, Sequence[float]] | None = None,
    plant: ModelSource | None = None,
    estimator: scenario.UsersEstimator | None = None,
    steps: int | None = None,
    starts: str | Path | None = None,
    episode: int | None = None,
    seed: int = 0,
    precision: Precision | None = None,
    out: str | Path | None = None,
) -> Simulated:
    """Run a controller's compiled C once, and write the run as `out`, a CSV file, and as a plot.

    The run begins at `start`, or else replays that `episode`, counted from 1, of those that
    `evaluate` and `report` use with the same `starts` and `seed`. `plant` is another model to
    control. `estimator(y, u)` gets the plant's sensor readings and the last command, which is None
    at first, and returns the states for the controller.
    """
    seed = whole_number(seed, "seed", 0, "--seed")
    path = controller_path(file)
    bench = bench_for(path, plant, precision)
    csv = Path(out or unclaimed(path.with_name(f"{path.stem}_run.csv")))
    if csv.suffix.lower() != ".csv":
        raise InputError(f"--out is {csv}, but must name a .csv file.")
    for given in (starts, schedule):
        if isinstance(given, str | Path) and Path(given).resolve() == csv.resolve():
            raise InputError(f"The run would overwrite its own input, {csv}. Choose another --out.")
    check_writable(csv.parent)
    problem = bench.system.problem
    if isinstance(schedule, str | Path) and str(schedule) == "audit":
        schedule = _audits_moves(bench)
    changes = {} if schedule is None else scenario.read_schedule(schedule, problem)
    steps = max(changes, default=0) + problem.horizon if steps is None else steps
    steps = whole_number(steps, "horizon", what="The length of the run, in steps,")

    chosen = _episode(bench.system, start, changes, starts, episode, seed)
    chosen = scenario.lengthened(bench.system, chosen, steps, np.random.default_rng(seed))
    run = scenario.run_scenario(bench, chosen, changes, estimator)

    columns = _columns(bench, run, estimated=estimator is not None)
    rows = zip(*(values.tolist() for _, values in columns), strict=True)
    # The last row is the final state, in which nothing is commanded.
    cells = [["" if value is None else value for value in row] for row in rows]
    table = to_csv([heading(signal) for signal, _ in columns], cells)
    drawn = problem.parameters + problem.uncertain
    shown = (
        sorted({row for change in changes.values() for row in change}) or bench.system.moves.rows
    )
    curve = Curve("", run.states, np.c_[run.commands, run.contexts[:, shown]], {"color": BLUE})
    with styled():
        picture = saved(
            responses(
                problem, [curve, *estimate_curves(bench, run)], [drawn[row] for row in shown]
            ),
            "png",
        )
    plot = unclaimed(csv.with_suffix(".png"))
    write_outputs({csv: table.encode("utf-8-sig"), plot: picture}, named=[csv])

    first = zip(problem.states + drawn, [*run.states[0], *run.contexts[0]], strict=False)
    verdict = None if bench.other else bench.controller.verdict or bench.audit.verdict
    return Simulated(
        ok=run.succeeded is not False and (verdict is None or verdict.passed),
        verdict=verdict,
        outcome=_outcome(bench, run),
        file=path,
        plant=problem.name,
        steps=len(run.commands),
        cost=run.cost,
        start={signal.name: float(value) for signal, value in first},
        final={s.name: float(v) for s, v in zip(problem.states, run.states[-1], strict=True)},
        bad_input_steps=int(np.count_nonzero(run.flags & BAD_INPUT)),
        outside_region_steps=int(np.count_nonzero(run.flags & OUTSIDE_REGION)),
        sensor_fault_steps=int(np.count_nonzero(run.flags & SENSOR_FAULT)),
        csv=csv,
        plot=plot,
        # A model's own signal keeps its name, should it be called time or flags.
        table={s.name: v.astype(float) for s, v in (columns[0], columns[-1], *columns[1:-1])},
    )


def _audits_moves(bench: Bench) -> Mapping[str, Sequence[float]]:
    verdict = (None if bench.other else bench.controller.verdict) or bench.audit.verdict
    for failure in verdict.failures:
        if failure.schedule:
            return failure.schedule
    raise InputError("The audit found no moves that fail. Give --schedule a CSV file.")


def _episode(
    system: System,
    start: Mapping[str, ArrayLike] | None,
    changes: scenario.Changes,
    starts: str | Path | None,
    episode: int | None,
    seed: int,
) -> Episodes:
    replay = starts is not None or episode is not None
    if start is not None and replay:
        raise InputError("Give either --start, or --episode and --starts, but not both.")
    if replay or (start is None and not changes):
        episodes = unseen_episodes(system, starts, seed)
        number = whole_number(1 if episode is None else episode, "iterations", what="--episode")
        if number > len(episodes):
            raise InputError(f"--episode is {number}, but there are only {len(episodes)}.")
        return episodes[[number - 1]]
    drawn = system.problem.parameters + system.problem.uncertain
    scheduled = {drawn[row].name: value for row, value in changes.get(0, {}).items()}
    named = scenario.named_start(system, {**(start or {}), **scheduled})
    return Episodes(named.start, named.context, named.noise[:0])


def _columns(bench: Bench, run: scenario.Run, estimated: bool) -> list[tuple[Signal, np.ndarray]]:
    problem = bench.system.problem
    times = np.array([float(f"{k * problem.dt:.12g}") for k in range(len(run.states))])
    held = [*zip(problem.controls, run.commands.T, strict=True)]
    held += zip(problem.parameters + problem.uncertain, run.contexts.T, strict=False)
    own = bench.controller.problem
    held += zip(
        (Signal(f"{s.name} estimate", s.unit) for s in own.states), run.estimates.T, strict=False
    )
    if estimated or own.sensors or any(state.std or state.resolution for state in problem.states):
        seen = [Signal(f"{s.name} seen", s.unit) for s in own.inputs]
        held += zip(seen, run.given.T, strict=True)
    held.append((Signal("flags"), run.flags))
    return [
        (scenario.time_signal(problem), times),
        *zip(problem.states, run.states.T, strict=True),
        *((signal, np.array([*values.tolist(), None])) for signal, values in held),
    ]


def _outcome(bench: Bench, run: scenario.Run) -> str:
    if not np.isfinite(run.cost):
        return "FAILED: the run diverged"
    if run.succeeded is None:
        return "not judged: the run ends less than one horizon after its last change"
    if run.succeeded:
        return f"succeeded: it {bench.success.criterion}"
    return f"FAILED: to succeed, a run {bench.success.criterion}"
