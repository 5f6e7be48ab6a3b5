"""CPU time to reach Stable-Baselines3's cost on the pendulum, on one thread each.

Its settings are those that RL Baselines3 Zoo tuned for Pendulum-v1. Both sides are scored along the
way on the same starts, off the clock, and imports are off the clock too.
"""

import json
import math
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.deep.tasks import PENDULUM_STARTS, pendulum_cost
from vglgen.io.files import bundled
from vglgen.learn import deep
from vglgen.learn.session import Session
from vglgen.learn.settings import Settings
from vglgen.loop.policy import thaw
from vglgen.loop.simulator import Simulator
from vglgen.loop.system import System
from vglgen.model.loading import load_problem

Curve = list[tuple[float, float]]  # (CPU seconds, cost)
PENDULUM = bundled("models") / "pendulum.py"
_STAGES = {"sac": (10, 2000), "ppo": (5, 20_480)}  # the peer is scored after each, of so many steps
_LEVELS = {"sac": (5, 10), "ppo": (5,)}  # the stages whose costs are raced to
_ZOO_PPO = {"n_steps": 1024, "gae_lambda": 0.95, "gamma": 0.9, "n_epochs": 10}
_ZOO_PPO |= {"use_sde": True, "sde_sample_freq": 4}


def cpu_seconds() -> float:
    """Of this process and of the compilers that it ran."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def peer_curve(method: str) -> Curve:
    import stable_baselines3 as sb3
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    common = {"learning_rate": 1e-3, "seed": 0, "device": "cpu"}
    if method == "sac":
        agent = sb3.SAC("MlpPolicy", "Pendulum-v1", **common)
    else:
        agent = sb3.PPO("MlpPolicy", make_vec_env("Pendulum-v1", 4), **common, **_ZOO_PPO)
    (stages, steps), curve, spent = _STAGES[method], [], 0.0
    for stage in range(stages):
        began = cpu_seconds()
        agent.learn(steps, reset_num_timesteps=stage == 0)
        spent += cpu_seconds() - began
        curve.append((spent, pendulum_cost(lambda o: agent.predict(o, deterministic=True)[0])))
    return curve


def own_curve(method: str, seed: int) -> Curve:
    """A default run: each controller that it would have written if stopped then."""
    began, kept = cpu_seconds(), []

    def keep(status: object) -> None:
        if not kept or kept[-1][1] is not session.best:
            kept.append((cpu_seconds() - began, session.best))

    with threadpool_limits(1):
        session = Session(System(load_problem(PENDULUM)), Settings(method, seed, threads=1), keep)
        deep.learn(session)
    simulate = Simulator(session.system, thaw(session.best.scorer.policy), 1)
    episodes = session.system.sample(session.rng, len(PENDULUM_STARTS), PENDULUM_STARTS.T)
    return [(seconds, simulate(episodes, best.weights).cost) for seconds, best in kept]


def first_at(curve: Curve, level: float) -> float:
    return next((seconds for seconds, cost in curve if cost <= level), math.inf)


def run(seeds: int, keep: Path | None) -> None:
    peers = json.loads(keep.read_text()) if keep and keep.is_file() else {}
    peers = peers or {method: peer_curve(method) for method in ("sac", "ppo")}
    if keep:
        keep.write_text(json.dumps(peers))
    print("| Method | Its cost | Stable-Baselines3 | vglgen, cached | vglgen, compiling too |")
    print("| --- " * 5 + "|")
    for method, curve in peers.items():
        cold = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, VGLGEN_CACHE=cache):
                cold.append(own_curve(method, seed))
        warm = [own_curve(method, seed) for seed in (0, *range(seeds))][1:]
        steps = _STAGES[method][1]
        for stages in _LEVELS[method]:
            level = curve[stages - 1][1]
            theirs = first_at(curve, level)
            ours = [np.median([first_at(c, level) for c in curves]) for curves in (warm, cold)]
            cells = [f"{t:.2f} s ({theirs / t:.0f}×)" if t < math.inf else "never" for t in ours]
            goal = f"{level:.1f} after {stages * steps:,} steps"
            print(f"| {method} | {goal} | {theirs:.1f} s | {' | '.join(cells)} |", flush=True)
        print(f"| {method} | vglgen ends at {np.median([c[-1][1] for c in warm]):.1f} | | | |")
