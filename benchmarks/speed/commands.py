"""The time and memory of every command and its Python function, and how the time scales."""

import contextlib
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import vglgen
from benchmarks.speed.chains import write_chain
from benchmarks.speed.measuring import Measured, call, heading, measure, row
from vglgen.io.files import bundled

MODELS = {
    "small": {},
    "wide": {"states": 60, "controls": 12, "operations": 300},
    "long": {"horizon": 5000},
    "heavy": {"states": 12, "controls": 3, "operations": 50_000, "integrator": "euler"},
    "large": {
        "states": 60,
        "controls": 12,
        "horizon": 5000,
        "operations": 50_000,
        "integrator": "euler",
    },
}
_MOST_GROWTH = 12
_START_UP_MATTERS = 5.0  # seconds; a longer warm command takes what its function does


def _jobs(model: Path, updates: int) -> list[tuple[str, str, str, dict[str, Any]]]:
    """Each command, with its function, its argument and its options."""
    source, file, fixed = str(model), "generated/chain/chain.vgl", {"iterations": updates}
    return [
        ("new", "new", "fresh", {}),
        ("check", "check", source, {}),
        ("train", "train", source, fixed),
        ("emit-c", "emit_c", file, {}),
        ("verify", "verify", file, {}),
        ("build", "build", source, fixed),
        ("evaluate", "evaluate", file, {}),
        ("simulate", "simulate_loop", file, {}),
        ("report", "report", file, {}),
        ("compare", "compare", source, fixed | {"methods": "auto,ppo", "seeds": 1}),
        ("sweep", "sweep", source, {"trials": 2, "vary": {"iterations": str(updates)}}),
    ]


def _flags(options: dict[str, Any]) -> list[str]:
    def text(value: Any) -> str:
        return "=".join(*value.items()) if isinstance(value, dict) else str(value)

    return [word for name, value in options.items() for word in (f"--{name}", text(value))]


def function_seconds(folder: str, name: str, argument: str, options: dict[str, Any]) -> float:
    """Of the call alone, without starting Python or importing the function."""
    function = getattr(vglgen, name)
    with contextlib.chdir(folder), contextlib.suppress(vglgen.CheckFailed):
        began = time.perf_counter()
        function(argument, **options)
    return time.perf_counter() - began


def _vglgen(folder: Path, cache: str, *words: object) -> Measured:
    return measure(["-m", "vglgen", *words], folder, VGLGEN_CACHE=cache)


def _forget(folder: Path) -> None:
    """What `new` would refuse to overwrite, and what `sweep` would go on from."""
    (folder / "fresh.py").unlink(missing_ok=True)
    shutil.rmtree(folder / "generated/chain/sweep", ignore_errors=True)


def every_command(name: str, updates: int, only: list[str]) -> None:
    heading(f"{name} model", "Cold, s", "Warm, s", "Function, s", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for command, function, argument, options in _jobs(
            write_chain(folder, **MODELS[name]), updates
        ):
            if only and command not in only:
                continue
            with tempfile.TemporaryDirectory() as cache:
                words, given = (command, argument, *_flags(options)), (function, argument, options)
                cold = _vglgen(folder, cache, *words)
                _forget(folder)
                inside = call(function_seconds, scratch, *given, VGLGEN_CACHE=cache).result
                _forget(folder)
                warm = _vglgen(folder, cache, *words) if inside < _START_UP_MATTERS else None
            times = f"{cold.seconds:.1f}", f"{warm.seconds:.1f}" if warm else "", f"{inside:.1f}"
            failed = " (a check failed)" * cold.status
            row(f"`{command}`{failed}", *times, f"{cold.megabytes:.0f}")


def everyday() -> None:
    heading("Command", "Cold", "Warm")
    for words in (["--help"], ["build", bundled("models") / "lander.py"]):
        with tempfile.TemporaryDirectory() as folder:
            cold, *warm = (_vglgen(Path(folder), f"{folder}/cache", *words) for _ in range(4))
        shown = " ".join(Path(word).name for word in words)
        row(f"`{shown}`", f"{cold.seconds:.2f} s", f"{min(run.seconds for run in warm):.2f} s")


def scaling() -> bool:
    """Whether a cold `train` of ten times the size takes at most twelve times as long."""
    euler = {"states": 12, "controls": 3, "integrator": "euler"}
    cases = {
        "horizon, 500 to 5,000": [({"horizon": 500 * k}, 500, 64) for k in (1, 10)],
        "batch, 512 to 5,120": [({}, 300, 512 * k) for k in (1, 10)],
        "operations, 5,000 to 50,000": [
            (euler | {"operations": 5000 * k}, 20, 64) for k in (1, 10)
        ],
        "states, 6 to 60": [
            ({"states": 6 * k, "controls": k, "operations": 300 * k}, 100, 64) for k in (1, 10)
        ],
    }
    heading("Ten times the", "Before", "After", "Ratio", "Ratio of CPU time", "Peak memory")
    ratios = []
    for name, sizes in cases.items():
        small, large = (_cold_train(*size) for size in sizes)
        ratios.append(large.seconds / small.seconds)
        times = (f"{run.seconds:.1f} s" for run in (small, large))
        cpu = large.cpu_seconds / small.cpu_seconds
        row(name, *times, f"{ratios[-1]:.1f}", f"{cpu:.1f}", f"{large.megabytes:.0f} MB")
    return max(ratios) <= _MOST_GROWTH


def _cold_train(sizes: dict[str, Any], updates: int, batch: int) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        model, flags = write_chain(Path(folder), **sizes), {"iterations": updates, "batch": batch}
        return _vglgen(Path(folder), f"{folder}/cache", "train", model, *_flags(flags))
