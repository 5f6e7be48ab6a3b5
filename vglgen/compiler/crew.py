"""The threads that run a kernel's tasks, and their scratch memory."""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from vglgen.compiler.toolchain import interface
from vglgen.limits import available_cores, whole_number

MOST_TASKS = 32
_PATIENCE = 10_000  # how often an idle helper looks for work before it sleeps: about a millisecond
ffi = interface("""
typedef long long count;
typedef struct {
    void **arrays;
    count tasks, whole_tasks, rows, stride, steps, helpers, bytes;
} job_t;
typedef struct {
    int (*yield)(void);
    count ticket, finished;
    void *job, *task, *memory;
    int present[];
} crew_t;
count scratch_bytes(count steps);
void run(crew_t *crew, const job_t *job, char *memory);
void help(crew_t *crew, count member, count patience);
int sched_yield(void);
int SwitchToThread(void);
""")
_system = ffi.dlopen("kernel32.dll" if sys.platform == "win32" else None)
_give_way = _system.SwitchToThread if sys.platform == "win32" else _system.sched_yield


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


class _Crew(threading.local):
    """Each calling thread leads a crew of its own."""

    def __init__(self) -> None:
        self.shared = ffi.new("crew_t *", {"yield": _give_way, "present": MOST_TASKS + 1})
        self.pool = ThreadPoolExecutor(MOST_TASKS, thread_name_prefix="vglgen")
        self.memory = ffi.from_buffer(b"")

    def run(self, library: Any, job: Any) -> None:
        shared, helpers = self.shared, job.helpers
        if len(self.memory) < (size := (helpers + 1) * job.bytes):
            self.memory = ffi.from_buffer(np.empty(size, np.uint8))
        for member in range(1, helpers + 1):
            if not shared.present[member]:
                # One that wakes too late finds no task left, so nobody waits for it.
                shared.present[member] = True
                self.pool.submit(_help, library, shared, member)
        library.run(shared, job, self.memory)


def _help(library: Any, shared: Any, member: int) -> None:
    """Holds the library, whose code must stay loaded until this returns."""
    library.help(shared, member, _PATIENCE)


crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=crew.__init__)  # type: ignore[misc]
