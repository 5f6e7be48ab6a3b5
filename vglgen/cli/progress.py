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
    first = latest = Status("", 0, math.nan, 0)

    def show(status: Status) -> None:
        nonlocal shown, began, first, latest
        now = time.monotonic()
        # Time is taken from a stage's first report, which comes after any compiling.
        if status.stage != latest.stage or status.done < latest.done:
            first, began = status, now
        latest, stage, done = status, status.stage, status.done - first.done
        if now - shown < interval or now - began < 0.05:
            return
        shown = now
        rate = (status.steps - first.steps) / (now - began) / 1e6
        figures = f"cost {status.cost:.6g}, {rate:.1f} M steps/s"
        if done > 0.02 or (done > 0 and now - began > 2):
            figures += f", {(now - began) * (1 - status.done) / done:.0f} s left in this stage"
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
