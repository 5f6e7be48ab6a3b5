"""Where controller files are kept."""

from pathlib import Path

from vglgen.errors import InputError

GENERATED = Path("generated")
UNFINISHED = ".interrupted.vgl"  # the ending of an interrupted run that lies beside a finished one


def controller_path(file: str | Path | None) -> Path:
    """The given file, or the controller trained last under `generated/`."""
    if file is not None:
        return Path(file)
    trained = [p for p in GENERATED.rglob("*.vgl") if not p.is_relative_to(GENERATED / "examples")]
    trained = [path for path in trained if not path.name.endswith(UNFINISHED)]
    if not trained:
        raise InputError(
            f"There is no controller under {GENERATED}/. "
            "Run 'vglgen train MODEL.py' first, or name a .vgl file."
        )
    return max(trained, key=lambda path: path.stat().st_mtime_ns)
