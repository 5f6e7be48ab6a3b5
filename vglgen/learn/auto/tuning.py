"""Every number that `auto` goes by. None depends on the model; docs/method.md gives the reasons."""

from dataclasses import dataclass
from typing import NamedTuple


class Phase(NamedTuple):
    """A run of updates. Softness and a `fading` short sight are gone by its second half."""

    iterations: int
    rate: float
    fading: float = 0.0  # costates decay by e^-fading over the horizon, at first
    lasting: float = 0.0  # and by e^-lasting throughout
    soft: bool = False
    cap: float = 1.0  # a factor on the costate's limit


@dataclass(frozen=True)
class Tuning:
    # The gradient
    batch: int = 64
    # On a costate, in upper quartiles of the episodes' largest. The rare episode that breaks a
    # constraint has to count for more than the rare chaotic one.
    costate_limit: float = 5.0
    constrained_costate_limit: float = 30.0
    slack: float = 0.6  # typical margins past a constraint, where an episode is given up
    retreat: float = 0.2  # a rise in the cost that sends a phase back to its best, at half the rate
    chaotic: float = 0.02  # a rise that shows the exact gradient to be useless

    # The phases
    from_regulator: Phase = Phase(800, 0.01)
    from_nothing: Phase = Phase(800, 0.02, fading=8.0)
    converging: Phase = Phase(1500, 0.01)
    finishing: Phase = Phase(3000, 0.01)
    calming: Phase = Phase(750, 0.004, lasting=3.5, cap=0.2)
    after_fit: Phase = Phase(256, 0.001, lasting=4.0)
    after_basins: Phase = Phase(1000, 0.002)
    through_estimator: Phase = Phase(800, 0.003)
    repairing: Phase = Phase(1200, 0.003)
    gentler: float = 4.0  # divides the rate of a phase that lost ground
    phase_work: float = 4e7  # operations in an update's forward pass, beyond which fewer are made
    all_work: float = 8e11

    # The critic
    sizes: tuple[tuple[int, ...], ...] = ((10, 10), (18, 18), (32, 32))
    worthwhile: float = 1e-3  # the share of the cost that more units or more time must save
    nearly_linear: float = 0.03  # if a network saves less over a regulator that settles, it stays
    exact_rest: float = 0.02  # the head start of a form that keeps the resting point exact
    dear_margins: float = 0.05  # a price of robustness beyond which the critic stays small
    heavy: int = 8000  # operations per step, beyond which only one form is compiled
    heavy_estimator: int = 3000  # and beyond which only a failed audit trains through the estimator
    heaviest_estimator: int = 12_000
    barrier: int = 150  # operations for a constraint inside the greedy step, at first
    costly_barrier: int = 3000  # and once an audit has found it broken
    catch: float = 0.5  # the level set in which a swing-up is the regulator's alone
    # Wider ones, for a loop that does not settle.
    hand_overs: tuple[float, ...] = (0.5, 4.0, 30.0, 300.0, 3000.0)

    # The global stage
    cliff: float = 0.01  # the share of the cost that other openings must save
    other_basin: float = 0.1  # and that optimised plans must, if the policy settles
    hedging: float = 0.1  # and more, where the policy has to allow for what is hidden
    starts_tried: int = 96
    starts_planned: int = 384  # a far better basin may show from only one start in a hundred
    openings: int = 32
    longest_push: float = 0.2  # of the horizon
    polishing: int = 25  # iterations of iterative LQR
    borrowing: float = 0.004  # the share of the cost that trying the neighbours' plans must save
    planned: int = 1024  # starts in a round
    rounds: int = 12
    patience: int = 3  # rounds that may each save less than `progress`
    progress: float = 3e-3
    remembered: int = 4  # rounds whose lessons are fitted
    lessons_per_plan: int = 48
    fitting: Phase = Phase(5000, 0.02)
    visited: float = 0.3  # the share of starts that lie on the policy's own paths

    # Levels
    switching: Phase = Phase(1500, 0.01)
    updates_per_round: int = 100  # of a phase, that one round of policy iteration stands for
    fits_per_round: int = 150
    comparing: float = 4e8  # operations in the episodes of a round
    compared: float = 0.5  # of the horizon: how long after a choice its costs are counted
    blur: float = 0.25  # of the gap between two levels: the width of the logistic loss
    probe: float = 0.1  # of its spread: how far a continuous control is moved to either side
    trust: float = 4.0  # a typical slope moves it by the inverse, of the distance between sides

    unstable_step: float = 2.0  # a decay rate times a substep; RK4 diverges from 2.8
    most_refinement: int = 32  # times the substeps, for a plant that turns out to be stiff
    stricter: float = 4.0  # on the fine, each time that an audit finds a constraint broken
    few: float = 0.03  # of the audit's episodes
    repairs: int = 6  # rounds of audit and training


TUNING = Tuning()
