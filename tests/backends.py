"""One description, evaluated as vector C and as scalar C. Arrays are (size, rows)."""

import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.numbers import FORMATS
from vglgen.compiler.printer import Printer
from vglgen.compiler.scan import Scan
from vglgen.compiler.templates import render
from vglgen.compiler.toolchain import interface, load_library
from vglgen.compiler.trace import Trace
from vglgen.export.compiled import FLAGS


def vector_c(describe, x, precision):
    scan = Scan()
    scan.result("y", describe(scan, scan.row("x", len(x))))
    return Kernel(scan, precision, 1)(x.shape[1], x=x)["y"]


def scalar_c(describe, x, precision):
    trace, format = Trace(), FORMATS[precision]
    nodes = trace.nodes(describe(trace, trace.input("x", len(x))))
    printer = Printer(format, vector=False, dense=None)
    body = printer.block(
        trace.graph,
        [(f"y[{i}] = {{}};", node) for i, node in enumerate(nodes)],
        {node: f"x[{i}]" for i, node in enumerate(trace.inputs["x"])},
    )
    head = f"void run(const {precision} *x, {precision} *y, int rows)"
    lines = [
        "#include <stdbool.h>\n#include <stdint.h>",
        render("arithmetic.c.j2", printer=printer, real=precision),
        f"{head} {{ for (; rows--; x += {len(x)}, y += {len(nodes)}) {{",
        *body,
        "}}",
    ]
    ffi = interface("void run(void *x, void *y, int rows);")
    library = load_library({"test.c": "\n".join(lines).encode()}, FLAGS, ffi)
    rows = np.ascontiguousarray(x.T, format.dtype)
    y = np.empty((len(rows), len(nodes)), format.dtype)
    library.run(ffi.from_buffer(rows), ffi.from_buffer(y), len(rows))
    return y.T
