"""Each feature's time as a command and as a function, and its C's, at two sizes."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.speed.chains import write_chain
from benchmarks.speed.commands import UPDATES, failed, flags, function_seconds, run_vglgen
from benchmarks.speed.measuring import call, heading, row
from vglgen.io.files import bundled

_GOAL = 'goal = model.parameter("goal", (-0.2, 0.2), rate=0.02, preview={})\nmodel.cost('
_BUILD = {"iterations": UPDATES, "target": "cortex-m4"}


def _jobs(folder: Path, scale: int) -> Iterator[tuple[str, str, list[Any], dict[str, Any]]]:
    """A feature's name, its command, arguments and options. Its files are written first."""

    def chain(states: int, *changes: tuple[str, str]) -> list[Any]:
        path = write_chain(folder, states, max(states // 4, 1), operations=5 * states)
        for old, new in changes:
            path.write_text(path.read_text().replace(old, new))
        return [path.name]

    states, file = 2 * scale, ["generated/chain/chain.vgl"]
    yield f"the audit, {states} states", "build", chain(states), _BUILD
    if scale == 1:  # ten times the states are too many to enclose
        yield f"`certify`, {states} states", "certify", file, {"seconds": 60}
    yield (
        f"fixed point, {states} states",
        "emit_c",
        file,
        {"precision": "fixed", "target": "cortex-m4"},
    )
    sensed = "model.cost(", 'model.measure("seen", angle, std=0.003)\nmodel.cost('
    yield f"the estimator, {states} states", "build", chain(states, sensed), _BUILD
    ahead = ("model.cost(", _GOAL.format(4 * scale)), ("sumsqr(angle)", "sumsqr(angle - goal)")
    yield f"a preview of {4 * scale} steps", "build", chain(2, *ahead), _BUILD
    levels = "bounds=(-1, 1)", f"levels=np.linspace(-1, 1, {2 * scale + 1}).tolist(), dwell=2"
    yield f"{2 * scale + 1} levels", "build", chain(2, levels), _BUILD
    shutil.copytree(bundled("models") / "logged", folder, dirs_exist_ok=True)
    logs = [Path(shutil.copy(folder / "joint.csv", folder / f"{k}.csv")).name for k in range(scale)]
    yield f"`fit`, {800 * scale:,} rows", "fit", ["joint.py", logs], {}


def every_feature(scales: list[int], warm: bool) -> None:
    heading("Feature", "Cold, s", "CPU, s", "Instructions", *["Function, s"] * warm)
    for scale in scales:
        with tempfile.TemporaryDirectory() as scratch:
            folder, cache = Path(scratch), f"{scratch}/cache"
            for name, function, arguments, options in _jobs(folder, scale):
                shutil.rmtree(cache, ignore_errors=True)
                words = [arguments[0], *(word for more in arguments[1:] for word in more)]
                command = function.replace("_", "-")
                run = run_vglgen(folder, cache, command, *words, *flags(options), "--json")
                result = json.loads(run.output)
                chip = result.get("emitted", result).get("footprint")
                cells = [f"{run.seconds:.1f}", f"{run.cpu_seconds:.1f}"]
                cells += [f"{chip['most_instructions']:,}" if chip else ""]
                if warm:
                    given = scratch, function, arguments, options
                    cells += [f"{call(function_seconds, *given, VGLGEN_CACHE=cache).result:.1f}"]
                row(name + failed(run), *cells)
