"""The best controller within a number of instructions per step, over sizes and precisions."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from vglgen.analysis.constant_gain import with_constant_gain
from vglgen.compiler.numbers import Precision
from vglgen.errors import CheckFailed
from vglgen.export.targets import target_named
from vglgen.learn.session import Status
from vglgen.learn.settings import LINEAR, Settings
from vglgen.learn.training import Stopped, train_controller
from vglgen.problem import Problem
from vglgen.saved.controller import TrainedController
from vglgen.trials.work import Result, failed, measured

_SIZES = [(2,), (4,), (3, 3), (4, 4), (6, 6), (8, 8), (10, 10), (12, 12), (16, 16), (24, 24)]
_MOST_BETWEEN = 4  # trainings of sizes between the linear controller and the unlimited one
_WORTHWHILE = 0.003  # of the cost: a network that saves less is not sought
_UNIT = 8  # weights that take about as long as one unit's activation


@dataclass(frozen=True)
class Tried:
    hidden: tuple[int, ...]  # as `--hidden` would give it
    precision: Precision
    cost: float
    instructions: int
    failure: str  # empty if it passed its audit


@contextmanager
def kept_if_interrupted(controller: TrainedController) -> Iterator[None]:
    """Ctrl-C while a controller is being measured must not lose its training."""
    try:
        yield
    except KeyboardInterrupt:
        raise Stopped(controller) from None


class Budget:
    """Stands in for `train_controller`. It leaves its `precision`, and all that it `tried`."""

    def __init__(self, instructions: int, target: str, precision: Precision | None) -> None:
        self.instructions, self.target, self.precision = instructions, target, precision
        self.tried: list[Tried] = []
        self._fitting: list[tuple[Tried, TrainedController]] = []

    def __call__(
        self, problem: Problem, settings: Settings, on_progress: Callable[[Status], None] | None
    ) -> TrainedController:
        precisions: list[Precision] = [self.precision or "float"]
        if not (self.precision or target_named(self.target).hardware):
            precisions.append("fixed")
        if "fixed" in precisions:
            problem = with_constant_gain(problem)

        def attempt(hidden: tuple[int, ...] | None) -> Tried:
            try:
                controller = train_controller(
                    problem, replace(settings, hidden=hidden), on_progress
                )
            except CheckFailed as error:
                if not self.tried:  # the model itself is at fault
                    raise
                return Tried(hidden or LINEAR, precisions[-1], math.inf, 0, failed(error).error)
            with kept_if_interrupted(controller):
                return self._measure(controller, precisions)

        unlimited = attempt(settings.hidden)
        resizable = settings.method == "auto" and not (settings.hidden or settings.init)
        if not self._fitting and resizable and unlimited.hidden != LINEAR:
            linear = attempt(LINEAR)
            if linear.failure or linear.cost - unlimited.cost > _WORTHWHILE * abs(unlimited.cost):
                self._search(attempt, linear, unlimited, len(problem.states))
        if not self._fitting:
            raise self._refusal()
        best, controller = min(self._fitting, key=lambda each: each[0].cost)
        self.precision = best.precision
        return controller

    def _search(
        self, attempt: Callable[[tuple[int, ...]], Tried], linear: Tried, over: Tried, inputs: int
    ) -> None:
        """Downwards from the largest size that should fit, as judged from the two ends."""

        def work(hidden: tuple[int, ...]) -> int:
            widths = (inputs, *hidden, 1)
            return sum(a * b for a, b in itertools.pairwise(widths)) + _UNIT * sum(hidden)

        def should_fit(hidden: tuple[int, ...]) -> bool:
            share = work(hidden) / work(over.hidden)
            expected = linear.instructions + share * (over.instructions - linear.instructions)
            return share < 1 and expected <= self.instructions

        sizes, latest = list(_SIZES), linear
        for _ in range(_MOST_BETWEEN):
            if not (sizes := list(filter(should_fit, sizes))):
                break
            latest = attempt(sizes.pop())
            if self._fitting and self._fitting[-1][0] is latest:
                return
            over = latest if latest.instructions > self.instructions else over
        # If nothing passes within the budget, the user needs to know what does.
        larger = [each for each in _SIZES if all(each != t.hidden for t in self.tried)]
        if not self._fitting and linear.failure and latest is linear:
            attempt(larger[1])

    def _measure(self, controller: TrainedController, precisions: list[Precision]) -> Tried:
        """In the first precision that fits, or else in the last."""
        nodes = controller.policy.nodes
        layers = [nodes[node.args[0]].data for node in nodes if node.op == "each"]
        hidden = tuple(layer.outputs for layer in dict.fromkeys(layers) if layer) or LINEAR
        for precision in precisions:
            found: Result = measured(controller, self.target, precision, self.instructions)
            if found.instructions <= self.instructions:
                break
        tried = Tried(
            hidden, precision, found.cost, found.instructions, found.error or found.failure
        )
        self.tried.append(tried)
        if not tried.failure and tried.instructions <= self.instructions:
            self._fitting.append((tried, controller))
        return tried

    def _refusal(self) -> CheckFailed:
        passed = [each for each in self.tried if not each.failure]
        if not passed:
            return CheckFailed(f"No size passes its audit. The first: {self.tried[0].failure}")
        least = min(passed, key=lambda each: each.instructions)
        error = CheckFailed(
            f"No controller fits {self.instructions} instructions per step on a {self.target}. The "
            f"smallest that was found to pass its audit needs {least.instructions}, with --hidden "
            f"{','.join(map(str, least.hidden))} --precision {least.precision}. Raise --budget."
        )
        error.fields = {"instructions": least.instructions}
        return error
