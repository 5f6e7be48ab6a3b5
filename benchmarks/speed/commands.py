"""The time and memory of every command and its Python function, and how the time scales."""

import contextlib
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import vglgen
from benchmarks.speed.chains import TABLED, write_chain
from benchmarks.speed.measuring import ROOT, Measured, call, heading, measure, row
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
_MOST_GROWTH, UPDATES = 12, 100
# RLtools' example: 10,000 steps, each with one update on 100 samples, and 64,64 networks.
_RLTOOLS = {"method": "sac", "iterations": 50, "batch": 1, "updates": 200, "minibatch": 100}
_RLTOOLS |= {"hidden": "64,64", "critic-hidden": 64, "threads": 1}


def _jobs(model: Path, updates: int) -> list[tuple[str, str, str, dict[str, Any]]]:
    """Each command, with its function, its argument (none for the controller) and its options."""
    source, file, fixed = str(model), "", {"iterations": updates}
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


def flags(options: dict[str, Any]) -> list[str]:
    def text(value: Any) -> str:
        return "=".join(*value.items()) if isinstance(value, dict) else str(value)

    return [word for name, value in options.items() for word in (f"--{name}", text(value))]


def function_seconds(folder: str, name: str, arguments: list, options: dict[str, Any]) -> float:
    """Of the call alone, without starting Python or importing the function."""
    function = getattr(vglgen, name)
    with contextlib.chdir(folder), contextlib.suppress(vglgen.CheckFailed):
        began = time.perf_counter()
        function(*arguments, **options)
    return time.perf_counter() - began


def run_vglgen(
    folder: Path, cache: str, *words: object, root: Path = ROOT, refused: bool = False
) -> Measured:
    variables = {"VGLGEN_CACHE": cache, "PYTHONPATH": str(root)}
    return measure(["-m", "vglgen", *words], folder, (2,) if refused else (0, 1), **variables)


def _forget(folder: Path) -> None:
    """What `new` would refuse to overwrite, and what `sweep` would go on from."""
    (folder / "fresh.py").unlink(missing_ok=True)
    shutil.rmtree(folder / "generated/chain/sweep", ignore_errors=True)


def _trained(folder: Path) -> str:
    """So few updates may fail the audit, which gives the file another name."""
    return str(min((folder / "generated").glob("*/*.vgl"), key=lambda path: len(path.name)))


def every_command(name: str, only: list[str], warm: bool) -> None:
    heading(f"{name} model", "Cold, s", "CPU, s", "Peak MB", *["Warm, s", "Function, s"] * warm)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        jobs = _jobs(write_chain(folder, **MODELS[name]), 2 if name == "large" else UPDATES)
        for command, function, argument, options in jobs:
            if only and command not in only:
                continue
            argument, more = argument or _trained(folder), []
            with tempfile.TemporaryDirectory() as cache:
                words, given = (command, argument, *flags(options)), (function, [argument], options)
                cold = run_vglgen(folder, cache, *words)
                if warm:
                    _forget(folder)
                    more = [run_vglgen(folder, cache, *words).seconds]
                    _forget(folder)
                    more += [call(function_seconds, scratch, *given, VGLGEN_CACHE=cache).result]
            row(f"`{command}`{failed(cold)}", *_cells(cold), *(f"{t:.1f}" for t in more))


def _cells(run: Measured) -> list[str]:
    return [f"{run.seconds:.1f}", f"{run.cpu_seconds:.1f}", f"{run.megabytes:.0f}"]


def failed(run: Measured) -> str:
    return " (a check failed)" * (run.status == 1)


def everyday(baseline: Path | None) -> None:
    """With the time of another checkout, where one is given."""
    heading("Command", "Cold, s", "Warm, s", *["Baseline, cold", "Baseline, warm"] * bool(baseline))
    lander, pendulum = (bundled("models") / f"{name}.py" for name in ("lander", "pendulum"))
    for words in (["--help"], ["check", pendulum], ["check", lander], ["build", lander]):
        cells = []
        for root in filter(None, (ROOT, baseline)):
            with tempfile.TemporaryDirectory() as folder:
                given = Path(folder), f"{folder}/cache", *words
                cold, *warm = (run_vglgen(*given, root=root).seconds for _ in range(3))
            cells += [f"{cold:.2f}", f"{min(warm):.2f}"]
        row(f"`{' '.join(Path(word).name for word in words)}`", *cells)


def builds(only: list[str], baseline: Path | None) -> None:
    heading("Model", *["Cold, s", "CPU, s", "Peak MB"] * (2 if baseline else 1))
    for name in only or ("pendulum", "cartpole_swingup", "crazyflie", "racecar"):
        cells = []
        for root in filter(None, (ROOT, baseline)):
            with tempfile.TemporaryDirectory() as folder:
                words = "build", root / "models" / f"{name}.py"
                cells += _cells(run_vglgen(Path(folder), f"{folder}/cache", *words, root=root))
        row(f"`{name}`", *cells)


def large_inputs() -> None:
    heading("Job", "Cold, s", "CPU, s", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "tabled.py").write_text(TABLED)
        (folder / "starts.csv").write_text("x,v\n" + "1,0.5\n" * 10_000_000)
        for words in (
            ["build", "tabled.py", "--iterations", UPDATES],
            ["evaluate", "--optimal", 4],
            ["evaluate", "--starts", "starts.csv"],
        ):
            with tempfile.TemporaryDirectory() as cache:
                run = run_vglgen(folder, cache, *words, refused="starts.csv" in words)
            row(f"`{' '.join(map(str, words))}`{failed(run)}", *_cells(run))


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
        model, options = write_chain(Path(folder), **sizes), {"iterations": updates, "batch": batch}
        return run_vglgen(Path(folder), f"{folder}/cache", "train", model, *flags(options))


def evidence(only: list[str], baseline: Path | None) -> None:
    """Each checkout trains its own controller, and then measures it with an empty cache."""
    heading("Model", "Command", *["Cold, s", "CPU, s", "Peak MB"] * (2 if baseline else 1))
    for name in only or ("wide", "long", "heavy"):
        cells: dict[str, list[str]] = {"evaluate": [], "report": []}
        for root in filter(None, (ROOT, baseline)):
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                words = "train", write_chain(folder, **MODELS[name]), "--iterations", UPDATES
                run_vglgen(folder, f"{folder}/train", *words, root=root)
                for command, found in cells.items():
                    given = folder, f"{folder}/{command}", command, _trained(folder)
                    found += _cells(run_vglgen(*given, root=root))
        for command, found in cells.items():
            row(name, f"`{command}`", *found)


def sac(baseline: Path | None) -> None:
    """At the size of RLtools' pendulum example, on one thread and already compiled."""
    heading("SAC, s", *["Baseline, s"] * bool(baseline))
    cells = []
    for root in filter(None, (ROOT, baseline)):
        with tempfile.TemporaryDirectory() as folder:
            words = "train", root / "models/pendulum.py", *flags(_RLTOOLS), "--json"
            runs = [
                run_vglgen(Path(folder), f"{folder}/cache", *words, root=root) for _ in range(3)
            ]
        cells.append(f"{min(run.result['seconds'] for run in runs):.1f}")
    row(*cells)
