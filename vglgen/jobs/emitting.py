"""`vglgen emit-c` and `vglgen verify`."""

import re
from dataclasses import dataclass
from pathlib import Path

from vglgen.compiler.numbers import Precision
from vglgen.errors import InputError
from vglgen.export.source import controller_source
from vglgen.export.verification import Verification, verify_sources
from vglgen.files import write_atomically
from vglgen.jobs.locate import controller_path
from vglgen.policy.controller import TrainedController
from vglgen.policy.file import load


@dataclass(frozen=True)
class Emitted(Verification):
    """C that passed its checks."""

    file: Path
    sources: tuple[Path, ...]


def emit_c(file: str | Path | None = None, precision: Precision = "float") -> Emitted:
    """Write `<name>.c` and `<name>.h` beside a controller file, if they pass verification."""
    path = controller_path(file)
    files, emitted = checked_sources(load(path), path, precision)
    write_atomically(files)
    return emitted


def verify(file: str | Path | None = None) -> Emitted:
    """Check the C that lies beside a controller file now."""
    path = controller_path(file)
    controller = load(path)
    paths = tuple(path.with_name(f"{controller.problem.name}.{end}") for end in "hc")
    for source in paths:
        if not source.is_file():
            raise InputError(f"There is no {source} to verify. Run 'vglgen emit-c {path}' first.")
    sources = {source.name: source.read_bytes() for source in paths}
    double = re.search(rb"const\s+double\s*\*\s*x", sources[paths[0].name])
    verification = verify_sources(controller, sources, "double" if double else "float")
    return Emitted(**vars(verification), file=path, sources=paths)


def checked_sources(
    controller: TrainedController, path: Path, precision: Precision
) -> tuple[dict[Path, bytes], Emitted]:
    sources = {
        name: text.encode() for name, text in controller_source(controller, precision).items()
    }
    verification = verify_sources(controller, sources, precision)
    files = {path.with_name(name): text for name, text in sources.items()}
    return files, Emitted(**vars(verification), file=path, sources=tuple(files))
