"""The plants written again, and their optima. Nothing here imports vglgen."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import casadi as ca
import numpy as np
import scipy.linalg
from scipy.ndimage import map_coordinates

Array = np.ndarray
Law = Callable[[Array, Array], Array]  # from states and parameters, one row each, to commands


@dataclass(frozen=True)
class Plant:
    """`slope` and `cost` take the states in turn, then the command and the parameter."""

    dt: float
    steps: int
    low: tuple[float, ...]  # of the starts
    high: tuple[float, ...]
    slope: Callable[..., list]
    cost: Callable[..., Array]

    def step(self, x: list, u: Array, r: Array) -> list:
        def moved(slopes: list, share: float) -> list:
            return self.slope(
                *(a + share * self.dt * b for a, b in zip(x, slopes, strict=True)), u, r
            )

        k1 = self.slope(*x, u, r)
        k4 = moved(k3 := moved(k2 := moved(k1, 0.5), 0.5), 1.0)
        return [
            a + self.dt / 6 * (b + 2 * c + 2 * d + e)
            for a, b, c, d, e in zip(x, k1, k2, k3, k4, strict=True)
        ]

    def starts(self, count: int) -> Array:
        return np.random.default_rng(1).uniform(self.low, self.high, (count, len(self.low)))

    def run(self, law: Law, x: Array, profile: Array | None = None, delay: int = 0) -> float:
        """The mean cost. `profile` has a row for each start, and goes on as far as is previewed."""
        profile = np.zeros((len(x), self.steps)) if profile is None else profile
        line, total = [np.zeros(len(x))] * delay, 0.0
        for t in range(self.steps):
            line.append(law(x, profile[:, t : t + 1 + profile.shape[1] - self.steps]).ravel())
            u = line.pop(0)
            total += self.cost(*x.T, u, profile[:, t])
            x = np.transpose(self.step(list(x.T), u, profile[:, t]))
        return float(np.mean(total))


def _sin(angle: Array) -> Array:
    return angle.sin() if isinstance(angle, ca.SX) else np.sin(angle)


SERVO = Plant(
    0.05,
    120,
    (-1, -1),
    (1, 1),
    lambda x, v, u, r: [v, u - 0.5 * v - x],
    lambda x, v, u, r: (x - r) ** 2 + 0.003 * u**2,
)
ARM = Plant(
    0.05,
    100,
    (-1.2, -1),
    (1.2, 1),
    lambda a, w, u, r: [w, u - 9.81 * _sin(a) - 0.3 * w],
    lambda a, w, u, r: (a - r) ** 2 + 0.001 * (u - 9.81 * _sin(r)) ** 2,
)
THERMOSTAT = Plant(
    10,
    120,
    (18,),
    (22,),
    lambda t, u, r: [(30 * u - (t - 5)) / 900],
    lambda t, u, r: (t - 21) ** 2 + 0.01 * u,
)
BOILER = Plant(
    10,
    150,
    (18, 25),
    (22, 55),
    lambda t, h, u, r: [(0.8 * (h - t) - (t - 5)) / 600, (45 * u - (h - t)) / 120],
    lambda t, h, u, r: (t - 21) ** 2 + 0.01 * u,
)
CART = Plant(
    0.1,
    100,
    (-2, -1),
    (2, 1),
    lambda x, v, u, r: [v, u - 0.2 * v],
    lambda x, v, u, r: x**2 + 0.1 * v**2 + 0.05 * u**2,
)
PIPE = Plant(
    0.1,
    1200,
    (-1,),
    (1,),
    lambda x, u, r: [(u - x) / 20],
    lambda x, u, r: (x - r) ** 2 + 0.1 * (u - r) ** 2,
)


def profiles(count: int, length: int, reach: float, rate: float) -> Array:
    """Goals that are drawn afresh at random moments, and approached at the rate."""
    rng = np.random.default_rng(2)
    values = [goal := rng.uniform(-reach, reach, count)]
    for _ in range(length - 1):
        goal = np.where(rng.random(count) < 0.04, rng.uniform(-reach, reach, count), goal)
        values.append(values[-1] + np.clip(goal - values[-1], -rate, rate))
    return np.transpose(values)


def preview_lqr(preview: int) -> Law:
    """For `SERVO`: Riccati's equation with the known set-points as states. The last one holds."""
    moves = np.array([SERVO.step(list(e[:2]), e[2], 0) for e in np.eye(3)]).T
    shift = np.eye(preview + 1, k=1)
    shift[-1, -1] = 1
    a, b = (
        scipy.linalg.block_diag(moves[:, :2], shift),
        np.r_[moves[:, 2], np.zeros(preview + 1)][:, None],
    )
    error = np.r_[1, 0, -1, np.zeros(preview)]
    value = np.zeros_like(a)
    for _ in range(2000):  # its cost-to-go grows for ever, but the gain settles
        gain = b.T @ value @ a / (0.003 + b.T @ value @ b)
        value = np.outer(error, error) + a.T @ value @ (a - b @ gain)
    return lambda x, p: -np.c_[x, p] @ gain.T


