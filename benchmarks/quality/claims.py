"""What each bundled model's source, or its task, asks for beyond a small gap."""

import itertools
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import casadi as ca
import numpy as np

from benchmarks.deep.tasks import score
from vglgen.evidence.bench import Bench
from vglgen.io.files import bundled
from vglgen.loop.simulation import ReferencePlant, Trajectories
from vglgen.loop.system import Episodes, System
from vglgen.model.loading import load_problem
from vglgen.model.tables import table
from vglgen.optimum.shooting import OptimalControl, Plan

LAP = 8.7105
Figures = dict[str, float]


def episodes(system: System, count: int, x=None, drawn=None) -> Episodes:
    """From given states, or given parameters and uncertain values; one per row."""
    context = None
    if drawn is not None:
        context = np.zeros((system.nc, count))
        context[: system.penalty.start] = np.atleast_2d(drawn).T
    x = None if x is None else np.transpose(x).astype(float)
    return system.sample(np.random.default_rng(7), count, x, context)


def longer(bench: Bench, horizon: int, count: int) -> Trajectories:
    system = System(replace(bench.system.problem, horizon=horizon))
    return ReferencePlant(system).run(episodes(system, count), bench.drive(count))


def least_peak(system: System, start, context, excess, reach: float = 1.0) -> float:
    """The lowest that IPOPT can hold `excess(state)` over an episode, with `reach` of the range."""
    s, u, c, noise = system.symbols()
    step = ca.Function("step", [s, u], [system.advance(s, u, ca.SX(context), 0 * noise)[0]])
    low, high = system.actuators.extent
    horizon, opti = system.problem.horizon, ca.Opti()
    states, shares, peak = (
        opti.variable(*size) for size in ((system.ns, horizon), (system.nu, horizon), (1, 1))
    )
    commands = ca.diag((high - low) / 2) @ shares + ca.repmat((high + low) / 2, 1, horizon)
    opti.subject_to(states == step.map(horizon)(ca.horzcat(start, states[:, :-1]), commands))
    opti.subject_to(opti.bounded(-reach, ca.vec(shares), reach))
    opti.subject_to(ca.vec(excess(states)) <= peak)
    opti.minimize(peak + 1e-7 * ca.sumsqr(shares))
    opti.set_initial(states, np.tile(start[:, None], horizon))
    opti.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
    return float(opti.solve().value(peak))


def lander(bench: Bench, file: Path) -> Figures:
    starts = [(100 - 50 * (k % 2), -k, 50) for k in range(10)]
    return {"the thesis's ten starts": bench.run(episodes(bench.system, 10, starts)).costs.mean()}


def cartpole_duration(bench: Bench, file: Path) -> Figures:
    """A start counts as saveable if IPOPT, or the controller itself, saves it with 90% force."""
    system, count = bench.system, 2048
    starts = episodes(system, count)
    fallen = np.flatnonzero(bench.run(starts).stopped)
    drive = bench.drive(count)
    weak = bench.plant.run(starts, lambda seen, p: drive(seen, p).clip(-9, 9)).stopped

    def beyond(x: ca.MX) -> ca.MX:
        shares = ca.vertcat(x[0, :] / 2.4, x[1, :] / (np.pi / 15))
        return ca.vertcat(shares, -shares) - 1

    for i in fallen:
        if i not in _saveable:
            _saveable[i] = least_peak(system, starts.start[:, i], np.zeros(0), beyond, 0.9) < 0
    missed, saved = sum(_saveable[i] for i in fallen), np.delete(~weak, fallen).sum()
    return {"% of saveable starts balanced": 100 * saved / (saved + missed)}


_saveable: dict[int, bool] = {}


def cartpole_swingup(bench: Bench, file: Path) -> Figures:
    angles = bench.run(episodes(bench.system, 2048)).states[-1, 1]
    return {"% upright to 0.2 rad": 100 * (abs(angles) < 0.2).mean()}


def crazyflie_linear(bench: Bench, file: Path) -> Figures:
    start = [[0, 1, -2, 0.2, 0, 0, 0.1, 0, 0, 0, 0, 0]]
    return {"from TinyMPC's start": bench.run(episodes(bench.system, 1, start)).costs[0]}


