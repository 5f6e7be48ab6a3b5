"""The two ways in which a job fails. Their messages name the cause and the remedy."""


class VglgenError(Exception):
    """A failure that is the user's to act on, so the commands show it without a traceback."""

    exit_status = 1


class InputError(VglgenError):
    """A model, file or option cannot be used."""

    exit_status = 2


class CheckFailed(VglgenError):
    """The job ran, and its result is not fit to use."""
