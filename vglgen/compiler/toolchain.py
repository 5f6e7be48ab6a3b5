"""Compiling C into a content-addressed cache, and loading it through cffi."""

import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import cffi
import ziglang

from vglgen.compiler.templates import render
from vglgen.errors import CheckFailed, InputError
from vglgen.io.files import cache_folder, write_atomically

_LIBRARY_FLAGS = ["-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-g0"]
_LIBRARY_FLAGS += ["-fno-sanitize=all", "-fno-stack-protector"]
_parsing = threading.Lock()


def bundled_compiler() -> tuple[str, ...]:
    program = "zig.exe" if sys.platform == "win32" else "zig"
    return (str(Path(ziglang.__file__).with_name(program)), "cc")


def host_compiler() -> tuple[str, ...]:
    command = os.environ.get("VGLGEN_CC", "")
    return command_words(command, "VGLGEN_CC") if command.strip() else bundled_compiler()


def command_words(command: str, what: str) -> tuple[str, ...]:
    """On Windows, backslashes and apostrophes are parts of paths, and only `"` quotes."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape, lexer.quotes = "", '"'
    with suppress(ValueError):
        if words := tuple(lexer):
            return words
    raise InputError(
        f"{what} is {command!r}, but must be a command with its flags, and with its quotes closed."
    )


def cpu_flags(compiler: Sequence[str]) -> tuple[str, ...]:
    """Build for this very CPU, unless the compiler's own command names one."""
    return (
        () if any(word.startswith(("-march", "-mcpu")) for word in compiler) else ("-march=native",)
    )


def run_compiler(command: Sequence[str], folder: Path, kept: Path | None = None) -> str:
    """Run a compiler in a scratch folder, and return what it prints.

    The run-time libraries that the bundled compiler builds go to `kept`, if that is given.
    """
    scratch = {
        "ZIG_GLOBAL_CACHE_DIR": str((kept or folder / "zig").absolute()),
        "ZIG_LOCAL_CACHE_DIR": str(folder / "zig"),
    }
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | scratch,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise InputError(
            f"Cannot run the C compiler {command[0]}: {error.strerror}. "
            "Name a working one in VGLGEN_CC or --compiler, or neither for the bundled one."
        ) from error
    if done.returncode:
        raise CheckFailed(f"The C does not compile:\n{done.stderr[:2000].strip()}")
    return done.stdout


@cache
def predefined_macros(compiler: tuple[str, ...]) -> str:
    """They give the compiler's version and the CPU's features."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.c").touch()
        return run_compiler([*compiler, *cpu_flags(compiler), "-E", "-dM", "empty.c"], Path(folder))


def link_library(
    compiler: Sequence[str],
    sources: Mapping[str, bytes],
    flags: Sequence[str],
    file: str,
    units: Sequence[str] = (),
) -> bytes:
    """A shared library for the system that the suffix of `file` names.

    `units` are the files to compile, if those are not all the `.c` files.
    """
    inputs = [*(units or (name for name in sources if name.endswith(".c")))]
    if file.endswith(".dll"):
        sources = {**sources, "_windows.c": render("windows.c.j2").encode()}
        inputs.append("_windows.c")
    elif file.endswith(".dylib"):
        inputs.append("-lSystem")  # macOS loads no library that is not linked with it
    with tempfile.TemporaryDirectory() as folder:
        for name, text in sources.items():
            Path(folder, name).write_bytes(text)
        run_compiler([*compiler, *_LIBRARY_FLAGS, *flags, *inputs, "-o", file], Path(folder))
        return Path(folder, file).read_bytes()


def compile_library(sources: Mapping[str, bytes], flags: Sequence[str]) -> Path:
    """Build the files into a shared library, unless the cache holds a sound one.

    Its folder is a hash of all that shapes it, so a changed source is never served stale code.
    Its name is its checksum, since a signed library must not grow, nor a loaded one be replaced.
    """
    compiler = host_compiler()
    macros = predefined_macros(compiler)
    suffix = ".dll" if " _WIN32 " in macros else ".dylib" if " __APPLE__ " in macros else ".so"
    recipe = repr((sorted(sources.items()), flags, _LIBRARY_FLAGS, macros))
    folder = cache_folder() / _digest(recipe.encode())
    with suppress(OSError):
        for path in filter(_is_sound, folder.glob(f"*{suffix}")):
            return path
    library = link_library(compiler, sources, flags, f"lib{suffix}")
    path = folder / f"{_digest(library)}{suffix}"
    try:
        write_atomically({path: library})
    except InputError as error:
        if not _is_sound(path):  # or another run was quicker, and has it loaded
            raise InputError(f"{error} VGLGEN_CACHE names the cache's folder.") from error
    return path


def _is_sound(path: Path) -> bool:
    try:
        return _digest(path.read_bytes()) == path.stem
    except OSError:
        return False


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def interface(declarations: str) -> cffi.FFI:
    """The same one for all threads, since the types of two do not mix."""
    with _parsing:
        return _parsed(declarations)


@cache
def _parsed(declarations: str) -> cffi.FFI:
    ffi = cffi.FFI()
    ffi.cdef(declarations)
    return ffi


def load_library(sources: Mapping[str, bytes], flags: Sequence[str], ffi: cffi.FFI) -> Any:
    return ffi.dlopen(str(compile_library(sources, flags)))
