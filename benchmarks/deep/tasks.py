"""Scoring a policy in Gymnasium's own environments."""

from collections.abc import Callable

import gymnasium
import numpy as np

import vglgen

Policy = Callable[[np.ndarray], np.ndarray]  # from rows of observations to rows of actions
PENDULUM_STARTS = np.random.default_rng(99).uniform([-np.pi, -1], [np.pi, 1], (1024, 2))
_CAR_EPISODES = 100


def pendulum_state(observation: np.ndarray) -> np.ndarray:
    cos, sin, spin = observation.T
    return np.transpose([np.arctan2(sin, cos), spin])


def pendulum_cost(policy: Policy) -> float:
    envs = [gymnasium.make("Pendulum-v1", disable_env_checker=True) for _ in PENDULUM_STARTS]
    for env, start in zip(envs, PENDULUM_STARTS, strict=True):
        env.reset()
        env.unwrapped.state = start
    angle, spin = PENDULUM_STARTS.T
    return -_mean_return(envs, np.transpose([np.cos(angle), np.sin(angle), spin]), policy)


def car_return(policy: Policy) -> float:
    envs = [gymnasium.make("MountainCarContinuous-v0") for _ in range(_CAR_EPISODES)]
    return _mean_return(
        envs, np.array([env.reset(seed=i)[0] for i, env in enumerate(envs)]), policy
    )


def score(name: str, file: object) -> float:
    """The pendulum's cost or the car's return, under the C of a controller file."""
    if name == "pendulum":
        return pendulum_cost(vglgen.as_policy(file, pendulum_state))
    return car_return(vglgen.as_policy(file))


def _mean_return(envs: list[gymnasium.Env], observations: np.ndarray, policy: Policy) -> float:
    total, running = 0.0, set(range(len(envs)))
    while running:
        actions = policy(observations)
        for i in sorted(running):
            observations[i], reward, terminated, truncated, _ = envs[i].step(actions[i])
            total += reward
            if terminated or truncated:
                running.remove(i)
    return float(total) / len(envs)
