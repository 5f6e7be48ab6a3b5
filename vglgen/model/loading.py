"""Running a model file, and pointing at the user's own line when it fails."""

import contextlib
import importlib
import linecache
import runpy
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path

import casadi as ca

from vglgen.errors import InputError
from vglgen.model.blame import Fault, Stack, stack_of
from vglgen.model.builder import Model
from vglgen.model.greybox import GreyBox, fit_path, read_fit
from vglgen.model.remedies import explain
from vglgen.problem import Problem

ModelSource = str | Path | Model | Problem

_PACKAGE = Path(__file__).resolve().parents[1]
_running: set[Path] = set()
_ONE_AT_A_TIME = threading.RLock()  # running a file changes the whole process, until it is over


def load_problem(source: ModelSource) -> Problem:
    """The checked problem in a model file or a `Model`."""
    if isinstance(source, Problem):
        return source
    if isinstance(source, Model):
        return source.freeze()
    with _ONE_AT_A_TIME:  # a relative path means nothing while another file runs from its folder
        model, saved = _run_file(Path(source)), fit_path(Path(source))
        fit = read_fit(saved) if model.has_unknowns and saved.exists() else None
        with _placed(Path(source)):
            return model.freeze(fit)


def load_grey_box(path: Path) -> GreyBox:
    """A model file as it is declared, whatever fit lies beside it."""
    with _ONE_AT_A_TIME:
        model = _run_file(path)
        with _placed(path):
            return model.grey_box()


def _run_file(path: Path) -> Model:
    if not path.is_file() or path.suffix.lower() != ".py":
        fault = "is not a model file" if path.exists() else "does not exist"
        raise InputError(f"{path} {fault}. Give the path of a Python file, MODEL.py.")
    file = path.resolve()
    try:
        with _beside(file), _strict_casadi():
            model = runpy.run_path(str(file)).get("model")
    except (Exception, SystemExit) as error:
        stack = stack_of(traceback.walk_tb(error.__traceback__))[::-1]
        if isinstance(error, SyntaxError) and error.filename and error.lineno:
            stack.insert(0, (error.filename, error.lineno))
        raise InputError(f"{_place(stack, path)}{explain(error)}") from error
    if not isinstance(model, Model):
        raise InputError(
            f"{path} must leave a vglgen.Model in a variable called 'model', "
            "outside any function and any if __name__ == '__main__' block."
        )
    return model


@contextlib.contextmanager
def _placed(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        stack = error.stack if isinstance(error, Fault) else []
        raise InputError(f"{_place(stack, path)}{error}") from error


@contextlib.contextmanager
def _beside(file: Path) -> Iterator[None]:
    """Run as from the file's own folder, so that it finds the modules and data there."""
    if file in _running:
        raise InputError("The file loads itself. Put this under if __name__ == '__main__':")
    search_path, modules = sys.path.copy(), set(sys.modules)
    bytecode = sys.dont_write_bytecode
    sys.path.insert(0, str(file.parent))
    sys.dont_write_bytecode = True  # cached bytecode would hide an edit made within a second
    importlib.invalidate_caches()
    _running.add(file)
    try:
        with contextlib.chdir(file.parent), contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        _running.remove(file)
        sys.path[:], sys.dont_write_bytecode = search_path, bytecode
        # Another model may have a different module of the same name beside it.
        fresh = {name: sys.modules[name] for name in set(sys.modules) - modules}
        for name in [name for name, module in fresh.items() if _lies_beside(module, file)]:
            del sys.modules[name]


@contextlib.contextmanager
def _strict_casadi() -> Iterator[None]:
    """CasADi turns `math.sin(symbol)` into NaN without a word; make it an error instead.

    It also warns of `numpy.sin(symbol)`, which works; keep that meaning, and drop the warning.
    """
    convert, numpy_mode = ca.SX.__float__, ca.GlobalOptions.getNumpyMode()

    def strict(symbol: ca.SX) -> float:
        if not symbol.is_constant():
            raise InputError(
                "A symbol was used as a plain number, as math.sin(x), float(x) or storing it in a "
                "NumPy array would. Use casadi.sin and its like, and casadi.vertcat or SX.zeros."
            )
        return convert(symbol)

    ca.SX.__float__ = strict
    ca.GlobalOptions.setNumpyMode(numpy_mode or -1)
    try:
        yield
    finally:
        ca.SX.__float__ = convert
        ca.GlobalOptions.setNumpyMode(numpy_mode)


def _lies_beside(module: object, file: Path) -> bool:
    known = getattr(module, "__dict__", {})
    places = [known["__file__"]] if known.get("__file__") else known.get("__path__", ())
    return any(_is_users(Path(place), file) for place in places)


def _is_users(source: Path, file: Path) -> bool:
    """Whether it lies beside the model file, and is not in an environment that lives there too."""
    installed = source.is_relative_to(_PACKAGE) or "site-packages" in source.parts
    python = source.is_relative_to(Path(contextlib.__file__).parent)
    return source == file or (source.is_relative_to(file.parent) and not (installed or python))


def _place(stack: Stack, path: Path) -> str:
    """The innermost line that is in the model file or a module beside it."""
    file = path.resolve()
    for name, number in stack:
        if _is_users(Path(name), file):
            linecache.checkcache(name)
            shown = path if Path(name) == file else name
            return f"{shown}, line {number}:\n    {linecache.getline(name, number).strip()[:200]}\n"
    return f"{path}: "
