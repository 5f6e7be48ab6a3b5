"""Plant steps per second of `vglgen.train`, forward and backward, beside JAX."""

import shlex
import tempfile
import time

import numpy as np

import vglgen
from benchmarks.speed.measuring import call, heading, row
from benchmarks.speed.plants import HORIZON, PLANTS
from vglgen.compiler.toolchain import host_compiler, interface, load_library, predefined_macros
from vglgen.limits import available_cores

_CASES = [
    (name, (n, n), batch) for n, batch in ((32, 1024), (64, 1024), (32, 64)) for name in PLANTS
]
_STEPS, _JAX_SECONDS = 120_000_000, 2.0
_PEAK = b"""
typedef float lanes __attribute__((vector_size(64)));
float multiply_adds(long rounds, float factor) {
    lanes sums[12], all = {0};
    for (int k = 0; k < 12; k++) sums[k] = all + factor * (float)k;
    while (rounds--)
        _Pragma("GCC unroll 12") for (int k = 0; k < 12; k++) sums[k] += sums[k] * factor;
    for (int k = 0; k < 12; k++) all += sums[k];
    float total = 0;
    for (int lane = 0; lane < 16; lane++) total += all[lane];
    return total;
}
"""


def train(name: str, hidden: tuple, batch: int, method: str, threads: int) -> float:
    """Steps per second of a whole run, set-up included, after a short one that fills the cache."""
    for steps in (_STEPS // 40, _STEPS * 32 // hidden[0]):
        options = {"hidden": hidden, "batch": batch, "iterations": steps // (batch * HORIZON)}
        with tempfile.TemporaryDirectory() as out:
            run = vglgen.train(PLANTS[name].model(), out, method=method, threads=threads, **options)
    return run.steps / run.seconds


def jax(name: str, hidden: tuple, batch: int) -> float:
    from benchmarks.speed.in_jax import steps_per_second

    return steps_per_second(PLANTS[name], hidden, batch, _JAX_SECONDS)


def peak() -> float:
    """Multiply-adds per second on one core, with nothing else to do."""
    flags, rounds = ("-O2", "-march=native", "-ffp-contract=fast"), 50_000_000
    library = load_library({"peak.c": _PEAK}, flags, interface("float multiply_adds(long, float);"))
    times = []
    for _ in range(5):
        began = time.perf_counter()
        library.multiply_adds(rounds, 1e-9)
        times.append(time.perf_counter() - began)
    return rounds * 12 * 16 / min(times)


def _in_turns(rounds: int, *jobs: tuple, **variables: str) -> tuple[np.ndarray, float]:
    """Each job's median result, and the peak memory. Taking turns spreads any disturbance."""
    runs = [[call(*job, **variables) for job in jobs] for _ in range(rounds)]
    memory = max(run.megabytes for turn in runs for run in turn[1:])
    return np.median([[run.result for run in turn] for turn in runs], axis=0), memory


def _chosen(cases: list[tuple], only: list[str]) -> list[tuple]:
    return [case for case in cases if not only or case[0] in only]


def beside_jax(rounds: int, methods: list[str], only: list[str], avx2: bool) -> None:
    variables, cores = {}, available_cores()
    if avx2:
        compiler = (*host_compiler(), "-march=haswell")
        if "AVX512" in predefined_macros(compiler):
            raise RuntimeError(f"{compiler} still uses AVX-512")
        variables["VGLGEN_CC"] = shlex.join(compiler)
        variables["XLA_FLAGS"] = "--xla_cpu_max_isa=AVX2"
    heading("Plant", "Hidden", "Episodes", "JAX", *methods, "Peak memory")
    for case in _chosen(_CASES[: 2 if avx2 else None], only):
        jobs = [(jax, *case), *((train, *case, method, cores) for method in methods)]
        (theirs, *ours), memory = _in_turns(rounds, *jobs, **variables)
        cells = [f"{rate / 1e6:.1f} ({rate / theirs:.1f}×)" for rate in ours]
        name, hidden, batch = case
        row(name, "{},{}".format(*hidden), batch, f"{theirs / 1e6:.2f}", *cells, f"{memory:.0f} MB")


def threads(rounds: int, only: list[str]) -> None:
    most = peak()
    heading("Plant", "Hidden", "One thread", "Two threads", "Ratio", "Share of one core's peak")
    for name, hidden, batch in _chosen(_CASES[:4], only):
        jobs = [(train, name, hidden, batch, "auto", count) for count in (1, 2)]
        (one, two), _ = _in_turns(rounds, *jobs)
        # Each weight is used forward, backward, and for its own gradient.
        plant = PLANTS[name]
        products = 3 * hidden[0] * (len(plant.reach) + hidden[1] + plant.controls)
        rates, share = (f"{rate / 1e6:.1f}" for rate in (one, two)), one * products / most
        row(name, "{},{}".format(*hidden), *rates, f"{two / one:.2f}", f"{share:.0%}")
    print(f"\nThe peak is {most / 1e9:.0f} billion multiply-adds per second.")
