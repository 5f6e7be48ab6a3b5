"""Live progress of a training run, on standard error."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from vglgen.learn.session import Status


@contextmanager
def live_progress() -> Iterator[Callable[[Status], None]]:
    """A bar on a terminal, and otherwise a plain line every two seconds."""
    console = Console(stderr=True)
    columns = ("{task.description}", progress.BarColumn(20), "{task.fields[figures]}")
    bar = progress.Progress(*columns, console=console, transient=True, auto_refresh=False)
    task = bar.add_task("preparing", total=1, figures="")
    interval = 0.1 if console.is_terminal else 2.0
    shown = began = time.monotonic()
    stage, first_steps = "", 0

    def show(status: Status) -> None:
        nonlocal shown, began, stage, first_steps
        now = time.monotonic()
        if status.stage != stage:
            stage, began, first_steps = status.stage, now, status.steps
        if now - shown < interval or now - began < 0.05:
            return
        shown = now
        rate = (status.steps - first_steps) / (now - began) / 1e6
        left = (now - began) * (1 - status.done) / status.done if status.done else math.nan
        figures = f"cost {status.cost:.6g}, {rate:.1f} M steps/s, {left:.0f} s left in this stage"
        if console.is_terminal:
            bar.update(
                task, description=stage, completed=status.done, figures=figures, refresh=True
            )
        else:
            console.print(f"{stage}: {figures}", highlight=False, soft_wrap=True)

    if console.is_terminal:
        with bar:
            yield show
    else:
        yield show
