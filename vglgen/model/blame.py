"""Faults that show only in the finished model, and the way back to the line that caused them."""

import inspect
import traceback
from collections.abc import Iterable
from types import FrameType

from vglgen.errors import InputError

Stack = list[tuple[str, int]]  # files and line numbers, innermost first


class Fault(InputError):
    """`subject` is a signal's name, or a formula and one of its rows, such as ("dynamics", 0)."""

    def __init__(self, message: str, subject: str | tuple[str, int] = "") -> None:
        super().__init__(message)
        self.subject = subject
        self.stack: Stack = []


def stack_of(frames: Iterable[tuple[FrameType, int]]) -> Stack:
    return [(frame.f_code.co_filename, line) for frame, line in frames]


def here() -> Stack:
    return stack_of(traceback.walk_stack(inspect.currentframe()))
