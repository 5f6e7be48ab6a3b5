"""After training: half the work per step, if that adds little to the cost and passes the audit."""

import math
from dataclasses import replace
from itertools import pairwise

import casadi as ca
import numpy as np

from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, to_expressions
from vglgen.compiler.trace import Trace
from vglgen.learn.auto.distilling import Misses, fitted, forward, layers_of, narrowed, weights_of
from vglgen.learn.auto.learner import Learner
from vglgen.learn.auto.tuning import TUNING, Phase
from vglgen.learn.session import Candidate, Scorer, Session
from vglgen.loop.policy import freeze, thaw
from vglgen.loop.system import Episodes
from vglgen.policy.curved import CurvedPolicy

_LEAST_WIDTH = 10
_ALLOWED, _HOPELESS = 2e-3, 1e-2  # shares that are added to the cost
_FITS, _ITERATIONS = 4, 15
_POLISHING = Phase(1000, 0.002), Phase(1500, 0.001), Phase(2000, 0.001)
_EPISODES, _LOOKS, _MISSES = 1024, 40, 6000  # for one round's lessons
_LEAK = 0.05  # of a command's excess over its limit, which gives the fit a slope there
# Instructions on a small processor.
_PER_WEIGHT, _PER_UNIT, _PER_STATE, _PER_OPERATION, _PER_FUNCTION = 3.3, 32, 10, 2, 35


def pruned(session: Session, wide: Candidate) -> Candidate:
    """For a network that has grown to the widest size, a narrower one if that will do."""
    form = wide.scorer.form
    widest = form and form.hidden == TUNING.sizes[-1] and not session.settings.hidden
    if not (form and widest and wide.audit.verdict.passed) or session.system.problem.switched:
        return wide
    policy = CurvedPolicy(session.system, wide.scorer.design, form)
    hasty, session.hasty = session.hasty, not wide.audit.excused.any()
    narrow = _narrower(session, wide, policy)
    session.hasty = hasty
    return narrow or wide


def _narrower(session: Session, wide: Candidate, policy: CurvedPolicy) -> Candidate | None:
    if not (width := _width(policy, wide)):
        return None
    teacher = _Teacher(session, wide, policy)
    teacher.follow(wide)
    narrow = policy.with_critic(hidden=(width,) * len(policy.critic.hidden))
    scorer = Scorer(session, narrow, narrow.design, narrow.critic)
    layers, fits = narrowed(teacher.layers, *teacher.lessons(), width), []
    # Each fit also learns from where the last one did worst (DAgger; Ross and others, 2011).
    for done in range(_FITS):
        session.report("pruning", done / _FITS)
        layers = fitted(layers, *teacher.lessons(), _ITERATIONS)
        added, worst = teacher.compare(student := scorer(weights_of(layers)))
        if added <= _ALLOWED and student.audit.verdict.passed:
            return student
        fits.append((added, student))
        teacher.follow(student, student.audit.lessons if added <= _ALLOWED else worst)
    # A fit's small errors compound along an episode, which descent puts right.
    least, student = min(fits, key=lambda fit: fit[0])
    learner = Learner(session, narrow, student.weights)
    learner.penalty = session.penalty
    for phase in _POLISHING:
        learner.train("pruning", phase)
        added = teacher.compare(learner.best)[0]
        if added <= _ALLOWED and learner.best.audit.verdict.passed:
            return learner.best
        if min(added, least) > _HOPELESS:
            break
    return None


def _width(policy: CurvedPolicy, wide: Candidate) -> int:
    """The widest layers that bring the step down to half its work, or 0 if none do."""
    network = policy.network
    system, law = policy.system, thaw(wide.scorer.policy)

    def first_step(trace: Trace, seen: ca.SX, p: ca.SX) -> ca.SX:
        initial = system.actuators.limit(system.initial_command(p[: system.np, 0]))
        return column(system.limit(law(trace, seen, p), seen), initial)

    others = _PER_STATE * system.ns + sum(
        _PER_OPERATION if OPERATIONS[op].c else _PER_FUNCTION
        for op, _, _ in freeze(first_step, system).nodes
        if op in OPERATIONS
    )

    def work(width: int) -> float:
        hidden = [width] * len(network.hidden)
        weights = sum((a + 1) * b for a, b in pairwise([network.inputs, *hidden, network.outputs]))
        return _PER_WEIGHT * weights + _PER_UNIT * sum(hidden) + others

    widths, whole = range(_LEAST_WIDTH, max(network.hidden)), work(max(network.hidden))
    return max((w for w in widths if work(w) <= whole / 2), default=0)


