"""Where trials run. Both kinds of pool have the standard library's interface."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Any

from vglgen.errors import CheckFailed, InputError

_RESUME = "Every finished trial is kept: run the same sweep again to go on."
_CONNECT_SECONDS = 10
_MOST_ON_WINDOWS = 61  # workers; the standard library refuses more


@contextmanager
def local_pool(workers: int) -> Iterator[Executor]:
    if sys.platform == "win32":
        workers = min(workers, _MOST_ON_WINDOWS)
    context = multiprocessing.get_context("spawn")
    leash, hand = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _follow, (leash,))
    try:
        yield pool
    except BrokenProcessPool as error:
        raise CheckFailed(
            f"A worker process ended abruptly. {_RESUME} "
            "In a script, call vglgen.sweep under `if __name__ == '__main__':`."
        ) from error
    except BaseException:
        hand.close()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """Dask runs again whatever a lost worker had in hand."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'vglgen[dask]'.") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"There is no Dask scheduler at '{address}' ({error}). Start one with "
            "'dask scheduler', and give the address that it prints."
        ) from error
    with client:
        if not client.nthreads():
            logging.getLogger("vglgen").warning("waiting for a worker: dask worker %s", address)
        try:
            yield client.get_executor(pure=False)
        except (CancelledError, KilledWorker, OSError) as error:
            reason = "A trial keeps ending its worker" if isinstance(error, KilledWorker) else ""
            raise CheckFailed(f"{reason or 'The cluster was lost'}. {_RESUME}") from error


def _follow(leash: Any) -> None:
    """End this worker when the driver lets go, which it also does by being killed."""

    def wait() -> None:
        with suppress(OSError):  # which is how Windows tells of a closed pipe
            leash.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
