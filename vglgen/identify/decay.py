"""Weight decay for the learned terms: a Gaussian prior, with a strength for each output."""

from dataclasses import dataclass, replace

import numpy as np

from vglgen.identify.plant import Plant

_INNER = 1.0  # the precision of the inner weights, whose inputs have a spread of 1


@dataclass(frozen=True)
class Decay:
    """Over all the constants. Unknowns and affine weights are free."""

    centre: np.ndarray
    precision: np.ndarray
    inner: np.ndarray  # which are inner weights
    groups: list[np.ndarray]  # the outer weights of each output
    adapting: bool

    @classmethod
    def of(cls, plant: Plant) -> "Decay":
        """Centred on units that bend at places spread over the inputs."""
        rng, size, groups = np.random.default_rng(0), plant.offsets[-1], []
        centre, inner = np.zeros(size), np.zeros(size, bool)
        for shape, offset in zip(plant.shapes, plant.offsets, strict=False):
            _, hidden, outer = (offset + part for part in shape.parts)
            centre[hidden[:, :-1]] = rng.normal(0, shape.inputs**-0.5, hidden[:, :-1].shape)
            centre[hidden[:, -1]] = np.linspace(-1, 1, shape.hidden)
            inner[hidden] = True
            groups += list(outer) if shape.hidden else []
        return cls(centre, _INNER * inner, inner, groups, bool(groups))

    def adapted(self, point: np.ndarray, information: np.ndarray) -> "Decay":
        """MacKay's (1992) rule: the count of weights that the data determine, over their size."""
        precision = self.precision.copy()
        for group in self.groups:
            if not point[group].any():
                precision[group] = 1e-3 * information[group, group].mean() + 1e-100
        total = information + np.diag(precision)
        unit = (abs(np.diag(total)) + 1e-100) ** -0.5
        inverse = np.linalg.inv(total * np.outer(unit, unit) + 1e-12 * np.eye(len(unit)))
        determined = (1 - precision * np.diag(inverse) * unit**2).clip(1e-3, 1)
        for group in self.groups:
            if point[group].any():
                aim = determined[group].sum() / (point[group] @ point[group] + 1e-200)
                precision[group] = np.clip(aim, precision[group] / 10, precision[group] * 10)
        return replace(self, precision=precision)

    def fixed(self, factor: float) -> "Decay":
        """So many times as strong, and no longer adapting."""
        return replace(self, precision=factor * self.precision, adapting=False)
