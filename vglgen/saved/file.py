"""The `.vgl` file: a zip archive of JSON and weights, which runs no code when it is read."""

import hashlib
import io
import json
import math
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from vglgen.analysis.design import Design
from vglgen.analysis.prior import Prior
from vglgen.analysis.resting import Rest
from vglgen.analysis.scales import Scales
from vglgen.audit.verdict import Verdict
from vglgen.compiler.graph import Formula
from vglgen.compiler.validation import fits_float, validated
from vglgen.errors import InputError
from vglgen.io.outputs import ends_in_checksum, sealed_archive
from vglgen.loop.system import System
from vglgen.policy.form import CriticForm
from vglgen.problem import Problem
from vglgen.saved.consistency import check_design, restored
from vglgen.saved.controller import Record, TrainedController
from vglgen.saved.migration import from_format_1, with_rate_anti_windup

FORMAT = 2
_LARGEST_MEMBER, _MOST_LISTS = 64 * 2**20, 4_000_000
_DOCUMENT, _WEIGHTS = "controller.json", "weights.f64"


@dataclass(frozen=True)
class _Header:
    format: int


@dataclass(frozen=True)
class _Design:
    scales: Scales
    points: np.ndarray  # the parameters at which the prior has its resting points
    rests: list[Rest]
    offsets: np.ndarray
    price: float


@dataclass(frozen=True)
class _Document:
    format: int
    record: Record
    problem: Problem
    policy: Formula
    region: tuple[tuple[float, float], ...]
    design: _Design | None
    form: CriticForm | None
    faces: tuple[tuple[float, ...], ...]
    verdict: tuple[Verdict, str] | None  # with a hash of what was audited


def to_json(value: object) -> str:
    """Strict JSON, in which the infinities and NaN are strings."""
    return json.dumps(
        json.loads(json.dumps(msgspec.to_builtins(value, enc_hook=_plain)), parse_constant=str)
    )


def _plain(value: np.ndarray | np.generic) -> object:
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "values": value.astype(float).ravel().tolist()}
    return value.item()


def _array(kind: type, value: dict[str, Any]) -> np.ndarray:
    array = np.array(value["values"], float).reshape(value["shape"])
    if not np.isfinite(array).all():
        raise ValueError("the design is not finite")
    return array


def serialised(controller: TrainedController) -> bytes:
    c, design = controller, None
    if kept := c.saved_design:
        prior, none = kept.prior, np.zeros(0)
        parts = (
            (prior.points, prior.rests, prior.offsets, prior.price)
            if prior
            else (none, [], none, 0.0)
        )
        design = _Design(kept.scales, *parts)
    # A verdict is about these very numbers.
    verdict = (c.verdict, _subject(c.problem, c.policy, c.weights)) if c.verdict else None
    document = _Document(
        FORMAT, c.record, c.problem, c.policy, c.region, design, c.form, c.faces, verdict
    )
    members = {
        _DOCUMENT: to_json(document).encode(),
        _WEIGHTS: c.weights.astype("<f8").tobytes(),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            if len(data) > _LARGEST_MEMBER:
                raise InputError("The controller is too large to save. Use fewer starts or tables.")
            # A bare ZipInfo carries no date, so equal controllers give equal files.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return sealed_archive(content.getvalue())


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
            if format < 1 or not ends_in_checksum(content):
                raise ValueError("it was changed after it was written")
            weights = np.frombuffer(_member(archive, _WEIGHTS), "<f8")
        if text.count(b"[") + text.count(b"{") > _MOST_LISTS:
            raise ValueError(f"it holds more than {_MOST_LISTS:,} lists")
        text = text if format == FORMAT else from_format_1(text)
        document = msgspec.json.decode(text, type=_Document, strict=False, dec_hook=_array)
        controller = _checked(document, weights, text)
        if format == 1:
            return replace(controller, problem=with_rate_anti_windup(controller.problem))
        return controller
    except (
        *(zipfile.BadZipFile, zlib.error, msgspec.DecodeError, EOFError, OSError),
        *(
            LookupError,
            AttributeError,
            MemoryError,
            OverflowError,
            RuntimeError,
            TypeError,
            ValueError,
        ),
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


def _checked(document: _Document, weights: np.ndarray, text: bytes) -> TrainedController:
    problem, policy = restored(document.problem), validated(document.policy, len(weights))
    system = System(problem)
    shape = policy.inputs, [(name, len(nodes)) for name, nodes in policy.outputs]
    if shape != (
        (("seen", system.ns), ("p", system.np + len(problem.previews))),
        [("wanted", system.nu)],
    ):
        raise ValueError("the policy does not fit the model")
    region = document.region
    if len(region) != system.nx + system.np or not all(0 <= b - a < math.inf for a, b in region):
        raise ValueError("the region does not fit the model")
    if not (abs(weights) <= np.finfo(np.float32).max).all():
        raise ValueError("a weight is not finite")
    if any(
        len(face) != len(region) + 1 or not all(map(fits_float, face)) for face in document.faces
    ):
        raise ValueError("the faces do not fit the model")
    design = _restored_design(document.design, system) if document.design else None
    verdict, subject = document.verdict or (None, "")
    # As it was written, since a later version may know more fields.
    written = json.loads(text) if verdict else {}
    verdict = (
        verdict
        if subject == _subject(written.get("problem"), written.get("policy"), weights)
        else None
    )
    return TrainedController(
        problem,
        policy,
        weights,
        region,
        document.record,
        design,
        document.form,
        document.faces,
        verdict,
    )


def _restored_design(saved: _Design, system: System) -> Design:
    scales, points, rests, offsets, price = vars(saved).values()
    check_design(system, scales, points, rests, offsets)
    return Design(scales, Prior(system, scales, points, rests, offsets, price) if rests else None)


def _subject(problem: object, policy: object, weights: np.ndarray) -> str:
    return hashlib.sha256(to_json((problem, policy, weights)).encode()).hexdigest()


def declared(problem: Problem) -> str:
    """The model as its file gave it: without what `Design.completed` adds."""
    formulas = {k: v for k, v in problem.formulas.items() if k not in ("resting_input", "binding")}
    return to_json(replace(problem, formulas=formulas))
