"""Tables on the terminal, and figures in a folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure


class Report:
    def __init__(self) -> None:
        self.figures: dict[str, Figure] = {}

    def table(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Print Markdown. An array of results from several seeds shows its median and range."""
        for row in (header, ["---"] * len(header), *rows):
            print(f"| {' | '.join(map(_cell, row))} |")
        print(flush=True)

    def figure(self, name: str, titles: Sequence[str], columns: int = 3) -> list[Axes]:
        columns = min(columns, len(titles))
        lines = -(-len(titles) // columns)
        size = max(2.8 * columns + 1.5, 8), 2.9 * lines
        figure = self.figures[name] = Figure(figsize=size, layout="constrained")
        return [
            figure.add_subplot(lines, columns, i + 1, title=title, xlabel="iteration")
            for i, title in enumerate(titles)
        ]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, figure in self.figures.items():
            lines, labels = figure.axes[-1].get_legend_handles_labels()
            if lines:
                figure.legend(lines, labels, loc="outside right center", frameon=False)
            figure.savefig(folder / f"thesis-{name}.png", dpi=80)


def draw(axes: Axes, marks: Sequence[int], curves: np.ndarray, label: str, colour: int) -> None:
    """One thin line per seed."""
    first, *_ = axes.plot(marks, np.transpose(curves), color=f"C{colour}", linewidth=0.8)
    first.set_label(label)


def _cell(value: object) -> str:
    if isinstance(value, np.ndarray):
        low, middle, high = map(_cell, (value.min(), np.median(value), value.max()))
        return middle if low == high else f"{middle} ({low} to {high})"
    if isinstance(value, float):
        return (
            "never"
            if np.isinf(value)
            else f"{value:,.0f}"
            if 1e3 <= value < 1e7
            else f"{value:.4g}"
        )
    return str(value).replace("|", "\\|")
