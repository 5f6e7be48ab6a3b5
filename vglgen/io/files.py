"""Finding the bundled files, and writing files so that a crash leaves the old ones whole."""

import os
import shlex
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs

from vglgen.errors import InputError


def bundled(folder: str) -> Path:
    """`templates` or `models`: inside the package when installed, beside it in a checkout."""
    inside = Path(__file__).parents[1] / folder
    return inside if inside.is_dir() else inside.parent.with_name(folder)


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Replace the files only once every one of them is safely on disk."""
    drafts = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}") for path in contents}
    try:
        for path, draft in drafts.items():
            if path.is_dir():
                raise InputError(f"Cannot write {path}: a folder has that name. Move it away.")
            _check_not_in_use(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose another folder, or free some space."
        ) from error
    finally:
        for draft in drafts.values():
            if os.path.exists(draft):
                draft.unlink()


def _check_not_in_use(path: Path) -> None:
    """Windows cannot replace an open file. To learn that midway would leave old beside new."""
    if sys.platform == "win32" and path.exists():
        try:
            path.rename(path)  # fails for a file that is open
            path.open("r+b").close()  # fails for one that is loaded or read-only
        except PermissionError as error:
            raise InputError(
                f"Cannot write {path}: it is in use or read-only. Close the program that has it."
            ) from error


def check_writable(folder: Path) -> None:
    """Refuse an unusable output folder before any long work is done."""
    existing = next(filter(os.path.lexists, (folder.absolute(), *folder.absolute().parents)))
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"Cannot write to {folder}: {existing} is not a writable folder.")


def cache_folder() -> Path:
    """Absolute, since Windows loads no library by a relative path."""
    return Path(os.environ.get("VGLGEN_CACHE") or platformdirs.user_cache_dir("vglgen")).absolute()


def command_line(words: Sequence[str]) -> str:
    """For the user to paste into this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
