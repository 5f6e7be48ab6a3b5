"""Half-spaces that part the starts which no controller can save from everything else."""

import numpy as np
import scipy

_MOST_FACES = 8


def separating_faces(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Rows `a` with `a · (z, 1) < 0` for each column `z` of `inside`, but not for most others."""
    middle, spread = inside.mean(axis=1), np.ptp(np.c_[inside, outside], axis=1)
    spread = np.where(spread > 0, spread, np.inf)
    inside, outside = ((points.T - middle) / spread for points in (inside, outside))
    faces: list[np.ndarray] = []
    for _ in range(3 * _MOST_FACES):
        if not len(outside) or len(faces) == _MOST_FACES:
            break
        # Aim at the farthest point, and then at the middle of all that this cuts off.
        farthest = np.linalg.norm(outside, axis=1).argmax()
        cut, best = np.arange(len(outside)) == farthest, None
        for _ in range(3):
            normal = _normal(inside, outside[cut].mean(axis=0))
            beyond = outside @ normal > (inside @ normal).max() + 1e-6
            if beyond.sum() < max(cut.sum(), 1):
                break
            cut, best = beyond, normal
        if best is not None:
            # What lies between the two is not known to be sound.
            level = 0.98 * (inside @ best).max() + 0.02 * (outside[cut] @ best).min()
            faces.append(np.r_[best / spread, -level - best @ (middle / spread)])
        outside = outside[~cut]
    return np.reshape(faces, (-1, len(middle) + 1))


def beyond(faces: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (faces[:, :-1] @ points + faces[:, -1:] > 0).any(axis=0)


def _normal(inside: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Of the face of the hull through which the line from the middle to the point leaves."""
    found = scipy.optimize.linprog(-point, inside, np.ones(len(inside)), bounds=(-1e3, 1e3))
    return found.x if found.success else point
