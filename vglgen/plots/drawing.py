"""What every plot shares: the style, labels that stay text, and saving."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vglgen.problem import Signal

WIDTH = 7.2  # inches: the width of a printed page within its margins
BLUE, ORANGE, GREEN, RED, GREY = "#0b5cad", "#d97706", "#15803d", "#b91c1c", "#6b7280"
_STYLE = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-5, 6),
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.2,
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    "figure.constrained_layout.w_pad": 0.08,
    "svg.fonttype": "none",
    "svg.hashsalt": "vglgen",
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save inside this. The user's own matplotlib settings have no effect."""
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(
    count: int, columns: int, height: float = 1.6, extra: float = 0.3
) -> tuple[Figure, list[Axes]]:
    """A grid of `count` axes across the page."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, rows * height + extra), layout="constrained")
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for each in axes:
        each.locator_params(nbins=4)
    return figure, axes


def legend(figure: Figure) -> None:
    """One legend above all the axes."""
    entries = {
        text: handle
        for axes in figure.axes
        for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=5)


def label(signal: Signal, width: int = 22) -> str:
    """A signal's name and unit. Between dollar signs, matplotlib would read them as a formula."""
    name, unit = (_shortened(text, most) for text, most in ((signal.name, 40), (signal.unit, 20)))
    return textwrap.fill(f"{name} ({unit or '–'})", width).replace("$", r"\$")


def saved(figure: Figure, format: str) -> bytes:
    content = io.BytesIO()
    undated = dict.fromkeys(("Date", "Creator", "Format", "Type")) if format == "svg" else None
    figure.savefig(content, format=format, dpi=150, metadata=undated)
    return content.getvalue()


def _shortened(text: str, most: int) -> str:
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= most else f"{text[: most - 1]}…"
