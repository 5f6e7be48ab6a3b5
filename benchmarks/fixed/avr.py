"""The integer C on an ATmega328P under simavr, where `int` has 16 bits."""

import re
import subprocess
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vglgen.export.compiled import CompiledController
from vglgen.export.source import encoded_source
from vglgen.export.verification import bad_inputs
from vglgen.loop.simulation import ReferencePlant
from vglgen.saved.controller import TrainedController

_RECORDED_BYTES = 8000
_MAIN = """
#include <avr/io.h>
#include <avr/sleep.h>
#include "{name}.h"
static const __flash int32_t rows[{steps}][{width}] = {{{rows}}};

static void put(char c) {{ while (!(UCSR0A & 1 << UDRE0)) continue; UDR0 = c; }}
static void show(uint32_t v) {{
    for (int k = 28; k >= 0; k -= 4) put((v >> k & 15) + ((v >> k & 15) < 10 ? '0' : 'a' - 10));
    put(' ');
}}
static uint32_t crc32(uint32_t crc, uint32_t word) {{
    crc = ~crc ^ word;
    for (int k = 0; k < 32; k++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    return ~crc;
}}

int main(void) {{
    {name}_t c;
    int32_t in[{width}], u[{nu}];
    uint32_t crc = 0, most = 0;
    UCSR0B = 1 << TXEN0;
    TCCR1B = 3; /* a tick is 64 cycles */
    {name}_reset(&c, 0);
    for (int k = 0; k < {steps}; k++) {{
        for (int i = 0; i < {width}; i++) in[i] = rows[k][i];
        TCNT1 = 0;
        const int flags = {name}_step(&c, in, &in[{inputs}], u);
        const uint32_t cycles = 64UL * TCNT1;
        most = cycles > most ? cycles : most;
        for (int i = 0; i < {nu}; i++) crc = crc32(crc, u[i]);
        crc = crc32(crc, flags);
    }}
    put('='), show(crc), show(most), put('\\n');
    sleep_mode();
}}
"""


class OnAvr(NamedTuple):
    same_bits: bool
    steps: int
    cycles: int  # the most in a step
    flash: int  # of the controller alone
    static_ram: int  # of the whole program


def on_avr(controller: TrainedController) -> OnAvr:
    """Recorded states and bad inputs go through both, and checksums of the commands must match."""
    system, name = controller.system, controller.problem.name
    sources = encoded_source(controller, "fixed")
    host = CompiledController(system, sources, "fixed")
    episodes = system.sample(np.random.default_rng(0), 32)
    host.reset(len(episodes))
    run = ReferencePlant(system).run(episodes, host.drive)
    columns, steps = np.nonzero(run.alive.T)
    rows = np.c_[
        run.seen[steps, :, columns][:, host.inputs], run.told[steps, :, columns][:, host.parameters]
    ]
    rows = np.r_[bad_inputs(system, episodes), rows][: _RECORDED_BYTES // 4 // rows.shape[1]]
    x, p = np.hsplit(rows, [len(host.inputs)])
    host.reset(1)
    words = [
        np.r_[host.encoding.encoded("u", u[0]), flags]
        for u, flags in (host.step(*given) for given in zip(x, p, strict=True))
    ]
    integers = np.c_[host.encoding.encoded("input", x), host.encoding.encoded("p", p)]
    main = _MAIN.format(
        name=name,
        steps=len(rows),
        width=rows.shape[1],
        rows=",".join("{" + ",".join(map(str, row)) + "}" for row in integers),
        inputs=x.shape[1],
        nu=system.nu,
    )
    with tempfile.TemporaryDirectory() as folder:

        def tool(*command: str) -> str:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
            return done.stdout + done.stderr

        for file, text in (sources | {"_main.c": main.encode()}).items():
            Path(folder, file).write_bytes(text)
        gcc = "avr-gcc", "-mmcu=atmega328p", "-std=gnu11", "-Os"
        tool(*gcc, "-Wall", "-Wextra", "-Werror", "-c", f"{name}.c", "-o", "unit.o")
        tool(*gcc, "_main.c", "unit.o", "-o", "a.elf")
        unit, whole = (
            [int(n) for n in line.split()[:3]]
            for line in tool("avr-size", "unit.o", "a.elf").splitlines()[1:]
        )
        printed = tool("simavr", "-m", "atmega328p", "-f", "16000000", "a.elf")
    crc, cycles = (int(n, 16) for n in re.findall(r"=(\w{8}) (\w{8})", printed)[0])
    same = crc == zlib.crc32(np.array(words, "<i4").tobytes())
    return OnAvr(same, len(rows), cycles, unit[0], whole[1] + whole[2])