def mpc(plant: Plant, preview: int, limit: float, tail: int = 40) -> Law:
    """IPOPT at every step, over the preview and a long tail in which its last value holds."""
    n, steps = len(plant.low), preview + tail
    commands, given = ca.SX.sym("u", steps), ca.SX.sym("given", n + preview + 1)
    states, cost, gaps = ca.SX.sym("x", n, steps), 0, []
    x = given[:n]
    for k in range(steps):
        r = given[n + min(k, preview)]
        cost += plant.cost(*ca.vertsplit(x), commands[k], r)
        gaps.append(ca.vertcat(*plant.step(ca.vertsplit(x), commands[k], r)) - states[:, k])
        x = states[:, k]
    nlp = {"x": ca.veccat(commands, states), "p": given, "f": cost, "g": ca.vertcat(*gaps)}
    solver = ca.nlpsol(
        "mpc", "ipopt", nlp, {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}}
    )
    bound, guesses = np.r_[np.full(steps, limit), np.full(n * steps, np.inf)], {}

    def law(x: Array, p: Array) -> Array:
        for i, row in enumerate(np.c_[x, p]):
            guesses[i] = solver(x0=guesses.get(i, 0), p=row, lbx=-bound, ubx=bound, lbg=0, ubg=0)[
                "x"
            ]
        return np.array([float(guesses[i][0]) for i in range(len(x))])

    return law


def dynamic_programming(
    plant: Plant, axes: list[Array], levels: tuple[float, ...], dwell: int, first: int
) -> Law:
    """Backwards over the horizon, on a grid. At the start, level `first` has long been on."""
    grid = [each.ravel() for each in np.meshgrid(*axes, indexing="ij")]

    def looked_up(table: Array, x: list) -> Array:
        places = [(v - axis[0]) / (axis[1] - axis[0]) for v, axis in zip(x, axes, strict=True)]
        return map_coordinates(
            table.reshape([len(a) for a in axes]), places, order=1, mode="nearest"
        )

    def holding(x: list, level: float, steps: int, t: int, table: int) -> Array:
        cost = 0.0
        for _ in range(min(steps, plant.steps - t)):
            cost, x = cost + plant.cost(*x, level, 0), plant.step(x, level, 0)
        return cost + (looked_up(values[t + steps][table], x) if t + steps < plant.steps else 0)

    def choices(x: list, t: int) -> Array:
        """By the level that is on, and the one that is chosen."""
        kept, fresh = (
            [holding(x, level, steps, t, k) + 0 * x[0] for k, level in enumerate(levels)]
            for steps in (1, dwell)
        )
        return np.where(np.eye(len(levels))[..., None], kept, fresh)

    values = {}
    for t in reversed(range(plant.steps)):
        values[t] = choices(grid, t).min(axis=1)
    clock, memory = itertools.count(), {"on": first, "wait": 0}

    def law(x: Array, p: Array) -> Array:
        on, wait = memory["on"] + np.zeros(len(x), int), memory["wait"]
        chosen = np.where(
            wait > 0, on, choices(list(x.T), next(clock))[on, :, np.arange(len(x))].argmin(axis=1)
        )
        memory.update(on=chosen, wait=np.where(chosen != on, dwell, np.maximum(wait, 1)) - 1)
        return np.array(levels, float)[chosen]

    return law


def delayed_optimum(x: Array, goal: Array, delay: int) -> float:
    """For `PIPE`: it coasts until the first command arrives. Then Riccati's recursion holds."""
    a, b = (PIPE.step([np.float64(x0)], u, 0)[0] for x0, u in ((1, 0), (0, 1)))
    coasting = sum(PIPE.cost(x * a**k, 0, goal) for k in range(delay))
    value = 0.0
    for _ in range(PIPE.steps - delay):
        value = 1 + a * a * value * 0.1 / (0.1 + b * b * value)
    return float(np.mean(coasting + value * (x * a**delay - goal) ** 2))


def lap(law: Law, preview: int) -> float:
    """The car's largest distance from a winding road, on the map and not in the model's frame."""
    along = np.arange(0, 900, 0.05)
    bends = 0.03 * np.sin(along / 17) * np.cos(along / 61) + 0.018 * np.tanh(8 * np.sin(along / 43))
    bends *= np.minimum(along / 30, 1)
    angles = np.cumsum(bends) * 0.05
    road = np.cumsum(np.exp(1j * angles)) * 0.05
    car = Plant(
        0.05,
        1600,
        (),
        (),
        lambda x, y, a, s, u, r: [10 * np.cos(a), 10 * np.sin(a), 10 * np.tan(s) / 2.7, u],
        lambda: np.zeros(0),
    )
    state, near, worst = [0.0] * 4, 0, 0.0
    for _ in range(car.steps):
        here = state[0] + 1j * state[1]
        near += int(abs(road[near : near + 40] - here).argmin())
        offset = ((here - road[near]) * np.exp(-1j * angles[near])).imag
        u = law(
            np.array([[offset, state[2] - angles[near], state[3]]]),
            bends[None, near : near + 10 * preview + 1 : 10],
        )
        state, worst = car.step(state, u.item(), 0), max(worst, abs(offset))
    return worst
