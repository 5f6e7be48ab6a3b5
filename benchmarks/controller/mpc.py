"""MPC for a linear plant with a quadratic cost and bounded inputs, with a Riccati terminal cost.

Each is warm-started, and timed by its solver's own clock if it has one, which leaves Python out.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import casadi as ca
import daqp
import numpy as np
import osqp
import tinympc
from scipy import linalg, sparse

from vglgen.loop.system import System

HORIZON = 10  # as in TinyMPC's example for the Crazyflie


class Linear(NamedTuple):
    A: np.ndarray
    B: np.ndarray
    Q: np.ndarray
    R: np.ndarray
    P: np.ndarray
    low: np.ndarray
    high: np.ndarray


def linear(system: System) -> Linear:
    x, u, context, noise = system.symbols()
    following, cost = system.advance(x, u, context, noise)
    A, B = (ca.evalf(ca.jacobian(following, v)).full() for v in (x, u))
    Q, R = (ca.evalf(ca.hessian(cost, v)[0]).full() / 2 for v in (x, u))
    return Linear(A, B, Q, R, linalg.solve_discrete_are(A, B, Q, R), *system.actuators.extent)


def _osqp(hessian: np.ndarray, rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> osqp.OSQP:
    """Its default tolerances. It looks for convergence every 5 iterations, as 25 is slower."""
    solver = osqp.OSQP()
    matrices = sparse.csc_matrix(np.triu(hessian)), sparse.csc_matrix(rows)
    solver.setup(
        matrices[0],
        np.zeros(len(hessian)),
        matrices[1],
        low,
        high,
        verbose=False,
        check_termination=5,
    )
    return solver


def condensed(plant: Linear) -> tuple[np.ndarray, ...]:
    """With the inputs as the only variables: the Hessian, the slope per state, and the bounds."""
    nx, nu = plant.B.shape
    # Each row block gives a predicted state from the first state and all the inputs.
    blocks = [np.eye(nx, nx + HORIZON * nu)]
    for k in range(HORIZON):
        blocks.append(plant.A @ blocks[-1])
        blocks[-1][:, nx + k * nu : nx + (k + 1) * nu] = plant.B
    states = np.vstack(blocks[1:])
    form = states.T @ linalg.block_diag(*[plant.Q] * (HORIZON - 1), plant.P) @ states
    hessian = form[nx:, nx:] + np.kron(np.eye(HORIZON), plant.R)
    return hessian, form[nx:, :nx], np.tile(plant.low, HORIZON), np.tile(plant.high, HORIZON)


class Daqp:
    """An exact active-set solver. Its clock leaves out the update for a new state."""

    def __init__(self, plant: Linear) -> None:
        hessian, self.slope, low, high = condensed(plant)
        self.nu, self.solver = len(plant.low), daqp.Model()
        self.solver.setup(hessian, np.zeros(len(low)), np.zeros((0, len(low))), high, low)

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        self.solver.update(f=self.slope @ x)
        inputs, _, status, info = self.solver.solve()
        assert status == 1, "DAQP failed"
        return inputs[: self.nu], info["solve_time"]


class TinyMpc:
    """ADMM, with the penalty and the iteration limit of its own example for the Crazyflie."""

    def __init__(self, plant: Linear) -> None:
        self.solver, bounds = tinympc.TinyMPC(), {"u_min": plant.low, "u_max": plant.high}
        self.solver.setup(*plant[:4], HORIZON, rho=5.0, max_iter=100, **bounds)
        self.solver.update_settings(en_state_bound=False)

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        self.solver.set_x0(x)
        native = self.solver._solver  # it has no clock, so the one call into its C++ is timed
        with _silenced():
            began = time.perf_counter()
            native.solve()
            seconds = time.perf_counter() - began
        return native.solution.u[:, 0], seconds


@contextmanager
def _silenced() -> Iterator[None]:
    sys.stdout.flush()
    kept = os.dup(1)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


class CondensedOsqp:
    def __init__(self, plant: Linear) -> None:
        hessian, self.slope, *bounds = condensed(plant)
        self.nu, self.solver = len(plant.low), _osqp(hessian, np.eye(len(hessian)), *bounds)

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        self.solver.update(q=self.slope @ x)
        result = self.solver.solve(raise_error=True)
        return result.x[: self.nu], result.info.update_time + result.info.solve_time


class SparseOsqp:
    """The inputs, then the predicted states, are the variables."""

    def __init__(self, plant: Linear) -> None:
        (self.nx, self.nu), self.plant = plant.B.shape, plant
        hessian = linalg.block_diag(*[plant.R] * HORIZON, *[plant.Q] * (HORIZON - 1), plant.P)
        steps = np.eye(HORIZON * self.nx) - np.kron(np.eye(HORIZON, k=-1), plant.A)
        dynamics = np.hstack([-np.kron(np.eye(HORIZON), plant.B), steps])
        rows = np.vstack([dynamics, np.eye(HORIZON * self.nu, len(hessian))])
        self.bounds = [
            np.r_[np.zeros(len(steps)), np.tile(end, HORIZON)] for end in (plant.low, plant.high)
        ]
        self.solver = _osqp(hessian, rows, *self.bounds)

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        low, high = self.bounds
        low[: self.nx] = high[: self.nx] = self.plant.A @ x
        self.solver.update(l=low, u=high)
        result = self.solver.solve(raise_error=True)
        return result.x[: self.nu], result.info.update_time + result.info.solve_time


class Fatrop:
    """Multiple shooting through `casadi.nlpsol`, to the same tolerance as OSQP's."""

    def __init__(self, plant: Linear) -> None:
        self.nx, self.nu = plant.B.shape
        z, first = ca.SX.sym("z", self.nx + self.nu, HORIZON + 1), ca.SX.sym("first", self.nx)
        x, u = z[: self.nx, :], z[self.nx :, :-1]
        gaps = x[:, 1:] - ca.sparsify(plant.A) @ x[:, :-1] - ca.sparsify(plant.B) @ u
        rows = ca.vertcat(gaps[:, 0], x[:, 0] - first, ca.vec(gaps[:, 1:]))
        cost = ca.dot(x[:, :-1], ca.sparsify(plant.Q) @ x[:, :-1])
        cost += ca.dot(u, ca.sparsify(plant.R) @ u) + ca.bilin(plant.P, x[:, -1])
        options = {
            "structure_detection": "auto",
            "equality": [True] * rows.numel(),
            "print_time": False,
            "record_time": True,
            "error_on_fail": True,
            "fatrop": {"print_level": 0, "tol": 1e-3, "mu_init": 1e-2},
        }
        problem = {"x": ca.vec(z)[: -self.nu], "p": first, "f": cost, "g": rows}
        self.solver = ca.nlpsol("mpc", "fatrop", problem, options)
        self.low, self.high = (
            np.tile(np.r_[np.full(self.nx, free), end], HORIZON + 1)[: -self.nu]
            for free, end in ((-np.inf, plant.low), (np.inf, plant.high))
        )
        self.guess = np.zeros(len(self.low))

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        result = self.solver(x0=self.guess, p=x, lbx=self.low, ubx=self.high, lbg=0, ubg=0)
        plan, stage = result["x"].full().ravel(), self.nx + self.nu
        self.guess = np.r_[plan[stage:], plan[-stage:]]
        return plan[self.nx : stage], self.solver.stats()["t_wall_total"]
