"""Commands that override a policy at the start of an episode, to see if it could do better.

A script is a column: the share of the policy's own command that is kept, the step at which each
segment ends, and then each segment's added command. After the last segment the policy acts alone.
"""

import casadi as ca
import numpy as np

SEGMENTS = 6


def script_size(nu: int) -> int:
    return 1 + SEGMENTS * (1 + nu)


def scripted(script: ca.SX, step: ca.SX, own: ca.SX) -> ca.SX:
    added, wanted = ca.reshape(script[1 + SEGMENTS :], -1, SEGMENTS), own
    for k in reversed(range(SEGMENTS)):
        wanted = ca.if_else(step < script[1 + k], script[0] * own + added[:, k], wanted)
    return wanted


def scripts(
    kept: np.ndarray, ends: np.ndarray, pushes: np.ndarray, middle: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """`pushes` (segments, nu, n) are in spreads, about the middle where the policy is not `kept`."""
    added = (1 - kept) * middle[:, None] + pushes * spread[:, None]
    return np.vstack([kept, ends, added.reshape(-1, len(kept))])
