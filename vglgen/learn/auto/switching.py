"""Learning where to switch between levels, by policy iteration.

A choice of level has no derivative, so `Qu` is taken as a difference: an episode is run twice, with
one command forced to either side of a threshold. The policy is then fitted to the better sides,
each weighted by what it saves.
"""

import math
from typing import Any

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel, RepeatedKernel
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.compiler.trace import Trace
from vglgen.learn.auto.learner import Learner, gain
from vglgen.learn.auto.soap import Soap
from vglgen.learn.auto.tuning import TUNING, Phase
from vglgen.learn.descent import finite_sum
from vglgen.loop.rollout import Rollout, run
from vglgen.policy.curved import CurvedPolicy

_BATCH = (16, 64)  # steps and rows


class SwitchingLearner(Learner):
    def _compile(self) -> None:
        session = self.session
        self._kernel = Kernel(
            _comparison(self.policy, session.estimates), threads=session.settings.threads
        )
        # A batch is too small to share among threads.
        self._fit = RepeatedKernel(_preference(self.policy), threads=1)

    def train(self, name: str, phase: Phase) -> float:
        session, before, weights = self.session, self.best, self.best.weights
        session.penalty, lessons = self.penalty, list[np.ndarray]()
        rounds = max(phase.iterations // TUNING.updates_per_round, 2)
        optimiser = Soap(self.policy.network.layers, phase.rate)
        for k in range(rounds):
            lessons = [*lessons[1 - TUNING.remembered :], self._lessons(weights)]
            if not len(rows := np.vstack(lessons)):
                break
            order = session.rng.integers(
                len(rows), size=(len(rows) // math.prod(_BATCH) + 1, *_BATCH)
            )
            batches = np.ascontiguousarray(rows[order].transpose(0, 1, 3, 2), np.float32)
            for i in range(TUNING.fits_per_round):
                out = self._fit(*_BATCH[::-1], weights, lesson=batches[i % len(batches)])
                weights = weights + optimiser.step(
                    finite_sum(out["gradients"]), (k + i / TUNING.fits_per_round) / rounds
                )
            latest = session.offer(self.scorer(weights))
            self.best = min(self.best, latest, key=lambda candidate: candidate.merit)
            session.report(name, (k + 1) / rounds)
        return gain(before, self.best)

    def _lessons(self, weights: np.ndarray) -> np.ndarray:
        """Rows of what was seen, the parameters, thresholds, and the costs' change across them."""
        session, system = self.session, self.session.system
        problem, rng = system.problem, session.rng
        count = int(
            np.clip(
                TUNING.comparing
                / (problem.horizon * (problem.operations + len(weights) + 8 * system.nw)),
                256,
                4096,
            )
        )
        episodes = session.sample(count)
        steps = len(episodes.noise)
        span = steps if problem.ends else TUNING.compared * problem.horizon
        # Early choices matter most. Sorted, so that neighbouring rows end together.
        when = np.sort(rng.random(count) ** 1.5) * (steps if problem.ends else steps - span)
        chosen = np.eye(system.nu)[:, rng.integers(system.nu, size=count)]
        given: dict[str, Any] = {
            "when": np.floor(when)[None],
            "chosen": chosen,
            "span": float(span) if not problem.ends else math.inf,
        }
        below, above = (
            run(self._kernel, episodes, weights, side=side, **given) for side in (-1.0, 1.0)
        )
        session.steps += int(below["steps"].sum() + above["steps"].sum())
        apart = ((above["forced"] - below["forced"]) * chosen).sum(axis=0)
        change = (above["weighted"] - below["weighted"])[0].astype(float)
        # Or the small stakes of the ripple, where the loop spends its life, would not count.
        level = np.nan_to_num((above["weighted"] + below["weighted"])[0].astype(float))
        level -= np.quantile(level, 0.02)
        change /= np.sqrt(abs(level) + (np.median(abs(level)) or 1.0))
        lost = (above["lost"] - below["lost"])[0]
        both = (above["lost"] + below["lost"])[0] > 1
        change = np.where(
            both,
            (below["steps"] - above["steps"])[0] / steps,
            np.where(lost, lost * np.inf, change),
        )
        kept = (apart > 0) & ~np.isnan(change) & (change != 0)
        if not (finite := kept & np.isfinite(change) & ~both).any():
            finite, change = kept, np.sign(change)
        typical = np.quantile(abs(change[finite]), [0.5, 0.9]) if finite.any() else np.ones(2)
        slopes = (
            chosen
            * np.where(both, change * typical[1], change).clip(-typical[1], typical[1])
            / typical[0]
        )
        thresholds = (above["forced"] + below["forced"]) / 2
        return np.vstack([above["lesson"], thresholds, slopes, apart])[:, kept].T


def _comparison(policy: CurvedPolicy, estimates: bool) -> Scan:
    """Episodes in which the `chosen` control is forced to one `side`, once it may from `when` on.

    Costs count from then on, and fade out over `span` steps.
    """
    system, scan = policy.system, Scan()
    problem, nu = system.problem, system.nu
    when, chosen = scan.row("when"), scan.row("chosen", nu)
    side, span = scan.shared("side"), scan.shared("span")
    clock, since = scan.carry(0), scan.carry(0)
    met: list[ca.SX] = []

    def forcing(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        wanted = policy(trace, seen, p)
        sides = [
            system.limit(ca.if_else(chosen, _beside(policy, wanted, sign, seen), wanted), seen)
            for sign in (-1, 1)
        ]
        free = ca.dot(chosen, sides[1] - sides[0]) > 0
        now = ca.logic_and(ca.logic_and(clock >= when, since == 0), free)
        met.extend([now, column(seen, p)])
        return ca.if_else(now, ca.if_else(side > 0, sides[1], sides[0]), wanted)

    rollout = Rollout(scan, system, forcing, policy.scales.fence, estimates=estimates)
    now = ca.logic_and(met[0], rollout.alive)
    for name, value in (("lesson", met[1]), ("forced", rollout.command)):
        kept = scan.carry(ca.SX.zeros(value.numel()))
        scan.advance(kept, ca.if_else(now, value, kept))
        scan.result(name, kept)
    begun, total = ca.logic_or(now, since > 0), scan.carry(0)
    scan.advance(total, total + begun * ca.fmax(ca.fmin(2 - 2 * since / span, 1), 0) * rollout.cost)
    scan.advance(since, since + begun)
    scan.advance(clock, clock + 1)
    scan.run_while(ca.logic_and(rollout.alive, since < span))
    scan.result("weighted", total + (rollout.terminal_cost if problem.ends else 0))
    return scan


def _beside(policy: CurvedPolicy, wanted: ca.SX, side: int, seen: ca.SX) -> ca.SX:
    """The level on that side of the nearest threshold, or a small step that way."""
    system = policy.system
    beside = system.limit(wanted, seen) + side * TUNING.probe * policy.scales.command_spread
    for i in system.problem.switched:
        levels = system.problem.controls[i].levels
        beside[i] = levels[side > 0]
        for k in range(1, len(levels) - 1):
            beside[i] = ca.if_else(wanted[i] > levels[k], levels[k + (side > 0)], beside[i])
    return beside


def _preference(policy: CurvedPolicy) -> Scan:
    """The gradient of a logistic loss at a threshold; for a continuous control, a quadratic one."""
    system, scan = policy.system, Scan()
    sizes = [0, system.ns, system.np + len(system.problem.previews), system.nu, system.nu, 1]
    seen, p, threshold, slope, apart = ca.vertsplit(
        scan.stream("lesson", sum(sizes)), np.cumsum(sizes).tolist()
    )
    wanted = policy(scan, seen, p)
    past = (wanted - threshold) / apart
    pull = (slope + TUNING.trust * (slope != 0) * past) / apart
    for i in system.problem.switched:
        wrong = 0.5 + 0.5 * ca.tanh(ca.sign(slope[i]) * past[i] / TUNING.blur)
        pull[i] = slope[i] * wrong / (TUNING.blur * apart)
    scan.gradient(wanted, seeds=scan.detach(pull), learn=policy.network.layers)
    return scan
