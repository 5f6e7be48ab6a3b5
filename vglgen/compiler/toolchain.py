"""Compiling C into a content-addressed cache, and loading it through cffi."""

import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cffi
import ziglang

from vglgen.errors import CheckFailed, InputError
from vglgen.io.files import cache_folder, write_atomically

LIBRARY_FLAGS = ["-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-g0"]
LIBRARY_FLAGS += ["-fno-sanitize=all", "-fno-stack-protector"]


def bundled_compiler() -> tuple[str, ...]:
    return (str(Path(ziglang.__file__).with_name("zig")), "cc")


def host_compiler() -> tuple[str, ...]:
    return tuple(shlex.split(os.environ.get("VGLGEN_CC", ""))) or bundled_compiler()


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
            command, cwd=folder, env=os.environ | scratch, capture_output=True, errors="replace"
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


def compile_library(sources: Mapping[str, bytes], flags: Sequence[str]) -> Path:
    """Build the files into a shared library, unless the cache holds a sound one.

    Its name is a hash of all that shapes it, so a changed source is never served stale code.
    """
    compiler = host_compiler()
    recipe = repr((sorted(sources.items()), flags, LIBRARY_FLAGS, predefined_macros(compiler)))
    path = cache_folder() / f"{hashlib.sha256(recipe.encode()).hexdigest()[:32]}.so"
    # Each entry ends in its own checksum, which the loader ignores.
    cached = path.read_bytes() if os.access(path, os.R_OK) and path.is_file() else b""
    if hashlib.sha256(cached[:-32]).digest() != cached[-32:]:
        with tempfile.TemporaryDirectory() as folder:
            for name, text in sources.items():
                Path(folder, name).write_bytes(text)
            units = [name for name in sources if name.endswith(".c")]
            run_compiler([*compiler, *LIBRARY_FLAGS, *flags, *units, "-o", "lib.so"], Path(folder))
            library = Path(folder, "lib.so").read_bytes()
        try:
            write_atomically({path: library + hashlib.sha256(library).digest()})
        except InputError as error:
            raise InputError(f"{error} VGLGEN_CACHE names the cache's folder.") from error
    return path


@cache
def interface(declarations: str) -> cffi.FFI:
    ffi = cffi.FFI()
    ffi.cdef(declarations)
    return ffi


def load_library(sources: Mapping[str, bytes], flags: Sequence[str], ffi: cffi.FFI) -> Any:
    return ffi.dlopen(str(compile_library(sources, flags)))
