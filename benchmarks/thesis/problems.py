"""The thesis's problems that are not bundled models, and its settings for those that are."""

from functools import cache

import casadi as ca
import numpy as np

from benchmarks.thesis.common import Setup
from vglgen import Model
from vglgen.io.files import bundled
from vglgen.model.loading import load_problem
from vglgen.problem import Problem


def bundled_problem(name: str) -> Problem:
    return load_problem(bundled("models") / f"{name}.py")


def line(steps: int, price: float, bounds: tuple[float, float] | None = None) -> Problem:
    """`x' = x + u` at the cost `price u²`, and `x²` at the end (3.7, 9.1.1 and 11.2.3)."""
    model = Model("line", dt=1, horizon=steps)
    x, u = model.state("x", start=(-1, 1)), model.control("u", bounds=bounds)
    model.clock()
    model.next(x, x + u)
    model.cost(price * u**2)
    model.terminal_cost(x**2)
    return model.freeze()


def line_setup(steps: int, price: float) -> Setup:
    return Setup(line(steps, price, (-1, 1)), [[0.8]], (1, 1), (4,), precision="double")


def lander(dt: float) -> Problem:
    """The bundled lander at any step."""
    model = Model("lander", dt=dt, horizon=round(200 / dt), integrator="euler")
    x = model.state("x", start=([0, -10, 30], [100, 10, 30]), size=3)
    thrust = model.control("thrust", bounds=(0, 1))
    model.derivative(x, ca.vertcat(x[1], thrust - 0.2, -thrust))
    model.cost(4 * thrust * dt)
    model.terminal_cost(x[1] ** 2 + 0.4 * x[0])
    model.stop_when(x[0] <= 0)
    model.stop_when(x[2] <= 0)
    return model.freeze()


@cache
def lander_optimum(height: float, speed: float) -> float:
    """IPOPT's least cost at a step of 1, over all landing times, with fuel to spare."""
    costs = []
    for steps in range(10, 45):
        thrust, share = ca.SX.sym("thrust", steps), ca.SX.sym("share")
        h, v, cost = height, speed, 0
        for t in range(steps):
            taken = share if t == steps - 1 else 1
            h, v, cost = h + taken * v, v + taken * (thrust[t] - 0.2), cost + taken * 4 * thrust[t]
        nlp = {"x": ca.vertcat(thrust, share), "f": cost + v**2, "g": h}
        quiet = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}}
        solver = ca.nlpsol("lander", "ipopt", nlp, quiet)
        solution = solver(x0=0.2, lbx=0, ubx=1, lbg=0, ubg=0)
        costs += [float(solution["f"])] if solver.stats()["success"] else []
    return min(costs)


def random_starts(problem: Problem, count: int) -> np.ndarray:
    low, high = np.array([(state.low, state.high) for state in problem.states]).T
    return np.random.default_rng(0).uniform(low, high, (count, len(low)))