def crazyflie(bench: Bench, file: Path) -> Figures:
    distances = np.linalg.norm(bench.run(episodes(bench.system, 1024)).states[-1, :3], axis=0)
    return {"% recovered": 100 * (distances < 0.1).mean()}


def pmsm(bench: Bench, file: Path) -> Figures:
    run = bench.run(episodes(bench.system, 256, drawn=(2000, 10)))
    i_d, i_q = run.states[-1, :2]
    torque = 7.5 * (0.0138 - 43e-6 * i_d) * i_q
    return {
        "worst torque for 10 N m at 2000 rad/s": torque[abs(torque - 10).argmax()],
        "largest voltage": np.linalg.norm(run.commands, axis=1).max(),
    }


def cstr(bench: Bench, file: Path) -> Figures:
    """The hottest run among those that IPOPT, knowing α and β, can keep under 139.5 °C."""
    system, count = bench.system, 1024
    pairs = np.repeat(list(itertools.product((0.95, 1, 1.05), (0.9, 1, 1.1))), count, axis=0)
    x = np.tile(episodes(system, count).start[: system.nx].T, (9, 1))
    cases = episodes(system, len(x), x, pairs)
    peaks = bench.run(cases).states[1:, 2].max(axis=0)
    for i in np.argsort(-peaks):
        if least_peak(system, cases.start[:, i], cases.context[:, i], lambda x: x[2, :]) < 139.5:
            return {"hottest avoidable °C": peaks[i]}
    raise AssertionError("IPOPT holds no start")


def racecar(bench: Bench, file: Path) -> Figures:
    """Ten laps from each start. IPOPT drives a lap from the first car's state on its fifth."""
    run = longer(bench, 3000, 256)
    travelled = run.states[:, 0] - run.states[0, 0]
    assert (travelled[-1] > 10 * LAP).all()
    offsets = np.where(travelled <= 10 * LAP, abs(run.states[:, 1]), 0)
    outside = np.flatnonzero(offsets.max(axis=0) > 0.12)

    with patch("vglgen.table", _rounded_table):
        rounded = load_problem(bundled("models") / "racecar.py")

    def plans(car: int, first: int, steps: int) -> tuple[Plan, Plan | None]:
        system = System(replace(rounded, horizon=steps))
        states, commands = run.states[first:, :, car], run.commands[first:, :, car]
        own = Plan(states[: steps + 1], commands[:steps], steps)
        return own, OptimalControl(system, bench.scales).best(np.zeros(system.nc), [own])

    own, best = plans(0, int((travelled[:, 0] > 4 * LAP).argmax()), 300)
    return {
        "IPOPT stalled on its lap": best.stalled,
        "of 256 starts, ever outside the track": len(outside),
        "of those, IPOPT can keep inside": sum(plans(car, 0, 50)[1] is not None for car in outside),
        "widest in m after the first second": offsets[50:].max(),
        "lap time over IPOPT's": _lap_time(own.states) / _lap_time(best.states),
    }


def _rounded_table(grid, values, at):
    """With its corners rounded over 5 mm, because IPOPT does not converge at sharp ones."""
    bends = np.diff(np.r_[0, np.diff(np.ravel(values)) / np.diff(grid), 0])
    if at.is_constant() or at.numel() > 1:  # the network's features, which IPOPT never reads
        return table(grid, values, at)
    z = (at - np.array(grid)) / 0.005
    ramps = 0.005 * (z * (1 + ca.erf(z)) + ca.exp(-(z**2)) / np.sqrt(np.pi)) / 2
    return values[0] + ca.dot(bends, ramps)


def _lap_time(states: np.ndarray) -> float:
    return float(np.interp(LAP, states[:, 0] - states[0, 0], 0.02 * np.arange(len(states))))


CLAIMS = {
    "pendulum": lambda bench, file: {"cost in Gymnasium": score("pendulum", file)},
    "mountain_car": lambda bench, file: {"return in Gymnasium": score("mountain_car", file)},
} | {
    claim.__name__: claim
    for claim in (lander, cartpole_duration, cartpole_swingup, crazyflie_linear)
    + (crazyflie, pmsm, cstr, racecar)
}
