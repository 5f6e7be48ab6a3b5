"""What the audit found, in the model's own names and units. Each failure has its remedy."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vglgen.analysis.constraints import constraint_texts
from vglgen.analysis.equilibria import Equilibrium
from vglgen.analysis.margins import Margins, worst_margins
from vglgen.analysis.structure import acts_by_jumps
from vglgen.audit import limits
from vglgen.audit.optimality import Reference
from vglgen.audit.stability import Stability
from vglgen.audit.stiffness import substeps_needed
from vglgen.audit.switching import Ripple
from vglgen.audit.trials import LongRuns, Trials
from vglgen.audit.verdict import Failure
from vglgen.limits import LIMITS
from vglgen.loop.system import Episodes
from vglgen.problem import Signal

_SHOWN = 4  # signals
_HARDER = "Narrow the start ranges, or give the controls more authority."
THRESHOLD_REMEDY = (
    "A threshold or rounding of a control gives no gradient to learn from. Give the control the "
    "values that it may take, as in model.control(..., levels=(0, 1))."
)


class Wording:
    def __init__(self, trials: Trials) -> None:
        self.trials, self.system, self.problem = trials, trials.system, trials.system.problem
        self._hidden = self.problem.parameters + self.problem.uncertain
        self._unrest = "noise" if self.system.noisy else "moves from the start"

    def starts_tried(self, count: int, unsavable: float, any_unsavable: bool) -> str:
        horizons = f"for {sum(limits.WINDOWS)} horizons"
        span = "to the end of the task" if self.problem.ends else horizons
        lost = f"{unsavable:.1%} of the starts" if unsavable else "some starts at the very edge"
        text = (
            f"Ran {count} starts {span}: random ones, corners, and the worst that a search found."
        )
        return text + f" No controller can save {lost}." * any_unsavable

    def constraints_kept(self, worst: np.ndarray, noisy_share: float | None) -> str:
        row = int((worst / self.trials.tolerances).argmax())
        name, unit = constraint_texts(self.problem)[row]
        amount = _amount(abs(worst[row]), unit)
        room = f"with {amount} to spare" if worst[row] <= 0 else f"to within {amount}"
        text = f"The constraints hold, between samples too; the tightest, {name}, {room}."
        if noisy_share is None:
            return text
        allowed = f"{limits.NOISY_FAILURES:.0%} may"
        return f"{text} With {self._unrest}, {noisy_share:.1%} of episodes break one; {allowed}."

    def settled(self, found: Stability) -> str:
        count = len(found.points)
        return (
            f"It settles where the costs are least. At {count} resting point{'s' * (count > 1)} "
            f"it is stable, with margins of {margins_text(worst_margins(found.margins))} or more."
        )

    def compared(self, found: Reference) -> str:
        hedge = ", which need not hedge" * found.hedged
        return f"It costs {found.gap:.1%} more than the best other commands found{hedge}."

    def runaway(self, run: LongRuns, share: str) -> Failure:
        problem, scales = self.problem, self.trials.scales
        offsets = np.nan_to_num(
            abs(run.final[: len(scales.middle), 0] - scales.middle) / scales.spread
        )
        state = problem.states[max(problem.relevant or [0], key=lambda i: offsets[i])]
        text = f"'{state.name}' runs away or turns to NaN {share}{self._when(run.episodes)}."
        return self._failure("diverges", text, self._finer(run) or self._remedy(_HARDER), run)

    def fall(self, run: LongRuns, share: str) -> Failure:
        text = f"The plant reaches a stop that costs {share}{self._when(run.episodes)}."
        return self._failure("falls", text, self._remedy(_HARDER), run)

    def missed_goal(self, run: LongRuns, share: str) -> Failure:
        text = f"The plant does not reach the stop that pays {share}{self._when(run.episodes)}."
        remedy = "Add a cost that grows with the distance from the goal, or use --method sac."
        return self._failure("misses its goal", text, self._remedy(remedy), run)

    def broken(self, run: LongRuns, share: str, row: int) -> Failure:
        name, unit = constraint_texts(self.problem)[row]
        steps = int(run.broken_by[row, 0])
        late = ", after the horizon" * (steps > self.trials.window)
        text = (
            f"It breaks {name} {share}, by up to {_amount(run.violations[row, 0], unit)}"
            f"{late}{self._when(run.episodes)}."
        )
        remedy = (
            "Give the model ends=True if the task is over by then, or lengthen the horizon."
            if late
            else _HARDER
        )
        if row >= len(self.problem.deadlines) - len(self.problem.learned):
            remedy = "Log the plant there too and fit it again, or narrow the start ranges."
            return self._failure("breaks a constraint", text, remedy, run, steps)
        return self._failure(
            "breaks a constraint",
            text,
            self._remedy(f"{remedy} If the limit is only a wish, give it penalty=."),
            run,
            steps,
        )

    def cycle(self, run: LongRuns) -> Failure:
        i = int((run.ripples[1, :, 0] / self.trials.scales.command_spread).argmax())
        control = self.problem.controls[i]
        swing = _amount(run.ripples[1, i, 0], control.unit) + self._when(run.episodes)
        text = f"It never settles: '{control.name}' keeps swinging by {swing}."
        return self._failure("never settles", text, self._remedy(self._detune()), run)

    def misplaced(self, run: LongRuns, best: np.ndarray) -> Failure:
        problem, final = self.problem, run.final[: self.system.nx, 0]
        offsets = np.nan_to_num(abs(final - best) / self.trials.scales.spread[: len(best)])
        rows = [
            i
            for i in sorted(problem.relevant, key=lambda i: -offsets[i])[:2]
            if offsets[i] > 0.1 * offsets.max()
        ]
        states = [problem.states[i] for i in rows]
        best = np.where(abs(best) > 1e-5 * self.trials.scales.spread[: len(best)], best, 0)
        text = (
            f"It ends up at {_values(states, final[rows])}, but the costs are least at "
            f"{_values(states, best[rows])}{self._when(run.episodes)}."
        )
        remedy = "Lengthen the horizon, or give the model ends=True if the task is over by then."
        if problem.uncertain and not problem.integrals:
            remedy = (
                f"An unknown load needs model.integral. Otherwise: {remedy[0].lower()}{remedy[1:]}"
            )
        return self._failure("rests in the wrong place", text, self._remedy(remedy), run)

    def unstable(self, point: Equilibrium) -> Failure:
        problem, episode = self.problem, self._near(point)
        if point.radius * math.sqrt(problem.discount) < 1:
            remedy = f"At discount={problem.discount:g}, drift costs too little: move it towards 1."
        elif point.radius**problem.horizon < 20:
            remedy = "The drift is too slow to cost much within an episode: lengthen the horizon."
        else:
            remedy = f"Check that the controls reach every unstable motion. {self._detune()}"
        pole = f"a pole of size {point.radius:.4f}{self._when(episode)}"
        text = f"The loop is unstable at its resting point, with {pole}."
        return self._described("unstable", text, remedy, episode, 10 * self.trials.window)

    def thin_margins(self, point: Equilibrium, found: Margins) -> Failure:
        return self.fragile(self._near(point), found)

    def costly(self, found: Reference) -> Failure:
        discount = 1 if self.problem.ends else self.problem.discount
        drifting_pays = discount < 1 and found.idle.sum() < found.own.sum()
        idle = "It does little more than nothing. " * (found.idles and not drifting_pays)
        text = (
            f"{idle}It costs {found.own.mean():.6g}, where other commands cost "
            f"{found.best.mean():.6g} from the same starts."
        )
        remedy = (
            "Smooth any steps in the costs or dynamics, narrow the start ranges, "
            "or try --hidden 64,64 or --method sac."
        )
        if drifting_pays:
            remedy = f"With discount={discount:g}, drift costs too little: move it nearer to 1."
        episode = found.episodes[[int((found.own - found.best).argmax())]]
        return self._described(
            "far from optimal", text, self._remedy(remedy), episode, self.problem.horizon
        )

    def noisy(self, run: LongRuns, share: float, allowed: float) -> Failure:
        broken = np.flatnonzero(run.violations[:, 0] > self.trials.tolerances)
        what = (
            f"break {constraint_texts(self.problem)[broken[0]][0]}" if len(broken) else "are lost"
        )
        text = f"With {self._unrest}, {share:.1%} of episodes {what}, where {allowed:.0%} may."
        return self._failure(
            "fails under noise",
            text,
            f"{_HARDER} If a limit is only a wish, give it penalty=.",
            run,
        )

    def moved(self, run: LongRuns, afterwards: bool) -> Failure:
        """`run` has its moves as its noise."""
        moves, broken = (
            self.system.moves,
            np.flatnonzero(run.violations[:, 0] > self.trials.tolerances),
        )
        what = "does not recover" if afterwards else "loses the plant"
        for row in broken[:1]:
            name, unit = constraint_texts(self.problem)[row]
            what = f"breaks {name} by {_amount(run.violations[row, 0], unit)}"
        names = " and ".join(repr(signal.name) for signal in moves.signals[:_SHOWN])
        text = f"Under the worst moves of {names} that a search found, it {what}."
        remedy = "Lower the rates, narrow the ranges, or give the controls more authority."
        remedy += " If the limit is only a wish, give it penalty=." * bool(len(broken))
        # The replay first waits for the loop to settle, as the audit did.
        wait = 0 if self.problem.ends else 3 * self.trials.window
        path = run.episodes.context[moves.rows, 0] + run.episodes.noise[:, moves.offsets, 0]
        schedule = {s.name: tuple(path[:, k].tolist()) for k, s in enumerate(moves.signals)}
        schedule["time"] = tuple((self.problem.dt * (wait + np.arange(len(path)))).tolist())
        steps = wait + len(path) + 3 * self.trials.window * afterwards
        return replace(
            self._failure("fails under moves", text, remedy, run, steps), schedule=schedule
        )

    def moves_tried(self, count: int) -> str:
        names = " and ".join(repr(signal.name) for signal in self.system.moves.signals[:_SHOWN])
        return (
            f"It came through {count} steps, ramps and waves of {names}: "
            "random ones, and the worst that a search found."
        )

    def rippled(self, found: Ripple) -> str:
        share = float(
            (found.saving / found.own.clip(1e-300)).clip(0, 1)[found.own > 0].max(initial=0)
        )
        return (
            f"It settles into a ripple of {self._swing(found.runs)}. "
            f"Other choices of level save at most {share:.0%} of its cost."
        )

    def needless(self, found: Ripple) -> Failure:
        k = int(np.where(found.needless, found.saving, 0).argmax())
        run = found.runs[np.array([k])]
        text = (
            f"Its ripple of {self._swing(run)} costs {found.own[k]:.3g} a step, of which other "
            f"choices of level save {found.saving[k]:.3g}{self._when(run.episodes)}."
        )
        return self._failure(
            "ripples needlessly", text, "Lengthen the horizon, or try --hidden 32,32.", run
        )

    def fragile(self, episode: Episodes, found: Margins | None) -> Failure:
        """Without margins, the loop is unstable."""
        required = self.problem.margins
        what = "The loop is unstable at its resting point"
        if found:
            what = (
                f"The margins at '{found.control}' are {margins_text(found)}, where "
                f"{required.phase:g}° and {required.gain:g} dB are required"
            )
        remedy = self._detune() + " Or ask for less, with model.margins." * bool(found)
        kind, steps = (
            "thin margins" if found else "unstable",
            self.trials.window * (1 if found else 10),
        )
        return self._described(kind, f"{what}{self._when(episode)}.", remedy, episode, steps)

    def undelayed(self, failure: Failure) -> Failure:
        note = "This is from a state in which a command arrives, without the dead time before it."
        return replace(failure, text=f"{failure.text} {note}")

    def predicted(self, count: int, doomed: float, found: list[Margins]) -> str:
        text = f"Behind the whole dead time, it passed from {count} of the hardest starts"
        text += f", with margins of {margins_text(worst_margins(found))} or more." if found else "."
        return (
            text
            + f" No controller can save {doomed:.0%} of those, since no command arrives in time."
            * bool(doomed)
        )

    def _swing(self, runs: LongRuns) -> str:
        swings = runs.swings[1, : self.system.nx].max(axis=1)
        i = max(
            self.problem.relevant or [0], key=lambda i: swings[i] / self.trials.scales.spread[i]
        )
        return (
            f"{_amount(swings[i], self.problem.states[i].unit)} in '{self.problem.states[i].name}'"
        )

    def coarse(self, episode: Episodes) -> Failure:
        when = self._when(episode)
        text = f"With a finer integrator it breaks a constraint or loses the plant{when}."
        remedy = (
            f"The model's own step is too coarse: give it substeps={4 * self.problem.substeps}."
        )
        return self._described(
            "integrated too coarsely", text, remedy, episode, self.problem.horizon
        )

    def hopeless(self, run: LongRuns, share: float) -> Failure:
        text = (
            f"No controller can save {share:.0%} of the starts: the controls are too weak for them."
        )
        remedy = self._finer(run) or self._remedy(
            f"{_HARDER} If a limit is only a wish, give it penalty=."
            if self.problem.deadlines
            else _HARDER
        )
        return self._failure("unsavable", text, remedy, run)

    def _failure(self, kind: str, text: str, remedy: str, run: LongRuns, steps: int = 0) -> Failure:
        return self._described(kind, text, remedy, run.episodes, steps or int(run.steps[0]))

    def _described(
        self, kind: str, text: str, remedy: str, episode: Episodes, steps: int
    ) -> Failure:
        values = np.r_[episode.start[: self.system.nx, 0], episode.context[:, 0]].tolist()
        start = {
            s.name: v for s, v in zip(self.problem.states + self._hidden, values, strict=False)
        }
        return Failure(kind, text, remedy, start, min(steps, LIMITS["horizon"]))

    def _when(self, episode: Episodes) -> str:
        return f", with {_values(self._hidden, episode.context[:, 0])}" * bool(self._hidden)

    def _near(self, point: Equilibrium) -> Episodes:
        x = (point.state[: self.system.ns] + 0.01 * self.trials.scales.spread)[: self.system.nx]
        return self.system.started(x[:, None], point.context[:, None])

    def _detune(self) -> str:
        narrower = ", or narrow the uncertain ranges" * bool(self.problem.uncertain)
        dearer = "Put a higher cost on the controls or on their changes"
        return f"{dearer}, shorten dt or the delay{narrower}."

    def _remedy(self, usual: str) -> str:
        """Unless the cause is a control that acts only through a jump."""
        return THRESHOLD_REMEDY if acts_by_jumps(self.problem) else usual

    def _finer(self, run: LongRuns) -> str:
        """The remedy, if it is the integrator that blows up."""
        substeps = substeps_needed(self.trials, run.episodes)
        remedy = f"The plant turns too stiff for its step: give the model substeps={substeps}."
        return remedy * (substeps > self.problem.substeps)


def margins_text(found: Margins) -> str:
    phase = f"{found.phase:.0f}°" if math.isfinite(found.phase) else "any phase"
    return (
        f"{phase} and {f'{found.decibels:.1f} dB' if math.isfinite(found.decibels) else 'any gain'}"
    )


def _amount(value: float, unit: str) -> str:
    return f"{value:.3g} {unit}".rstrip()


def _values(signals: Sequence[Signal], values: np.ndarray) -> str:
    pairs = zip(signals[:_SHOWN], values, strict=False)
    return ", ".join(f"{s.name} = {v:z.4g} {s.unit}".rstrip() for s, v in pairs) + ", ..." * (
        len(signals) > _SHOWN
    )