class _Teacher:
    """What the wide network commands, wherever it or a narrower one leads the plant."""

    def __init__(self, session: Session, wide: Candidate, policy: CurvedPolicy) -> None:
        self.session, self.wide = session, wide
        self.layers = layers_of(policy.network, wide.weights)
        # A constraint inside the greedy step comes after the network, and is slow to evaluate.
        system, formula = session.system, freeze(policy.with_critic(barrier=0), session.system)
        s, _, context, noise = system.symbols()
        moved = system.moves.moved(context, noise)
        p = column(moved[: system.np, 0], noise[system.moves.leads, 0])
        self._situation = Batched([s, context, noise], [column(s, p)])

        given = {name: ca.SX.sym(name, size) for name, size in formula.inputs}
        outputs, situation = ca.SX.sym("outputs", system.nu), column(*given.values())
        first, *_, last = (i for i, node in enumerate(formula.nodes) if node.op == "dense")
        values = to_expressions(
            formula, given, wide.weights, lambda i, _: outputs if i == last else None
        )
        wanted = column(*(values[i] for i in dict(formula.outputs)["wanted"]))
        command = (1 - _LEAK) * system.limit(wanted, given["seen"]) + _LEAK * wanted
        command /= session.scales.command_spread
        self._features = Batched([situation], [values[formula.nodes[first].args[0]]])
        self._law = Batched([situation, outputs], [command, ca.jacobian(command, outputs).T], True)
        self._lessons: list[tuple[np.ndarray, ...]] = []

    def follow(self, driver: Candidate, failed: Episodes | None = None) -> None:
        """Add lessons from a candidate's episodes, most of them where the network has a say."""
        session, nu = self.session, self.session.system.nu
        episodes = session.sample(_EPISODES)
        if failed:
            hard = failed[np.arange(_EPISODES // 4) % len(failed)].lasting(len(episodes.noise))
            episodes = Episodes.joined(episodes, hard)
        situations, shares = self._visited(driver, episodes)
        few = _drawn(shares, 4 * _MISSES // nu, session.rng)
        (features,) = self._features(situations := situations[:, few])
        commands, slopes = self._law(situations, forward(self.layers, features)[1])
        say = np.linalg.norm(slopes, axis=0) ** 0.5 + 0 * commands.sum(axis=0)
        chosen = _drawn(say, _MISSES // nu, session.rng)
        self._lessons.append((situations[:, chosen], features[:, chosen], commands[:, chosen]))

    def lessons(self) -> tuple[np.ndarray, Misses]:
        situations, features, commands = map(np.hstack, zip(*self._lessons[-_FITS:], strict=True))

        def misses(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own, slopes = self._law(situations, outputs)
            return own - commands, slopes.reshape(len(own), len(outputs), -1)

        return features, misses

    def compare(self, student: Candidate) -> tuple[float, Episodes]:
        """The share that it adds to the cost of fresh episodes, plus one standard error; and the
        episodes where it adds most."""
        session = self.session
        episodes = Episodes.joined(
            *(session.system.scoring_episodes(session.rng) for _ in range(4))
        )
        episodes = episodes[session.curriculum.savable(episodes)]
        before, after = (
            each.scorer.deployed(episodes, each.weights).costs for each in (self.wide, student)
        )
        kept = np.flatnonzero(np.isfinite(before))
        rises = after[kept] - before[kept]
        worst = episodes[kept[np.argsort(-rises)[: len(rises) // 32 + 1]]]
        if not (len(rises) and np.isfinite(rises).all()):
            return math.inf, worst
        rise = rises.mean() + rises.std() / len(rises) ** 0.5
        return float(rise / (abs(before[kept].mean()) or 1.0)), worst

    def _visited(self, driver: Candidate, episodes: Episodes) -> tuple[np.ndarray, np.ndarray]:
        """Situations on the way, closer together early on, and how much each counts."""
        system, found, shares = self.session.system, [], []
        times = np.unique((len(episodes.noise) * np.linspace(0, 1, _LOOKS) ** 2).astype(int))
        for now, then in pairwise(times):
            noise = episodes.noise[now:then]
            found += self._situation(episodes.start[: system.ns], episodes.context, noise[0])
            shares.append(
                np.full(len(episodes), (len(noise) * system.problem.discount**now) ** 0.5)
            )
            out = driver.scorer.simulate(replace(episodes, noise=noise), driver.weights)
            going = np.isfinite(out.costs) & ~out.stopped
            if not going.any():
                break
            episodes = replace(episodes, start=out.final.astype(float))[going]
        return np.hstack(found), np.hstack(shares)


def _drawn(odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to so many places, none twice, and none whose odds are zero or not finite."""
    usable = np.flatnonzero(np.isfinite(odds) & (odds > 0))
    return usable[np.argsort(rng.exponential(size=len(usable)) / odds[usable])[:count]]
