"""Time per step and closed-loop cost on this machine, beside MPC and CasADi's C."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.controller import mpc
from benchmarks.controller.casadi_c import casadi_source
from vglgen.evidence.bench import Bench
from vglgen.export.compiled import FLAGS
from vglgen.export.source import encoded_source
from vglgen.loop.system import Episodes
from vglgen.saved.controller import TrainedController

_EPISODES, _REPEATS, _PASSES = 32, 3, 200
# Each state waits for the command before it, so that the CPU cannot overlap two steps.
_TIMER = """
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <time.h>
#include "{name}.h"
int casadi_step(const float *x, const float *p, float *u);
static float states[{count}][{nx}];

static {name}_t controller;

/* Seconds per step, over so many steps from a state on, with a stride of 1 or 0. */
static double timed(int first, int stride, int steps) {{
    float x[{nx}], u[{nu}] = {{0}};
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int k = 0; k < steps; k++) {{
        float nothing = 0;
        for (int i = 0; i < {nu}; i++) nothing += 0.0f * u[i];
        for (int i = 0; i < {nx}; i++) x[i] = states[first + k * stride][i] + nothing;
        {call};
    }}
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec)) / steps;
}}

int main(void) {{
    if (fread(states, sizeof states, 1, stdin) != 1) return 1;
    {name}_reset(&controller, NULL);
    for (int pass = 0; pass < {passes}; pass++) printf("%g\\n", timed(0, 1, {count}));
    for (int pass = 0; pass < {repeats}; pass++)
        for (int k = 0; k < {count}; k++) printf("%g\\n", timed(k, 0, 4));
}}
"""


def report(controller: TrainedController) -> None:
    bench, name = Bench(controller), controller.problem.name
    episodes = bench.system.sample(np.random.default_rng(1), _EPISODES)
    optimum = np.mean([plan.cost for plan in bench.optima(episodes)])
    run = bench.run(episodes)
    states = run.seen.transpose(2, 0, 1).reshape(-1, bench.system.nx)
    own = _time_c(controller, f"{name}_step(&controller, x, NULL, u)", states)
    rows = {
        "vglgen": (own, run.costs.mean()),
        "CasADi's C for the same policy": (
            _time_c(controller, "casadi_step(x, NULL, u)", states),
            None,
        ),
        "MPC: DAQP": _run_mpc(bench, mpc.Daqp, episodes),
        "MPC: TinyMPC": _run_mpc(bench, mpc.TinyMpc, episodes),
        "MPC: OSQP, condensed": _run_mpc(bench, mpc.CondensedOsqp, episodes),
        "MPC: OSQP, sparse": _run_mpc(bench, mpc.SparseOsqp, episodes),
        "MPC: Fatrop": _run_mpc(bench, mpc.Fatrop, episodes),
    }
    print("| Controller | Mean µs | Ratio | Worst µs | Ratio | Cost above the optimum |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for label, (seconds, cost) in rows.items():
        gap = "" if cost is None else f"{cost / optimum - 1:.2%}"
        cells = [f"{1e6 * a:.3g} | {a / b:,.1f}" for a, b in zip(seconds, own, strict=True)]
        print(f"| {label} | {' | '.join(cells)} | {gap} |")


def _time_c(controller: TrainedController, call: str, states: np.ndarray) -> np.ndarray:
    """Seconds per step: in the median pass over the states, and on the slowest state.

    One step is too short for the clock, so a state is timed over four, the clock's cost included.
    """
    system = controller.system
    timer = _TIMER.format(
        name=controller.problem.name,
        count=len(states),
        nx=system.nx,
        nu=system.nu,
        call=call,
        passes=_PASSES,
        repeats=_REPEATS,
    )
    sources = encoded_source(controller, "float")
    sources |= {"policy.c": casadi_source(controller), "timer.c": timer.encode()}
    with tempfile.TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_bytes(text)
        units = [file for file in sources if file.endswith(".c")]
        subprocess.run(["gcc", *FLAGS, *units, "-lm", "-o", "timer"], cwd=folder, check=True)
        given = states.astype(np.float32).tobytes()
        times = np.array(
            subprocess.check_output([Path(folder, "timer")], input=given).split(), float
        )
    each = times[_PASSES:].reshape(_REPEATS, -1).min(axis=0)
    return np.array([np.median(times[:_PASSES]), each.max()])


def _run_mpc(bench: Bench, kind: Callable, episodes: Episodes) -> tuple[np.ndarray, float]:
    """The mean and the most over steps of the least time in any repeat, and the mean cost."""
    plant, times = mpc.linear(bench.system), []
    for _ in range(_REPEATS):
        solver = kind(plant)

        def drive(seen: np.ndarray, _: np.ndarray, solver: Callable = solver) -> np.ndarray:
            u, seconds = solver(seen[:, 0])
            times.append(seconds)
            return np.clip(u, plant.low, plant.high)[:, None]

        costs = [bench.plant.run(episodes[[k]], drive).costs for k in range(len(episodes))]
    each = np.reshape(times, (_REPEATS, -1)).min(axis=0)
    return np.array([each.mean(), each.max()]), np.mean(costs)
