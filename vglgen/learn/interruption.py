"""Ctrl-C during training."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from vglgen.learn.session import Session
from vglgen.policy.controller import TrainedController


class Stopped(KeyboardInterrupt):
    """Ctrl-C, with the best controller so far."""

    def __init__(self, controller: TrainedController) -> None:
        super().__init__()
        self.controller = controller


@contextmanager
def until_interrupted(session: Session) -> Iterator[None]:
    """Ctrl-C ends the block and sets `session.interrupted`.

    CasADi, and a compiler that gets the signal too, turn it into errors of their own or swallow it.
    So the signal itself is noted, and whatever is raised after it is dropped.
    """

    def note(*_: object) -> None:
        session.interrupted = True
        raise KeyboardInterrupt

    ours = threading.current_thread() is threading.main_thread()
    ours &= signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if ours:
            signal.signal(signal.SIGINT, note)
        yield
    except KeyboardInterrupt:
        session.interrupted = True
    except Exception:
        if not session.interrupted:
            raise
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
