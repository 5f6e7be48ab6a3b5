"""Calling cross-compiled functions in the Unicorn emulator, and counting what they use."""

from collections import Counter
from typing import Any

import unicorn
from unicorn import arm_const, riscv_const

from vglgen.errors import CheckFailed
from vglgen.export.targets import FLASH, RAM, Image

_PAGE = 4096
_STACK, _STACK_BYTES = 0x3000_0000, 2**17
_RETURN = 0x1000_0000
_PAINT = b"\xa5"
_WRITABLE = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
_MOST_BLOCKS = 10**7  # in one call; a controller has fixed loop counts, so only an edit gets here


class Emulator:
    """One core, with an image in read-only flash. `stack` is the most that any call has used."""

    def __init__(self, image: Image) -> None:
        self.image, self.stack = image, 0
        self._arm = image.target.emulated.startswith("ARM")
        constants = arm_const if self._arm else riscv_const
        if self._arm:
            self.core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            names = ["SP", "LR", "R0", "R1", "R2", "R3", "PC"]
        else:
            self.core = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            names = ["SP", "RA", "A0", "A1", "A2", "A3", "PC"]
        prefix = "UC_ARM_REG_" if self._arm else "UC_RISCV_REG_"
        self._sp, self._link, *self._arguments, self._pc = (
            getattr(constants, prefix + n) for n in names
        )
        self.core.ctl_set_cpu_model(getattr(constants, f"UC_CPU_{image.target.emulated}"))
        self._map(FLASH, image.flash, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self._map(_RETURN, b"", unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self._map(_STACK, _PAINT * _STACK_BYTES)
        self._map(RAM, image.variables + bytes(2**20))
        self._free = RAM + len(image.variables)
        self._lengths: dict[tuple[int, int], int] = {}
        self._visits: list[tuple[int, int]] = []
        self.core.hook_add(unicorn.UC_HOOK_BLOCK, self._visit)

    def allocate(self, size: int) -> int:
        """The address of that many bytes of RAM."""
        address = -(-self._free // 8) * 8
        self._free = address + size
        return address

    def call(self, function: str, *arguments: int) -> tuple[int, int]:
        """Run a function of pointers and integers. Gives its result and its instruction count."""
        core, top = self.core, _STACK + _STACK_BYTES
        for register, value in zip(self._arguments, arguments, strict=False):
            core.reg_write(register, value)
        core.reg_write(self._sp, top)
        core.reg_write(self._link, _RETURN | self._arm)
        self._visits.clear()
        try:
            core.emu_start(self.image.symbols[function], _RETURN)
        except unicorn.UcError as error:
            raise CheckFailed(
                f"{function} faults on the emulated core: {error}. Check that the compiler's flags "
                "are for this target, and that the C was not edited."
            ) from error
        if core.reg_read(self._pc) != _RETURN:
            raise CheckFailed(f"{function} does not return. Run 'vglgen emit-c'.")
        self.stack = max(self.stack, len(core.mem_read(_STACK, _STACK_BYTES).lstrip(_PAINT)))
        count = sum(self._lengths[block] * n for block, n in Counter(self._visits).items())
        return core.reg_read(self._arguments[0]), count

    def _visit(self, core: unicorn.Uc, address: int, size: int, _: Any) -> None:
        """Count blocks of straight code, which is many times faster than counting instructions."""
        block = address, size
        self._visits.append(block)
        if block not in self._lengths:
            self._lengths[block] = self._instructions(address - FLASH, size)
            # The paint misses the part of a frame that is reserved but never written.
            self.stack = max(self.stack, _STACK + _STACK_BYTES - core.reg_read(self._sp))
        elif len(self._visits) > _MOST_BLOCKS:
            core.emu_stop()

    def _instructions(self, start: int, size: int) -> int:
        """Both instruction sets mix 2 and 4 bytes, and tell which in the first two."""
        code, place, count = self.image.flash, start, 0
        while 0 <= place < min(start + size, len(code)):
            wide = code[place + 1] >= 0xE8 if self._arm else code[place] & 3 == 3
            place, count = place + (4 if wide else 2), count + 1
        return count

    def _map(self, address: int, content: bytes, access: int = _WRITABLE) -> None:
        self.core.mem_map(address, max(-(-len(content) // _PAGE), 1) * _PAGE, access)
        self.core.mem_write(address, content)
