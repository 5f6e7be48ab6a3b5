"""The microcontrollers that a controller can be built for, and building it for one."""

import io
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from vglgen.compiler.templates import render
from vglgen.compiler.toolchain import bundled_compiler, command_words, run_compiler
from vglgen.errors import CheckFailed, InputError
from vglgen.export.compiled import FLAGS
from vglgen.io.files import cache_folder

FLASH, RAM = 0x0800_0000, 0x2000_0000


class Target(NamedTuple):
    triple: str
    cpu: str
    emulated: str  # the name of Unicorn's model of the core
    hardware: tuple[str, ...]  # the precisions that need no software arithmetic


TARGETS = {
    "cortex-m0": Target("thumb-freestanding-eabi", "cortex_m0", "ARM_CORTEX_M0", ()),
    "cortex-m3": Target("thumb-freestanding-eabi", "cortex_m3", "ARM_CORTEX_M3", ()),
    "cortex-m4": Target(
        "thumb-freestanding-eabihf", "cortex_m4+vfp4d16sp", "ARM_CORTEX_M4", ("float",)
    ),
    "cortex-m7": Target(
        "thumb-freestanding-eabihf", "cortex_m7+fp_armv8d16", "ARM_CORTEX_M7", ("float", "double")
    ),
    "rv32": Target("riscv32-freestanding-none", "generic_rv32+m+a+c", "RISCV32_SIFIVE_E31", ()),
}
_CROSS_FLAGS = (
    "-fomit-frame-pointer",
    "-fno-unroll-loops",
    "-fno-sanitize=all",
    "-fno-stack-protector",
)


@dataclass(frozen=True)
class Image:
    """Linked code and constants, to be placed at `FLASH`, and variables, to be placed at `RAM`."""

    target: Target
    flash: bytes
    variables: bytes
    symbols: dict[str, int]


def target_named(name: str) -> Target:
    if name not in TARGETS:
        raise InputError(f"The target is {name!r}, but must be one of: {', '.join(TARGETS)}.")
    return TARGETS[name]


def cross_compile(
    sources: Mapping[str, bytes],
    entries: Sequence[str],
    target: Target,
    compiler: str | None = None,
    helpers: bool = False,
    libraries: Sequence[str] = (),
) -> Image:
    """Link the functions in `entries` with all that they call, and nothing else.

    `compiler` is a command, with its flags for the chip, to use in place of the bundled one.
    With `helpers`, the bundled compiler's software arithmetic may be linked in.
    """
    bundled = [*bundled_compiler(), "-target", target.triple, f"-mcpu={target.cpu}"]
    program, *flags = (
        [*bundled, *_CROSS_FLAGS] if compiler is None else command_words(compiler, "The compiler")
    )
    # The caller's own flags come last, and so prevail.
    command = [program, *flags, *FLAGS] if compiler is None else [program, *FLAGS, *flags]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, text in sources.items():
            (folder / name).write_bytes(text)
        script = render("cross.ld.j2", entries=entries, flash=FLASH, ram=RAM)
        (folder / "link.ld").write_text(script)
        units = [name for name in sources if name.endswith(".c")]
        for unit in units:
            run_compiler([*command, "-g0", "-c", unit, "-o", f"{unit}.o"], folder)
        link = [*bundled, "-O2", "-T", "link.ld", "-Wl,--gc-sections", f"-Wl,-e,{entries[0]}"]
        link += [*(f"{unit}.o" for unit in units), *libraries, "-o", "image.elf"]
        # The helpers take seconds to build, so they are kept between runs.
        if helpers and any(_has_undefined(_elf(folder / f"{unit}.o")) for unit in units):
            run_compiler(link, folder, kept=cache_folder() / "zig")
        else:
            run_compiler([*link, "-nostdlib"], folder)
        return _image(target, _elf(folder / "image.elf"), entries)


def _elf(path: Path) -> Any:
    return ELFFile(io.BytesIO(path.read_bytes()))


def _has_undefined(elf: Any) -> bool:
    symbols = elf.get_section_by_name(".symtab").iter_symbols()
    return any(symbol.name and symbol["st_shndx"] == "SHN_UNDEF" for symbol in symbols)


def _image(target: Target, elf: Any, entries: Sequence[str]) -> Image:
    table = elf.get_section_by_name(".symtab")
    symbols = {s.name: s["st_value"] for s in table.iter_symbols() if s["st_shndx"] != "SHN_UNDEF"}
    for entry in set(entries) - set(symbols):
        raise CheckFailed(f"The C does not define {entry}. Run 'vglgen emit-c'.")
    code, data = map(elf.get_section_by_name, (".text", ".data"))
    return Image(target, code.data(), data.data() if data else b"", symbols)
