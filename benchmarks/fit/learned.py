"""Controllers trained on wholly learned dynamics, against the optimum of the true plant."""

import re
from pathlib import Path

import numpy as np

import vglgen
from benchmarks.fit.common import cpu_seconds, write_log
from vglgen.commands.benches import bench_for
from vglgen.compiler.reference import Batched
from vglgen.evidence.gap import measure_gap
from vglgen.io.files import bundled
from vglgen.loop.system import System
from vglgen.model.loading import load_problem
from vglgen.problem import ranges

NOISE = 1e-3  # of each state's spread in the logs
# The new dynamics, and the experiment: the count and steps of its runs, and where they start.
CASES = {
    "cartpole": (
        "x = ca.vertcat(position, angle, speed, spin)\n"
        'model.derivative(x, model.learned("motion", [x, push], size=4))',
        (150, 20, [(-8, 8), (-2.5, 2.5), (-9, 9), (-7, 7)]),
    ),
    "lander": (
        'x = [height, speed, fuel]\nmodel.next(x, model.learned("motion", [*x, thrust], size=3))',
        (40, 20, [(0, 120), (-12, 2), (30, 60)]),
    ),
}


def logs(system: System, runs: int, steps: int, starts: list, folder: Path) -> list[Path]:
    """Random commands, held for a few steps, on the true plant."""
    rng, problem = np.random.default_rng(0), system.problem
    s, u, context, noise = system.symbols()
    step = Batched([s, u], [system.advance(s, u, context, noise)[0]])
    commands = rng.uniform(*ranges(problem.controls), (steps, runs)).repeat(3, axis=0)[:steps]
    states = [rng.uniform(*np.transpose(starts), (runs, system.nx)).T]
    for command in commands[:-1]:
        states += step(states[-1], command[None])
    seen = np.array(states)
    seen += NOISE * seen.std(axis=(0, 2), keepdims=True) * rng.standard_normal(seen.shape)
    return [
        write_log(
            folder / f"run{k}.csv",
            time=problem.dt * np.arange(steps),
            **{problem.controls[0].name: commands[:, k]},
            **{state.name: seen[:, i, k] for i, state in enumerate(problem.states)},
        )
        for k in range(runs)
    ]


def row(name: str, folder: Path, starts: int = 16) -> str:
    true, (dynamics, experiment) = bundled("models") / f"{name}.py", CASES[name]
    text = re.sub(r"^model\.(derivative|next)\(.*\n", "", true.read_text(), flags=re.MULTILINE)
    (model := folder / f"{name}.py").write_text(f"{text}\n{dynamics}\n")
    system, began = System(load_problem(true)), cpu_seconds()
    fitted = vglgen.fit(model, logs(system, *experiment, folder), threads=1)
    seconds = cpu_seconds() - began
    assert fitted.ok, fitted.failures
    bench = bench_for(vglgen.train(model, folder / name, threads=1).file, true)
    gap = measure_gap(bench, system.sample(np.random.default_rng(1), starts))
    samples = experiment[0] * experiment[1]
    cells = [
        name,
        samples,
        fitted.learned["motion"],
        f"{seconds:.0f}",
        f"{gap.mean:.2%}",
        gap.starts,
    ]
    return f"| {' | '.join(map(str, cells))} |"


def table(folder: Path) -> None:
    print("| Plant | Rows logged | Tanh units | CPU seconds to fit | Gap | Starts |")
    print("| --- " * 6 + "|")
    for name in CASES:
        print(row(name, folder), flush=True)
