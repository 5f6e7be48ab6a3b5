"""The same least-squares fit, by vglgen and as multiple shooting in CasADi and IPOPT."""

import time
from pathlib import Path

import casadi as ca
import numpy as np

from benchmarks.fit.common import cpu_seconds
from benchmarks.fit.public import DATA_SETS, structures
from vglgen.commands.fit import records
from vglgen.identify.estimate import estimate
from vglgen.identify.record import Record
from vglgen.model.loading import load_grey_box
from vglgen.problem import middles, ranges


def with_ipopt(record: Record) -> tuple[float, float, str]:
    """The RMS, the CPU seconds of the solve alone, and how it ended.

    Every sample's state is a variable, and starts at the log. The step is expanded to scalars, the
    Hessian is exact, and the constants start in the middle of their ranges.
    """
    plant, count, nx = record.plant, len(record.h), len(record.plant.states)
    x, drive = ca.SX.sym("x", nx), ca.SX.sym("drive", plant.input_count)
    constants, h = ca.SX.sym("constants", len(plant.unknowns)), ca.SX(plant.box.problem.dt)
    following = plant.step(plant.signals(x, drive, constants), h, constants, [])
    step = ca.Function("step", [x, drive, constants], [following])
    states, sought = ca.MX.sym("states", nx, count), ca.MX.sym("sought", constants.numel())
    defects = step.map(count - 1)(states[:, :-1], record.inputs[:-1].T, sought) - states[:, 1:]
    errors = states[plant.states.index(plant.outputs[0]), :].T - record.samples[:, 0]
    problem = {"x": ca.veccat(sought, states), "f": ca.sumsqr(errors), "g": ca.vec(defects)}
    options = {"print_level": 0, "sb": "yes", "max_cpu_time": 40}
    solver = ca.nlpsol(
        "fit", "ipopt", problem, {"expand": True, "print_time": False, "ipopt": options}
    )
    (low, high), free = ranges(plant.unknowns), np.full(nx * count, np.inf)
    guess, began = np.r_[middles(plant.unknowns), record.guess.ravel()], time.process_time()
    found = solver(x0=guess, lbx=np.r_[low, -free], ubx=np.r_[high, free], lbg=0, ubg=0)
    status = f"{solver.stats()['return_status']} after {solver.stats()['iter_count']} iterations"
    return np.sqrt(float(found["f"]) / count), time.process_time() - began, status


def table(data: Path, folder: Path) -> None:
    print("| Plant | Fitted by | RMS | CPU seconds, in all | Already compiled or built | Ending |")
    print("| --- " * 6 + "|")
    for name, write in DATA_SETS.items():
        (model := folder / f"{name}.py").write_text(next(iter(structures(name).values())))
        record, _ = records(load_grey_box(model), write(data, folder)[0])
        times = [cpu_seconds()]
        for _ in range(2):
            rms = estimate(record, threads=1).score().rms[0]
            times.append(cpu_seconds())
        cold, warm = np.diff(times)
        print(f"| {name} | vglgen | {rms:.4g} | {cold:.2f} | {warm:.2f} | |", flush=True)
        rms, solving, status = with_ipopt(record)
        whole = cpu_seconds() - times[-1]
        print(
            f"| {name} | IPOPT | {rms:.4g} | {whole:.2f} | {solving:.2f} | {status} |", flush=True
        )
