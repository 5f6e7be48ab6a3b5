"""Run vglgen as a user would: on this system or, from x86-64 Linux, on an emulated one.

    python .ci/platforms.py here|wine|aarch64 FOLDER

The emulated ones need micromamba and uv, and Debian's wine, wine64, qemu-user-static
and libc6-arm64-cross. What they download stays in FOLDER, for the next run.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from vglgen.compiler.toolchain import bundled_compiler, link_library

ZIG = bundled_compiler()[0]
ROOT = Path(__file__).resolve().parents[1]
Setup = tuple[list[str], dict[str, str]]  # a Python's command, and its variables
# Wheels that hold Rust need this function, which Wine 8 lacks.
PROCESS_PRNG = b"""
unsigned char SystemFunction036(void *buffer, unsigned long size);
int ProcessPrng(void *buffer, unsigned long long size) { return SystemFunction036(buffer, size); }
"""


def installed(prefix: Path, conda: str, wheels: str, packages: str) -> None:
    """Another system's Python from conda-forge, with the wheels that pip would choose there."""
    if not prefix.exists():
        create = ["micromamba", "create", "-qy", "-c", "conda-forge", "--platform", conda]
        subprocess.run([*create, "-p", prefix, "python=3.11"], check=True)
    install = ["uv", "pip", "install", "-q", "--python", sys.executable, "--python-version=3.11"]
    where = ["--python-platform", wheels, "--target", prefix / packages]
    subprocess.run([*install, *where, "--reinstall-package=vglgen", ROOT], check=True)


def here(folder: Path) -> Setup:
    return [sys.executable], {}


def wine(folder: Path) -> Setup:
    prefix = folder / "windows"
    installed(prefix, "win-64", "x86_64-pc-windows-msvc", "Lib/site-packages")
    compiler = [ZIG, "cc", "-target", "x86_64-windows-gnu"]
    file = "bcryptprimitives.dll"
    (prefix / file).write_bytes(link_library(compiler, {"a.c": PROCESS_PRNG}, ["-ladvapi32"], file))
    python, bridge = (
        "Z:" + str(path).replace("/", "\\")
        for path in (prefix / "python.exe", ROOT / ".ci/from_wine.py")
    )
    return ["wine", python], {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n",  # Wine's own lacks functions that NumPy calls
        "WINEPATH": str(prefix / "Library/bin"),
        # Wine cannot run zig.exe.
        "VGLGEN_CC": subprocess.list2cmdline([python, bridge, *compiler]),
    }


def aarch64(folder: Path) -> Setup:
    prefix = folder / "aarch64"
    installed(prefix, "linux-aarch64", "aarch64-manylinux_2_28", "lib/python3.11/site-packages")
    emulator = ["qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"]
    compiler = f'"{ZIG}" cc -target aarch64-linux-gnu -mcpu=baseline'
    return [*emulator, str(prefix / "bin/python3.11")], {"VGLGEN_CC": compiler}


def use(python: list[str], variables: dict[str, str], folder: Path) -> None:
    """Every path has a space and an accent, the cache is empty, and a unit is not in cp1252."""
    model = (
        (ROOT / "models/lander.py").read_text("utf-8").replace("dt=1.0", 'dt=1.0, time_unit="τ"')
    )
    (folder / "lander.py").write_text(model, "utf-8")
    environment = os.environ | variables | {"VGLGEN_CACHE": "caché dir", "PYTHONPATH": ""}

    def vglgen(*words: str) -> str:
        print("vglgen", *words, flush=True)
        done = subprocess.run(
            [*python, "-m", "vglgen", *words],
            cwd=folder,
            env=environment,
            input=b"",
            capture_output=True,
        )
        if done.returncode:
            sys.exit((done.stdout + done.stderr).decode(errors="replace"))
        return done.stdout.decode("ascii", errors="backslashreplace")

    print(vglgen("check", "lander.py"))
    print(vglgen("build", "lander.py", "--threads=2"))
    print(vglgen("verify"))
    print(json.dumps(json.loads(vglgen("evaluate", "--json")))[:1000])
    if "VGLGEN_CC" not in variables:  # these need the bundled compiler itself
        print(vglgen("emit-c", "--with=fmu", "--target=cortex-m4"))


def main() -> None:
    systems = {system.__name__: system for system in (here, wine, aarch64)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=systems)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    tools = {"here": [], "wine": ["wine"], "aarch64": ["qemu-aarch64-static"]}[options.system]
    if missing := [
        tool for tool in tools and [*tools, "micromamba", "uv"] if not shutil.which(tool)
    ]:
        parser.error(f"Install {' and '.join(missing)} first.")
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    setup = systems[options.system](folder)
    use(*setup, Path(tempfile.mkdtemp(prefix="contrôle moteur ", dir=folder)))


if __name__ == "__main__":
    main()
