"""The one owner of output files: it knows what vglgen wrote, and keeps whatever else it finds.

Source text and archives hold a checksum of themselves, which travels with them. Plots and tables
cannot, so their checksums are noted in the cache.
"""

import hashlib
import itertools
import logging
import re
from collections.abc import Collection, Mapping
from itertools import count
from pathlib import Path

from vglgen.errors import InputError
from vglgen.io.files import cache_folder, write_atomically

_SEAL = re.compile(r"(?<=vglgen checksum: )[0-9a-f]{16}$", re.MULTILINE)
_DIGEST = 64  # characters of a SHA-256


def sealed(text: str) -> str:
    """The text with its checksum filled in. Line endings do not count, since git may alter them."""
    blank = _SEAL.sub("0" * 16, text.replace("\r\n", "\n"))
    return _SEAL.sub(_digest(blank.encode())[:16], blank)


def sealed_archive(archive: bytes) -> bytes:
    """The zip archive with a comment at its end: the SHA-256 of all that comes before."""
    body = archive[:-2] + _DIGEST.to_bytes(2, "little")
    return body + _digest(body).encode()


def ends_in_checksum(content: bytes) -> bool:
    return content[-_DIGEST:] == _digest(content[:-_DIGEST]).encode()


def is_ours(path: Path) -> bool:
    """Whether vglgen wrote this file, and nobody has changed it since."""
    try:
        content = path.read_bytes() if path.is_file() else b"\0"
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Move it away.") from error
    return _holds_checksum(content) or _note(content).exists()


def unclaimed(path: Path) -> Path:
    """For a file that the user did not name: this path or, if theirs is there, another."""
    others = (path.with_stem(f"{path.stem}-{k}") for k in count(2))
    return next(p for p in itertools.chain([path], others) if not p.is_file() or is_ours(p))


def write_outputs(files: Mapping[Path, bytes], named: Collection[Path] = ()) -> list[Path]:
    """Write all or none. Returns the copies that keep any file in the way that is not vglgen's.

    A file that the user `named` is replaced without a copy.
    """
    copies = {}
    for path, fresh in files.items():
        foreign = path not in named and path.is_file() and not is_ours(path)
        if foreign and (old := path.read_bytes()) != fresh:
            names = (path.with_name(f"{path.name}.edited{k}") for k in count(1))
            copies[next(name for name in names if not name.exists())] = old
    notes = {_note(content): b"" for content in files.values() if not _holds_checksum(content)}
    write_atomically({**copies, **files, **notes})
    for copy in copies:
        logging.getLogger("vglgen").warning(
            "warning: %s was edited, or is not vglgen's, so it is kept as %s",
            *(copy.with_suffix(""), copy),
        )
    return list(copies)


def _holds_checksum(content: bytes) -> bool:
    text = content.decode(errors="replace").replace("\r\n", "\n")
    return ends_in_checksum(content) or bool(_SEAL.search(text) and sealed(text) == text)


def _note(content: bytes) -> Path:
    return cache_folder() / "written" / _digest(content)[:32]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
