"""SAC, TD3 and DDPG: one learner, which adds a round of episodes to a replay and learns from it."""

import casadi as ca
import numpy as np

from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.learn.deep.experience import Experience, live_samples
from vglgen.learn.deep.minibatch import LANES, Descent, aligned, minibatches
from vglgen.learn.deep.networks import Actor
from vglgen.learn.deep.options import Plan
from vglgen.learn.deep.q_learning import QLearning
from vglgen.learn.optimisers import cosine_decay
from vglgen.learn.session import Session
from vglgen.loop.actuators import clip

_REPLAY_ROUNDS, _REPLAY_NUMBERS = 256, 2**25
_LEAST_KEPT = 0.1
_AT_ONCE = 8192  # samples drawn from the replay


class Replay:
    """The latest samples, one per row."""

    def __init__(self, capacity: int, width: int) -> None:
        self.table = np.zeros((min(capacity, _REPLAY_NUMBERS // width), width), np.float32)
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self.table))

    def add(self, samples: np.ndarray) -> None:
        rows = (self._added + np.arange(len(samples))) % len(self.table)
        self.table[rows, : samples.shape[1]] = samples
        self._added += len(samples)


class OffPolicy:
    def __init__(self, session: Session, plan: Plan) -> None:
        self.session, self.plan = session, plan
        self.actor = Actor(session.system, session.scales, plan.hidden)
        self.maths = QLearning(self.actor, plan)
        self.weights = self.maths.initial_weights(session.rng)
        self._updates = 0

    def begin(self) -> None:
        maths, plan, system = self.maths, self.plan, self.session.system
        learned, trailing = np.split(self.weights, 2)
        trailing[:] = learned
        self._collect = self.experience().collector()
        width = 2 * (self.actor.features.size + system.nu + 1)
        self._replay = Replay(_REPLAY_ROUNDS * plan.batch * system.problem.horizon, width)
        self._sample = np.zeros((aligned(plan.minibatch) // LANES, width, LANES), np.float32)
        # Both are made before either is bound, so that their kernels compile side by side.
        descents = [
            Descent(loss, self.weights, part, plan.target_smoothing)
            for loss, part in (
                (maths.critic_loss(), maths.critic_part),
                (maths.actor_loss(), maths.actor_part),
            )
        ]
        self._critic_step, self._actor_step = (each.on(self._sample) for each in descents)

    def experience(self) -> Experience:
        """Each sample spans `lookahead` steps, or what is left of its episode."""
        seen = Experience(self.session, self.actor, self.plan.discount, self._explore)
        scan = seen.scan
        stretch = column(0, 1, seen.last_features)  # (cost, onward, features), of no steps at all
        no_steps = scan.carry(stretch, backward=True)
        scan.advance(no_steps, column(0, 1, seen.features))
        shorter = no_steps
        for length in range(1, self.plan.lookahead + 1):
            rest = ca.if_else(seen.onward, shorter, column(0, 0, seen.features))
            longer = column(seen.cost + seen.onward * rest[0], seen.onward * rest[1], rest[2:])
            if length < self.plan.lookahead:
                shorter = scan.carry(stretch, backward=True)
                scan.advance(shorter, longer)
        scan.record("sample", column(seen.features, seen.action, longer))
        return seen

    def iterate(self, progress: float) -> None:
        plan, system, rng = self.plan, self.session.system, self.session.rng
        horizon = system.problem.horizon
        # Each episode's noise has its own memory, from a step to a tenth of the horizon.
        memory = np.exp(-(max(horizon / 10, 1) ** -rng.random(plan.batch)))
        draws = rng.standard_normal((horizon + 1, system.nu, plan.batch), np.float32)
        outputs = self._collect(
            plan.batch,
            self.weights,
            first_draw=draws[0],
            draw=draws[1:],
            memory=memory,
            size=plan.noise(progress),
        )
        self._replay.add(self._thinned(live_samples(outputs)))

        decay, size = cosine_decay(progress), aligned(plan.minibatch)
        acting = plan.acting(progress)
        at_once = max(_AT_ONCE // size, 1)
        for done in range(0, plan.updates, at_once):
            chosen = rng.integers(len(self._replay), size=min(at_once, plan.updates - done) * size)
            batches = minibatches(self._replay.table, chosen, size)
            fresh = batches[:, :, -system.nu :]
            fresh[:] = rng.standard_normal(fresh.shape, np.float32)
            for batch in batches:
                self._sample[:] = batch
                self._critic_step(decay * plan.critic_rate)
                self._updates += 1
                if acting and (plan.method != "td3" or self._updates % 2 == 0):
                    self._actor_step(decay * plan.actor_rate)

    def _thinned(self, samples: np.ndarray) -> np.ndarray:
        """Fewer of the steps that barely move, or a settled plant would fill the replay."""
        size = self.actor.features.size
        moves = np.linalg.norm(samples[:, :size] - samples[:, -size:], axis=1)
        draws, stops = self.session.rng.random(len(samples)), samples[:, -size - 1] == 0
        return samples[(draws * moves.mean() <= moves) | (draws < _LEAST_KEPT) | stops]

    def _explore(self, scan: Scan, features: ca.SX) -> ca.SX:
        """Noise that is correlated in time, because white noise barely moves a slow plant."""
        nu, memory = self.session.system.nu, scan.row("memory")
        noise = scan.carry(scan.row("first_draw", nu))
        scan.advance(noise, memory * noise + ca.sqrt(1 - memory**2) * scan.stream("draw", nu))
        size = scan.shared("size")
        if self.maths.soft:
            mean, log_std = self.maths.gaussian(scan, features)
            return ca.tanh(mean + ca.fmax(ca.exp(log_std), size) * noise)
        return clip(ca.tanh(self.actor.network(scan, features)) + size * noise, -1, 1)
