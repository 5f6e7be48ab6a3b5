"""A controller as an FMI 2.0 co-simulation unit, with its sources and cross-compiled binaries."""

import hashlib
import io
import tempfile
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vglgen.compiler.templates import render
from vglgen.compiler.toolchain import LIBRARY_FLAGS, bundled_compiler, run_compiler
from vglgen.export.compiled import FLAGS
from vglgen.io.outputs import sealed_archive

# FMI 2.0 names x86 platforms only. Tools on other machines compile the sources.
_PLATFORMS = {
    "linux64/{name}.so": ["-target", "x86_64-linux-gnu"],
    "win64/{name}.dll": [
        "-target",
        "x86_64-windows-gnu",
        "-DVGLGEN_BARE_DLL",
        "-mno-stack-arg-probe",
    ],
}


def fmu(sources: Mapping[str, bytes], values: Mapping[str, Any], starts: list[float]) -> bytes:
    """The archive. `values` describe the controller, and `starts` are its inputs' first values."""
    name = values["name"]
    digest = hashlib.sha256(b"".join(sources.values())).digest()
    values = {**values, "guid": f"{{{uuid.UUID(bytes=digest[:16])}}}", "starts": starts}
    code = {**sources, f"{name}_fmu.c": render("extras/fmu.c.j2", **values).encode()}
    members = {"modelDescription.xml": render("extras/modelDescription.xml.j2", **values).encode()}
    members |= {f"sources/{file}": text for file, text in code.items()}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for file, text in code.items():
            (folder / file).write_bytes(text)
        for pattern, target in _PLATFORMS.items():
            binary = Path(pattern.format(name=name))
            flags = [*target, *LIBRARY_FLAGS, *FLAGS, "-fvisibility=hidden"]
            run_compiler([*bundled_compiler(), *flags, f"{name}_fmu.c", "-o", binary.name], folder)
            members[f"binaries/{binary.as_posix()}"] = (folder / binary.name).read_bytes()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for member, data in members.items():
            entry = zipfile.ZipInfo(member)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return sealed_archive(content.getvalue())


def is_generated(path: Path) -> bool:
    """Whether vglgen made this FMU, in any release. It may have been edited since."""
    try:
        return (
            b'generationTool="vglgen' in (zipfile.Path(path) / "modelDescription.xml").read_bytes()
        )
    except (OSError, KeyError, zipfile.BadZipFile):
        return False
