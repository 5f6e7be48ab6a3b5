"""Running a model file, and pointing at the user's own line when it fails."""

import contextlib
import runpy
import sys
import traceback
from pathlib import Path

from vglgen.errors import InputError
from vglgen.model.builder import Model
from vglgen.model.problem import Problem

ModelSource = str | Path | Model | Problem


def load_problem(source: ModelSource) -> Problem:
    """The checked problem in a model file or a `Model`."""
    if isinstance(source, Problem):
        return source
    if isinstance(source, Model):
        return source.freeze()
    path = Path(source)
    if not path.is_file() or path.suffix != ".py":
        raise InputError(f"{path} is not a model file. Give the path of a Python file, MODEL.py.")
    model = _run(path).get("model")
    if not isinstance(model, Model):
        raise InputError(f"{path} must leave a vglgen.Model in a variable called 'model'.")
    try:
        return model.freeze()
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _run(path: Path) -> dict[str, object]:
    """Run the file as from its own folder, so that it finds the modules and data beside it."""
    file = path.resolve()
    search_path, modules = sys.path.copy(), set(sys.modules)
    sys.path.insert(0, str(file.parent))
    try:
        with contextlib.chdir(file.parent), contextlib.redirect_stdout(sys.stderr):
            return runpy.run_path(str(file))
    except (Exception, SystemExit) as error:
        raise InputError(f"{_place(error, path)}{_explain(error)}") from error
    finally:
        sys.path[:] = search_path
        # Another model may have a different module of the same name beside it.
        for name in set(sys.modules) - modules:
            if Path(getattr(sys.modules[name], "__file__", None) or "").parent == file.parent:
                del sys.modules[name]


def _place(error: BaseException, path: Path) -> str:
    """The innermost line that is in the model file or a module beside it."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        lines = [(error.filename, error.lineno, error.text)]
    else:
        lines = [
            (f.filename, f.lineno or 0, f.line) for f in traceback.extract_tb(error.__traceback__)
        ]
    for file, number, text in reversed(lines):
        if Path(file).parent == path.resolve().parent:
            return (
                f"{path.with_name(Path(file).name)}, line {number}:\n    {(text or '').strip()}\n"
            )
    return f"{path}: "


def _explain(error: BaseException) -> str:
    for cause in (error, error.__cause__, error.__context__):
        if isinstance(cause, InputError):
            return str(cause)
    text = str(error).strip()
    if "truth value" in text.lower():
        return (
            "Python's if, and, or, max and min cannot decide on a symbol. "
            "Use casadi.if_else, logic_and, logic_or, fmax and fmin."
        )
    if "MX" in text and "SX" in text and "Wrong number or type" not in text:
        return "MX and SX do not mix. Build expressions from the SX symbols that the model returns."
    if "Wrong number or type" in text:
        # CasADi lists every overload between its first line and its last.
        text = f"{text.splitlines()[0]} {text.splitlines()[-1].strip()}"
    return f"{type(error).__name__}: {text}"
