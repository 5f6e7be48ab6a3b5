"""The `.vgl` file: a zip archive of JSON and weights, which runs no code when it is read."""

import hashlib
import io
import json
import math
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.compiler.validation import validated
from vglgen.errors import InputError
from vglgen.model.consistency import restored
from vglgen.model.problem import Problem
from vglgen.model.system import System
from vglgen.policy.controller import Record, TrainedController

FORMAT = 1
_LARGEST_MEMBER, _MOST_LISTS = 64 * 2**20, 4_000_000
_DOCUMENT, _WEIGHTS = "controller.json", "weights.f64"
_SEAL = 64  # the archive's comment, and so the file's last bytes: the SHA-256 of all before them


@dataclass(frozen=True)
class _Header:
    format: int


@dataclass(frozen=True)
class _Document:
    format: int
    record: Record
    problem: Problem
    policy: Formula
    region: tuple[tuple[float, float], ...]


def to_json(value: object) -> str:
    """Strict JSON, in which the infinities and NaN are strings."""
    return json.dumps(json.loads(json.dumps(msgspec.to_builtins(value)), parse_constant=str))


def serialised(controller: TrainedController) -> bytes:
    c = controller
    members = {
        _DOCUMENT: to_json(_Document(FORMAT, c.record, c.problem, c.policy, c.region)).encode(),
        _WEIGHTS: c.weights.astype("<f8").tobytes(),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            if len(data) > _LARGEST_MEMBER:
                raise InputError("The controller is too large to save. Use fewer starts or tables.")
            # A bare ZipInfo carries no date, so equal controllers give equal files.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        archive.comment = bytes(_SEAL)
    body = content.getvalue()[:-_SEAL]
    return body + _seal(body)


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def load(path: str | Path) -> TrainedController:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Give the .vgl file that 'vglgen train' wrote.")
    try:
        if Path(path).stat().st_size > 2 * _LARGEST_MEMBER:
            raise ValueError(f"it is larger than {2 * _LARGEST_MEMBER // 2**20} MB")
        content = Path(path).read_bytes()
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            text = _member(archive, _DOCUMENT)
            format = msgspec.json.decode(text, type=_Header).format
            if format > FORMAT:
                raise InputError(
                    f"{path} has format {format}, and this vglgen reads up to {FORMAT}. "
                    "Upgrade vglgen."
                )
            if format < 1 or content[-_SEAL:] != _seal(content[:-_SEAL]):
                raise ValueError("it was changed after it was written")
            weights = np.frombuffer(_member(archive, _WEIGHTS), "<f8")
        if text.count(b"[") + text.count(b"{") > _MOST_LISTS:
            raise ValueError(f"it holds more than {_MOST_LISTS:,} lists")
        return _checked(msgspec.json.decode(text, type=_Document, strict=False), weights)
    except (
        *(zipfile.BadZipFile, zlib.error, msgspec.DecodeError, EOFError, OSError),
        *(KeyError, MemoryError, OverflowError, RuntimeError, TypeError, ValueError),
    ) as error:
        raise InputError(
            f"{path} is damaged, or is not a controller file: {str(error)[:200]}. "
            "Restore it, or make one with 'vglgen train MODEL.py'."
        ) from error


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    # Other methods of compression cannot be unpacked a bounded piece at a time.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed in an unknown way")
    with archive.open(name) as member:
        data = member.read(_LARGEST_MEMBER + 1)
    if len(data) > _LARGEST_MEMBER:
        raise ValueError(f"{name} is larger than {_LARGEST_MEMBER // 2**20} MB")
    return data


def _checked(document: _Document, weights: np.ndarray) -> TrainedController:
    problem, policy = restored(document.problem), validated(document.policy, len(weights))
    system = System(problem)
    shape = policy.inputs, [(name, len(nodes)) for name, nodes in policy.outputs]
    if shape != ((("seen", system.ns), ("p", system.np)), [("wanted", system.nu)]):
        raise ValueError("the policy does not fit the model")
    region = document.region
    if len(region) != system.nx + system.np or not all(0 <= b - a < math.inf for a, b in region):
        raise ValueError("the region does not fit the model")
    if not (abs(weights) <= np.finfo(np.float32).max).all():
        raise ValueError("a weight is not finite")
    return TrainedController(problem, policy, weights, region, document.record)
