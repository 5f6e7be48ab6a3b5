"""The ways in which a job fails. Their messages name the cause and the remedy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


class VglgenError(Exception):
    """A failure that is the user's to act on, so the commands show it without a traceback."""

    exit_status = 1
    fields: Mapping[str, Any] = {}  # for --json, beside the message


class InputError(VglgenError):
    """A model, file or option cannot be used."""

    exit_status = 2


class CheckFailed(VglgenError):
    """The job ran, and its result is not fit to use."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training, and the best controller so far is in `file`."""

    def __init__(self, message: str, file: Path | None = None) -> None:
        super().__init__(message)
        self.file = file
