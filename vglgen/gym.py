"""Any model as a Gymnasium environment, and any controller as a policy for one."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vglgen.analysis.design import Design
from vglgen.compiler.numbers import Precision
from vglgen.compiler.reference import Batched
from vglgen.errors import InputError
from vglgen.export.runtime import Controller
from vglgen.loop.drives import DelayLine
from vglgen.loop.simulation import ReferencePlant
from vglgen.loop.system import System
from vglgen.model.loading import ModelSource, load_problem
from vglgen.problem import middles
from vglgen.saved.file import load

try:
    import gymnasium
except ModuleNotFoundError as error:
    raise InputError("This needs Gymnasium. Install it: pip install 'vglgen[gym]'.") from error


class ModelEnv(gymnasium.Env):
    """The float64 simulation of a model, or of the one in a `.vgl` file, in its own units.

    An observation holds what `observations` names: the measured state, the parameters, and then
    the controller's memory, without which the process would not be Markov. The reward is minus
    the cost, so the rewards, discounted by `discount`, sum to minus the episode's cost.
    """

    def __init__(self, model: ModelSource) -> None:
        self._system = system = _system(model)
        problem, nx = system.problem, system.nx
        self.discount = problem.discount
        parameters = [signal.name for signal in problem.told]
        self.observations = [
            *(signal.name for signal in problem.inputs),
            *parameters,
            *system.names[nx:],
            *(f"{c.name} due in {k}" for k in range(problem.dead_time) for c in problem.controls),
        ]
        self.observation_space = gymnasium.spaces.Box(
            -np.inf, np.inf, (len(self.observations),), np.float64
        )
        low, high = system.actuators.extent
        self.action_space = gymnasium.spaces.Box(low, high, dtype=np.float64)

        self._plant = ReferencePlant(system)
        (s, u, context, _), following = system.symbols(), system.symbols()[0]
        constraints = system.constraints(s, u, following, context)
        self._constraints = Batched([s, u, following, context], [constraints])
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options` may fix the start state as "x" and the parameters as "p"."""
        super().reset(seed=seed)
        system, options = self._system, options or {}
        for name in options.keys() - {"x", "p"}:
            raise InputError(f"reset has no option {name!r}. It takes 'x' and 'p'.")
        x = _vector(options["x"], system.nx, "x")[:, None] if "x" in options else None
        context = system.sample(self.np_random, 1).context
        if "p" in options:
            told = len(system.problem.given)
            context[:told, 0] = _vector(options["p"], told, "p")
        episode = system.sample(self.np_random, 1, x, context)
        self._state, self._context = episode.start, episode.context
        # The last observation is read by a noisy sensor too.
        self._noise = [*episode.noise, self.np_random.standard_normal((system.nw, 1))]
        self._noise[-1][system.moves.noise] = episode.noise[-1, system.moves.noise]
        self._line = DelayLine.at_start(system, episode.context)
        self._steps, self._running = 0, True
        return self._observation(), {}

    def step(self, action: ArrayLike) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """A stop terminates and the horizon truncates, unless the task ends there.

        `info` holds the `command` that the hard limits let through, and the `constraints`,
        which are met where they are at most zero and are not part of the reward.
        """
        if not self._running:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset() first.")
        problem, before, noise = self._system.problem, self._state, self._noise[self._steps]
        arriving = self._line(_vector(action, self._system.nu, "The action")[:, None])
        (command,), (context,) = (
            self._plant.limit(before, arriving),
            self._plant.moved(self._context, noise),
        )
        state, cost, going, _ = self._plant.step(before, command, self._context, noise)
        stopped, timed_out = not going.item(), self._steps + 1 == problem.horizon
        if timed_out and not stopped:
            cost = cost + problem.discount * self._plant.terminal_cost(state, context)[0]
        if not (np.isfinite(state).all() and np.isfinite(cost).all()):
            self._running = False
            raise FloatingPointError(
                f"The plant overflowed or turned to NaN at step {self._steps + 1}. "
                "End runaway episodes with model.stop_when."
            )
        self._state, self._steps = state, self._steps + 1
        self._running = not (stopped or timed_out)
        terminated = stopped or (timed_out and problem.ends)
        (constraints,) = self._constraints(before, command, state, context)
        info = {"command": command[:, 0], "constraints": constraints[:, 0]}
        return self._observation(), -cost.item(), terminated, timed_out and not terminated, info

    def _observation(self) -> np.ndarray:
        system, noise = self._system, self._noise[self._steps]
        seen, p = (each[:, 0] for each in self._plant.observe(self._state, self._context, noise))
        memory = seen[system.nx : system.ns], self._line.commands.ravel()
        return np.r_[seen[system.input_rows()], p[system.told_rows], *memory]


