"""Every threshold of the audit. docs/audit.md gives the reasons."""

# Lengths of runs, in horizons. An episode that has come to rest leaves early.
WINDOWS, LONGER_WINDOWS, SEARCH_WINDOWS = (1, 1, 2, 3, 3), (10, 10, 35, 35), (1, 1)
SHORTEST_WINDOW = 50  # steps

STILL = 2e-5  # the most that a state at rest moves in a window, of its spread
RIPPLE = 0.05  # a command that keeps moving by more, of its spread, has not settled
DECAY = 0.9  # a motion that shrinks by less from one window to the next is not dying out
RUNAWAY = 1e3  # spreads

# Of a typical start's cost above the best steady state's: what may be left at rest.
RESTING_COST, HEDGED_RESTING_COST = 0.005, 0.05
NOISY_FAILURES = 0.01  # the share of episodes that noise may take past a constraint or a stop

# Of the cost of a ripple between levels: what other choices may save.
NEEDLESS_RIPPLE, HEDGED_NEEDLESS_RIPPLE = 0.5, 0.8

EDGE = 0.02  # a lost start this near to an unsavable one is not held against the controller
MOST_UNSAVABLE = 0.5

# How far the cost may lie above the reference's; a plan need not hedge against what is hidden.
GAP, HEDGED_GAP = 0.5, 4.0
UNUSED_SAVING, HEDGED_UNUSED_SAVING = 0.5, 0.9  # of what the reference saves over doing nothing
