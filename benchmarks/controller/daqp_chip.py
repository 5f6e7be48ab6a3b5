"""Instructions on an emulated Cortex-M4, beside MPC in DAQP's own C, on the same states."""

import subprocess
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks.controller import mpc
from benchmarks.controller.chip import GCC, counted_step, newlib, own_chip
from vglgen.evidence.bench import Bench
from vglgen.export.emulator import Emulator
from vglgen.export.targets import TARGETS, cross_compile
from vglgen.saved.controller import TrainedController

_EPISODES = 32
# Floats throughout, fused where it can be, and with the optimisations of DAQP's own build.
_FLAGS = (
    "-O3 -std=gnu11 -ffp-contract=fast -fassociative-math -fno-signed-zeros -fno-trapping-math "
    "-fno-math-errno -ffunction-sections -fsingle-precision-constant -DDAQP_SINGLE_PRECISION "
    "-DDAQP_NO_SOFT_WEIGHTS -include single.h"
)
_SINGLE = b"#include <math.h>\n#define sqrt sqrtf\n#define fabs fabsf\n"
_UNITS = "api auxiliary avi bnb daqp daqp_prox eq_elim factorization hierarchical presolve utils"
# The variables are the inputs less their unconstrained optimum, so a state only moves the bounds.
_MPC = """
#include <string.h>
#include "api.h"
#define N {n}
#define NX {nx}
static const float hessian[] = {{{hessian}}}, gain[] = {{{gain}}};
static const float low[] = {{{low}}}, high[] = {{{high}}};
static float moves[N][NX], below[N], above[N];
static DAQPProblem problem = {{N, N, N, hessian, 0, 0, high, low}};
static DAQPWorkspace work;

static double heap[1 << 14];
static size_t used;
void *malloc(size_t size) {{ used += (size + 7) / 8; return heap + used - (size + 7) / 8; }}
void *calloc(size_t count, size_t size) {{ return malloc(count * size); }}
void free(void *unused) {{}}

int mpc_setup(void) {{
    if (setup_daqp(&problem, &work, 0) < 0) return 0;
    work.settings->primal_tol = 1e-4f;
    for (int i = 0; i < N; i++) {{
        for (int j = 0; j < NX; j++) moves[i][j] = gain[i * NX + j] * work.scaling[i];
        below[i] = work.dlower[i], above[i] = work.dupper[i];
    }}
    return 1;
}}

void mpc_reset(void) {{ daqp_deactivate_constraints(&work); reset_daqp_workspace(&work); }}

int mpc_step(const float *x, const float *p, float *u) {{
    for (int i = 0; i < N; i++) {{
        float shift = 0;
        for (int j = 0; j < NX; j++) shift += moves[i][j] * x[j];
        work.dlower[i] = below[i] - shift, work.dupper[i] = above[i] - shift;
    }}
    work.reuse_ind = 0;
    const int status = daqp_ldp(&work);
    const float *row = work.Rinv;
    for (int i = 0; i < {nu}; i++) {{ /* Only the first input is needed. */
        float sum = below[i] - work.dlower[i];
        for (int j = i; j < N; j++) sum += *row++ * work.u[j];
        u[i] = sum / work.scaling[i];
    }}
    return status;
}}
"""


def report(controller: TrainedController, folder: Path) -> None:
    bench, name = Bench(controller), controller.problem.name
    plant, nu, none = mpc.linear(bench.system), bench.system.nu, np.zeros(0)
    run = bench.run(bench.system.sample(np.random.default_rng(1), _EPISODES))
    ours, theirs, exact = own_chip(controller), _chip(plant, folder), mpc.Daqp(plant)
    memory, counts = ours.allocate(2**16), np.zeros((2, _EPISODES, len(run.seen)))
    for episode in range(_EPISODES):
        ours.call(f"{name}_reset", memory, 0)
        theirs.call("mpc_reset")
        for step, x in enumerate(run.seen[:, :, episode]):
            _, own = counted_step(ours, [f"{name}_step", memory], x, none, nu)
            u, other = counted_step(theirs, ["mpc_step"], x, none, nu)
            assert abs(u - exact(x)[0]).max() < 5e-3, "DAQP's C is wrong"
            counts[:, episode, step] = own, other
    print("| Instructions | vglgen | DAQP | Times vglgen's |\n| --- | ---: | ---: | ---: |")
    for label, (own, other) in {
        "The worst step": counts.max(axis=(1, 2)),
        "The worst with a warm start": counts[..., 1:].max(axis=(1, 2)),
        "The mean": counts.mean(axis=(1, 2)),
        "The best": counts.min(axis=(1, 2)),
    }.items():
        print(f"| {label} | {own:,.0f} | {other:,.0f} | {other / own:.1f} |")


def _chip(plant: mpc.Linear, folder: Path) -> Emulator:
    hessian, slope, low, high = mpc.condensed(plant)
    arrays = {
        "hessian": hessian,
        "gain": -np.linalg.solve(hessian, slope),
        "low": low,
        "high": high,
    }
    texts = {key: ", ".join(f"{v:.9e}" for v in array.ravel()) for key, array in arrays.items()}
    source = _MPC.format(n=len(low), nx=len(plant.A), nu=len(plant.low), **texts)
    files, entries = (
        _sources(folder) | {"mpc.c": source.encode(), "single.h": _SINGLE},
        ["mpc_step", "mpc_setup", "mpc_reset"],
    )
    image = cross_compile(
        files, entries, TARGETS["cortex-m4"], f"{GCC} {_FLAGS}", libraries=newlib()
    )
    chip = Emulator(image)
    assert chip.call("mpc_setup")[0] == 1, "DAQP's setup failed"
    return chip


def _sources(folder: Path) -> dict[str, bytes]:
    """From the source distribution of the release that is installed."""
    archive = folder / f"daqp-{version('daqp')}.tar.gz"
    if not archive.is_file():
        wanted = ["--no-deps", "--no-binary", "daqp", f"daqp=={version('daqp')}"]
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "-d", folder, *wanted], check=True
        )
    with tarfile.open(archive) as files:
        paths = ((Path(member.name), member) for member in files if "/csrc/" in member.name)
        return {
            path.name: files.extractfile(member).read()
            for path, member in paths
            if path.suffix == ".h" or (path.suffix == ".c" and path.stem in _UNITS.split())
        }