class GymPolicy:
    """`policy(observation)` is the action of the emitted C.

    A `ModelEnv`'s observation shows when an episode begins. With any other, call `reset` then.
    """

    def __init__(
        self, controller: Controller, state: Callable[[np.ndarray], ArrayLike] | None
    ) -> None:
        self.controller, self._state = controller, state

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Forget the past: in every row of a vector environment, or in those that are true."""
        if rows is None:
            self.controller.reset()
        else:
            self.controller.restart(rows)

    def __call__(self, observation: ArrayLike) -> np.ndarray:
        controller, observation = self.controller, np.asarray(observation)
        nx, given = len(controller.inputs), len(controller.inputs) + len(controller.parameters)
        signals = np.atleast_1d(self._state(observation) if self._state else observation)
        if signals.shape[-1] not in (given, given + controller.memory_size):
            names = ", ".join(controller.inputs + controller.parameters)
            raise InputError(
                f"The observation has {signals.shape[-1]} values, but the controller reads "
                f"{given}: {names}. Give as_policy a function `state` that computes those."
            )
        if signals.shape[-1] > given:
            self._follow_resets(np.atleast_2d(signals))
        return controller(signals[..., :nx], signals[..., nx:given])

    def _follow_resets(self, observations: np.ndarray) -> None:
        """Where the environment's memory is that of a first step, so must the controller's be."""
        system = self.controller.system
        if len(observations) != self.controller.episodes:
            return
        sizes = map(len, (system.problem.inputs, system.problem.given, system.problem.previews))
        _, parameters, _, memory = np.hsplit(observations, np.cumsum([*sizes]))
        first = [_first_memory(system, tuple(p)) for p in parameters]
        # A wrapper may have rounded the observation to float32.
        self.controller.restart(np.isclose(memory, first, rtol=1e-6, atol=0).all(axis=1))


@lru_cache(maxsize=1024)
def _first_memory(system: System, p: tuple[float, ...]) -> np.ndarray:
    whole = np.r_[p, middles(system.problem.parameters)[len(p) :]]
    line = DelayLine.at_start(system, whole).commands.ravel()
    return np.r_[system.central_start(whole)[system.nx :], line]


def as_policy(
    controller: str | Path | Controller,
    state: Callable[[np.ndarray], ArrayLike] | None = None,
    precision: Precision = "float",
) -> GymPolicy:
    """A controller, or its `.vgl` file, as a function from observations to actions.

    It reads a `ModelEnv` as it is. For any other environment, `state` turns an observation into
    the model's states followed by its parameters. A vector environment's rows work too.
    """
    if not isinstance(controller, Controller):
        controller = Controller(controller, precision)
    return GymPolicy(controller, state)


def _system(model: ModelSource) -> System:
    """Past commands start from the resting input, as they do in training and in the C."""
    if isinstance(model, str | Path) and Path(model).suffix == ".vgl":
        return load(model).system
    system = System(load_problem(model))
    return (
        System(Design.of(system, robust=False).completed(system.problem))
        if system.ns > system.nx or system.problem.dead_time
        else system
    )


def _vector(values: ArrayLike, size: int, what: str) -> np.ndarray:
    vector = np.asarray(values, float).ravel()
    if len(vector) != size or not np.isfinite(vector).all():
        raise InputError(f"{what} is {vector}, but must be {size} finite number(s).")
    return vector
