"""Plant steps per second of `vglgen.train`, forward and backward, beside JAX."""

import shlex
import tempfile
import time

import vglgen
from benchmarks.speed.measuring import call, heading, row
from benchmarks.speed.plants import HORIZON, PLANTS
from vglgen.compiler.kernel import available_cores
from vglgen.compiler.toolchain import host_compiler, interface, load_library, predefined_macros

_CASES = [
    (name, (n, n), batch) for n, batch in ((32, 1024), (64, 1024), (32, 64)) for name in PLANTS
]
_METHODS = ("auto", "vgl-omega")
_JAX_SECONDS = 2.0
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


def train(name: str, hidden: tuple, batch: int, method: str, threads: int, seconds: float) -> float:
    """The steps and seconds that a run of about this length reports, with its kernels cached."""

    def run(iterations: int) -> tuple[int, float]:
        options = {"hidden": hidden, "batch": batch, "iterations": iterations, "threads": threads}
        with tempfile.TemporaryDirectory() as out:
            trained = vglgen.train(PLANTS[name].model(), out, method=method, **options)
        return trained.steps, trained.seconds

    few = 2_000_000 // (batch * HORIZON)
    _, (_, fixed), (_, short) = run(1), run(1), run(1 + few)
    steps, taken = run(round(few * seconds / max(short - fixed, 0.05)))
    return steps / taken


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


def beside_jax(seconds: float, avx2: bool) -> None:
    variables, cores = {}, available_cores()
    if avx2:
        compiler = (*host_compiler(), "-march=haswell")
        if "AVX512" in predefined_macros(compiler):
            raise RuntimeError(f"{compiler} still uses AVX-512")
        variables["VGLGEN_CC"] = shlex.join(compiler)
        variables["XLA_FLAGS"] = "--xla_cpu_max_isa=AVX2"
    heading("Plant", "Hidden", "Episodes", "JAX", *_METHODS, "Peak memory")
    for name, hidden, batch in _CASES[: 2 if avx2 else None]:
        theirs = call(jax, name, hidden, batch, **variables).result
        runs = [call(train, name, hidden, batch, m, cores, seconds, **variables) for m in _METHODS]
        cells = [f"{run.result / 1e6:.1f} ({run.result / theirs:.1f}×)" for run in runs]
        memory = f"{max(run.megabytes for run in runs):.0f} MB"
        row(name, "{},{}".format(*hidden), batch, f"{theirs / 1e6:.2f}", *cells, memory)


def threads(seconds: float) -> None:
    most = peak()
    heading("Plant", "Hidden", "One thread", "Two threads", "Ratio", "Share of one core's peak")
    for name, hidden, batch in _CASES[:4]:
        one, two = (call(train, name, hidden, batch, "auto", n, seconds).result for n in (1, 2))
        # Each weight is used forward, backward, and for its own gradient.
        plant = PLANTS[name]
        products = 3 * hidden[0] * (len(plant.reach) + hidden[1] + plant.controls)
        rates, share = (f"{rate / 1e6:.1f}" for rate in (one, two)), one * products / most
        row(name, "{},{}".format(*hidden), *rates, f"{two / one:.2f}", f"{share:.0%}")
    print(f"\nThe peak is {most / 1e9:.0f} billion multiply-adds per second.")
