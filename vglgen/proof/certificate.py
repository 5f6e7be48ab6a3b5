"""The result of a proof, in a file beside the controller's and bound to it."""

import hashlib
import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from vglgen.compiler.numbers import Precision
from vglgen.export.source import encoded_source
from vglgen.io.outputs import ends_in_checksum, sealed_archive
from vglgen.saved.controller import TrainedController

_MEMBER, _LARGEST = "certificate.json", 2**26


@dataclass(frozen=True)
class Axis:
    name: str
    unit: str
    low: float
    high: float


@dataclass(frozen=True)
class Findings:
    proved: float  # shares of the region; this one and the next are rounded down
    refuted: float
    open: float
    volume: float  # of the region
    region: tuple[Axis, ...]
    listed_starts: int  # each of which is combined with the whole region
    precision: Precision
    claim: tuple[str, ...]  # what holds from every proved start
    assumptions: tuple[str, ...]
    obstacle: str  # what, besides time, kept the proof from closing
    counterexample: dict[str, float] | None
    failure: str  # what the C does from there
    failure_steps: int
    cells: int
    tube_steps: int


@dataclass(frozen=True)
class Map:
    """Percentages behind each pixel, with rows along the second of the two axes."""

    axes: tuple[int, int]
    proved: list[list[int]]
    refuted: list[list[int]]


@dataclass(frozen=True)
class Certificate:
    controller: str  # see `fingerprint`
    findings: Findings
    maps: tuple[Map, ...]
    unproved_states: list[list[float]]
    unproved_contexts: list[list[float]]


def fingerprint(file: bytes, controller: TrainedController, precision: Precision) -> str:
    """Of the controller's file and of its C, since another vglgen might emit other C from it."""
    sources = encoded_source(controller, precision).values()
    return hashlib.sha256(b"".join([file, *sources])).hexdigest()


def certificate_path(path: Path) -> Path:
    return path.with_suffix(".proof")


def serialised(certificate: Certificate) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        text = msgspec.json.encode(certificate)
        archive.writestr(zipfile.ZipInfo(_MEMBER), text, zipfile.ZIP_DEFLATED)
    return sealed_archive(content.getvalue())


def read(path: Path) -> Certificate | None:
    """None for a file that is missing, changed or from another version."""
    try:
        content = path.read_bytes()
        if not ends_in_checksum(content):
            return None
        with zipfile.ZipFile(io.BytesIO(content)) as archive, archive.open(_MEMBER) as member:
            return msgspec.json.decode(member.read(_LARGEST), type=Certificate)
    except (OSError, KeyError, zipfile.BadZipFile, msgspec.DecodeError):
        return None
