"""How many threads the work in hand may use."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from vglgen.limits import available_cores, whole_number

_allowed: ContextVar[int | None] = ContextVar("allowed", default=None)


def allowed_threads() -> int:
    return _allowed.get() or available_cores()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Holds the kernels and reference runs inside to so many threads. None changes nothing."""
    count = None if count is None else whole_number(count, "threads", what="--threads")
    token = _allowed.set(count or _allowed.get())
    try:
        yield
    finally:
        _allowed.reset(token)
