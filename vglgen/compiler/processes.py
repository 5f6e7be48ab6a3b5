"""Sharing work that Python's threads cannot, such as IPOPT's solves, among forked processes.

Each worker has a pipe of its own. The standard pools share one under a lock, and wait for ever
if a worker is ended while it holds that.
"""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from vglgen.compiler.threads import allowed_threads, using_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_processes(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """As `map`. Only the results are pickled, and whatever else a call changes may be lost."""
    if len(items) < 2 or not _may_fork():
        yield from map(function, items)
        return
    with _workers(lambda index: function(items[index]), len(items)) as result:
        yield from map(result, range(len(items)))


@contextmanager
def meanwhile(job: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start a job in another process. The function that this gives waits for its result."""

    def politely(_: int) -> Result:
        os.nice(10)  # or a crew would often wait for a helper that this had displaced
        return job()

    if not _may_fork():
        yield job
        return
    with _workers(politely, 1) as result:
        yield lambda: result(0)


def _may_fork() -> bool:
    """Forking is safe only on Linux, so elsewhere each result is computed when it is asked for."""
    daemon = multiprocessing.current_process().daemon
    return sys.platform == "linux" and not daemon and allowed_threads() > 1


@contextmanager
def _workers(job: Callable[[int], Result], count: int) -> Iterator[Callable[[int], Result]]:
    """Start on the jobs numbered below `count`. The function that this gives waits for one."""
    unstarted = iter(range(count))
    busy: dict[Any, int] = {}  # each worker's pipe, and the job that it has in hand
    outcomes: dict[int, tuple[Any, Exception | None]] = {}

    def result(index: int) -> Result:
        while index not in outcomes:
            pipe: Any = wait(list(busy))[0]
            try:
                outcomes[busy.pop(pipe)] = pipe.recv()
                if (following := next(unstarted, None)) is not None:
                    pipe.send(following)
                    busy[pipe] = following
            except (EOFError, OSError) as error:
                raise MemoryError from error  # which is why a system kills a process
        value, failure = outcomes.pop(index)
        if failure:
            raise failure
        return value

    context = multiprocessing.get_context("fork")
    with ExitStack() as stack:
        for first in islice(unstarted, allowed_threads()):
            ours, theirs = map(stack.enter_context, context.Pipe())
            worker = context.Process(target=_serve, args=(job, first, theirs, ours), daemon=True)
            # Python warns of other threads. Ours hold no lock, and a worker has its own crew.
            with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
            busy[ours] = first
        yield result


def _serve(job: Callable[[int], Any], index: int, pipe: Connection, far_end: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    far_end.close()  # so that a parent that is killed ends them too
    with using_threads(1), suppress(EOFError, ConnectionError):
        while True:
            try:
                pipe.send((job(index), None))
            except Exception as error:
                pipe.send((None, error))
            index = pipe.recv()
