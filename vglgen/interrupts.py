"""Making Ctrl-C reliable."""

import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def reliable_ctrl_c() -> Iterator[None]:
    """CasADi swallows a `KeyboardInterrupt`, or makes another error of it. So wait for its return.

    A program that handles or ignores the signal itself is left alone.
    """
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    retry: threading.Timer | None = None

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal retry
        if retry:
            retry.cancel()
        retry = None
        modules = (f.f_globals.get("__name__", "") for f, _ in traceback.walk_stack(frame))
        if not any(name.startswith("casadi") for name in modules):
            raise KeyboardInterrupt
        retry = threading.Timer(0.002, signal.raise_signal, [number])
        retry.start()

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if retry:
            retry.join()  # it raises the interruption that is still owed
