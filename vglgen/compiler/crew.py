"""The threads that run a kernel's tasks, and their scratch memory."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from cffi import FFI

from vglgen.compiler.toolchain import interface

MOST_TASKS = 32
_PATIENCE = 10_000  # how often an idle helper looks for work before it sleeps: about a millisecond
_DECLARATIONS = """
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
"""


def crew_ffi() -> FFI:
    """Parsed at first use, which a short command is spared."""
    return interface(_DECLARATIONS)


class _Crew(threading.local):
    """Each calling thread leads a crew of its own."""

    def __init__(self) -> None:
        self.shared: Any = None
        self.pool = ThreadPoolExecutor(MOST_TASKS, thread_name_prefix="vglgen")
        self.memory = b""

    def run(self, library: Any, job: Any) -> None:
        self.shared = self.shared or _new_shared()
        shared, helpers = self.shared, job.helpers
        if len(self.memory) < (size := (helpers + 1) * job.bytes):
            self.memory = crew_ffi().from_buffer(np.empty(size, np.uint8))
        for member in range(1, helpers + 1):
            if not shared.present[member]:
                # One that wakes too late finds no task left, so nobody waits for it.
                shared.present[member] = True
                self.pool.submit(_help, library, shared, member)
        library.run(shared, job, self.memory)


def _new_shared() -> Any:
    system = crew_ffi().dlopen("kernel32.dll" if sys.platform == "win32" else None)
    give_way = system.SwitchToThread if sys.platform == "win32" else system.sched_yield
    return crew_ffi().new("crew_t *", {"yield": give_way, "present": MOST_TASKS + 1})


def _help(library: Any, shared: Any, member: int) -> None:
    """Holds the library, whose code must stay loaded until this returns."""
    library.help(shared, member, _PATIENCE)


crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=crew.__init__)  # type: ignore[misc]
