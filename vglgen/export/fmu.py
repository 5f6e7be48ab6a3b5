"""A controller as an FMI 2.0 unit, with its sources and cross-compiled binaries."""

import hashlib
import io
import struct
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vglgen.compiler.templates import render
from vglgen.compiler.toolchain import bundled_compiler, link_library
from vglgen.export.compiled import FLAGS
from vglgen.io.outputs import sealed_archive

_FLAGS = (*FLAGS, "-fvisibility=hidden", "-DFMI2_OVERRIDE_FUNCTION_PREFIX")
_MAC_PAGE_BITS = 14


def fmu(sources: Mapping[str, bytes], values: Mapping[str, Any], starts: list[float]) -> bytes:
    """The archive. `values` describe the controller, and `starts` are its inputs' first values."""
    name = values["name"]
    digest = hashlib.sha256(b"".join(sources.values())).digest()
    values = {**values, "guid": f"{{{uuid.UUID(bytes=digest[:16])}}}", "starts": starts}
    values["period"] = float(values["seconds"] or values["problem"].dt)
    code = {**sources, f"{name}_fmu.c": render("extras/fmu.c.j2", **values).encode()}
    members = {"modelDescription.xml": render("extras/modelDescription.xml.j2", **values).encode()}
    members |= {f"sources/{file}": text for file, text in code.items()}
    members |= {f"binaries/{file}": binary for file, binary in _binaries(name, code).items()}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for member, data in members.items():
            entry = zipfile.ZipInfo(member)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return sealed_archive(content.getvalue())


def _binaries(name: str, code: Mapping[str, bytes]) -> dict[str, bytes]:
    """FMI 2.0 has no folder for Linux or Windows on Arm, where tools compile the sources."""

    def linked(target: str, file: str) -> bytes:
        compiler = (*bundled_compiler(), "-target", target)
        return link_library(compiler, code, _FLAGS, file, [f"{name}_fmu.c"])

    macs = [linked(f"{cpu}-macos.11.0", f"{name}.dylib") for cpu in ("x86_64", "aarch64")]
    return {
        f"linux64/{name}.so": linked("x86_64-linux-gnu", f"{name}.so"),
        f"win64/{name}.dll": linked("x86_64-windows-gnu", f"{name}.dll"),
        f"darwin64/{name}.dylib": _universal(macs),
    }


def _universal(libraries: list[bytes]) -> bytes:
    """One file for both kinds of Mac, laid out as <mach-o/fat.h> says."""
    page = 2**_MAC_PAGE_BITS
    header, body = struct.pack(">2I", 0xCAFEBABE, len(libraries)), b""
    for library in libraries:
        body += bytes(-len(body) % page)
        cpu = struct.unpack_from("<2I", library, 4)
        header += struct.pack(">5I", *cpu, page + len(body), len(library), _MAC_PAGE_BITS)
        body += library
    return header.ljust(page, b"\0") + body


def is_generated(path: Path) -> bool:
    """Whether vglgen made this FMU, in any release. It may have been edited since."""
    try:
        return (
            b'generationTool="vglgen' in (zipfile.Path(path) / "modelDescription.xml").read_bytes()
        )
    except (OSError, KeyError, zipfile.BadZipFile):
        return False
