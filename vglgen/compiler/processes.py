"""Sharing work that Python's threads cannot, such as IPOPT's solves, among forked processes."""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from vglgen.compiler.crew import allowed_threads, using_threads

Item = TypeVar("Item")
Result = TypeVar("Result")
_inherited: list[Any] = []  # in a worker: the function and its items


def in_processes(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """As `map`. Only the results are pickled, and whatever else a call changes may be lost."""
    with _started(function, items, len(items) > 1) as results:
        yield from results


@contextmanager
def meanwhile(job: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start a job in another process. The function that this gives waits for its result."""

    def politely(_: None) -> Result:
        if _inherited:
            os.nice(10)  # or a crew would often wait for a helper that this had displaced
        return job()

    with _started(politely, [None], True) as results:
        yield lambda: next(results)


@contextmanager
def _started(
    function: Callable[[Item], Result], items: Sequence[Item], worthwhile: bool
) -> Iterator[Iterator[Result]]:
    """Forking is safe only on Linux, so elsewhere each result is computed when it is asked for."""
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if not (worthwhile and can_fork and allowed_threads() > 1):
        yield map(function, items)
        return
    before, count = set(multiprocessing.active_children()), min(allowed_threads(), len(items))
    # Python warns of other threads. Ours hold no lock, and a worker starts a crew of its own.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pool = multiprocessing.get_context("fork").Pool(count, _begin, (function, items))
    with pool:
        workers = set(multiprocessing.active_children()) - before
        pending = pool.imap(_work, range(len(items)))

        def following() -> Result:
            # The pool would wait for ever on a worker that the system has killed.
            while all(worker.is_alive() for worker in workers):
                with suppress(multiprocessing.TimeoutError):
                    return pending.next(0.1)
            raise MemoryError

        yield (following() for _ in items)


def _begin(*given: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _inherited[:] = given


def _work(index: int) -> Any:
    function, items = _inherited
    with using_threads(1):
        return function(items[index])
