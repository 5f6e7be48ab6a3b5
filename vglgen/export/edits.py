"""Telling a generated file from one that someone edited, by a checksum of itself that it holds."""

import hashlib
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from vglgen.errors import InputError

_SEAL = re.compile(r"(?<=vglgen checksum: )[0-9a-f]{16}$", re.MULTILINE)


def sealed(text: str) -> str:
    """The text with its checksum filled in. Line endings do not count, since git may alter them."""
    blank = _SEAL.sub("0" * 16, text.replace("\r\n", "\n"))
    return _SEAL.sub(hashlib.sha256(blank.encode()).hexdigest()[:16], blank)


def backups(files: Mapping[Path, bytes]) -> dict[Path, bytes]:
    """Copies, under unused names, of the edited files that writing these would replace."""
    copies = {}
    for path, fresh in files.items():
        try:
            old = path.read_bytes() if path.is_file() else fresh
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Move it away.") from error
        text = old.decode(errors="replace").replace("\r\n", "\n")
        untouched = old == fresh or (_SEAL.search(text) and sealed(text) == text)
        if _SEAL.search(fresh.decode(errors="replace")) and not untouched:
            names = (path.with_name(f"{path.name}.edited{k}") for k in count(1))
            copies[next(name for name in names if not name.exists())] = old
    return copies
