"""`vglgen new`."""

import ast
import sys
from dataclasses import dataclass
from pathlib import Path

from vglgen.errors import InputError
from vglgen.io.files import bundled, write_atomically
from vglgen.model.arguments import model_name

_IMPORTED = ("casadi", "matplotlib", "numpy", "scipy", "vglgen")


@dataclass(frozen=True)
class Started:
    name: str
    source: str
    files: tuple[Path, ...]  # the model file, then its data


def bundled_models(folder: str = "") -> dict[str, Path]:
    """Those in `logged` come with a log, and are to be fitted first."""
    return {path.stem: path for path in sorted((bundled("models") / folder).glob("[!_]*.py"))}


def new(name: str, source: str = "pendulum", folder: str | Path = ".") -> Started:
    """Copy a bundled model, and its data, to `<folder>/<name>.py` under the new name."""
    name = model_name(name.removesuffix(".py"))
    models = bundled_models() | bundled_models("logged")
    if name in (*sys.stdlib_module_names, *_IMPORTED):
        raise InputError(f"{name}.py would hide Python's module '{name}'. Try '{name}_control'.")
    if (original := models.get(source.removeprefix("models/").removesuffix(".py"))) is None:
        raise InputError(f"There is no bundled model '{source}'. Choose from: {', '.join(models)}.")
    contents = {Path(folder, f"{name}.py"): _renamed(original.read_bytes(), name)}
    for data in sorted(original.parent.glob(f"{original.stem}.*")):
        contents.setdefault(
            Path(folder, name + data.name.removeprefix(original.stem)), data.read_bytes()
        )
    for path in contents:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already. Choose another name, or move that file.")
    write_atomically(contents)
    return Started(name, original.stem, tuple(contents))


def _renamed(code: bytes, name: str) -> bytes:
    (old,) = (
        node.args[0]
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Model"
    )
    lines = code.splitlines(keepends=True)
    line = lines[old.lineno - 1]
    lines[old.lineno - 1] = (
        line[: old.col_offset] + f'"{name}"'.encode() + line[old.end_col_offset :]
    )
    return b"".join(lines)
