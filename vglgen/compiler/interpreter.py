"""Running a CasADi function on many columns at once, without compiling it.

One small C loop steps through the function's operations, and applies each to several vectors.
"""

from functools import cache
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.crew import MOST_TASKS, allowed_threads, crew, ffi
from vglgen.compiler.graph import Graph
from vglgen.compiler.kernel import load_kernel
from vglgen.compiler.lowering import VECTOR_BYTES
from vglgen.compiler.numbers import FORMATS
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.printer import Printer
from vglgen.compiler.symbolic import read_function
from vglgen.compiler.templates import render

_LANES, _WIDTH = VECTOR_BYTES // 8, 4  # doubles in a vector, and vectors to an instruction
BLOCK = _LANES * _WIDTH
_WORTH_THREADS = 500_000  # operations in a call
_MOVES = {
    "input": "v[to][i] = load(inputs + a * stride + i * LANES);",
    "output": "store(outputs + b * stride + i * LANES, v[a][i]);",
    "const": "v[to][i] = splat(numbers[a]);",
    "gather": "v[to][i] = vgl_gather(numbers + b, c, v[a][i]);",
}
# These are always there, so that most functions can share one library.
_USUAL = {name for name, op in OPERATIONS.items() if op.c and op.casadi is not None}
_USUAL |= {"select", "fabs", "fmin", "fmax", "sign", "sqrt", "sin", "cos"}


class _Case(NamedTuple):
    lines: list[str]
    short: bool


class Interpreter:
    """A function of one vector, in float64, with the elementary functions of the kernels."""

    def __init__(self, function: ca.Function) -> None:
        graph = Graph()
        results = read_function(graph, function, [graph.input("x", function.nnz_in(0))])
        order = graph.ancestors(results)
        names = tuple(sorted(({graph.nodes[i].op for i in order} | _USUAL) - set(_MOVES)))
        self._library, self._outputs = _library(names), len(results)
        codes = {name: code for code, name in enumerate((*_MOVES, *names))}
        program, numbers, self._registers = _assembled(graph, order, results, codes)
        self._program, self._numbers = np.array(program, np.int32), np.array(numbers, float)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Both are C-contiguous, with whole `BLOCK`s of columns."""
        stride, steps = inputs.shape[1], len(self._program)
        outputs = np.empty((self._outputs, stride))
        tasks = min(stride // BLOCK, MOST_TASKS)
        helpers = min(allowed_threads(), tasks) - 1 if stride * steps > _WORTH_THREADS else 0
        buffers = [ffi.from_buffer(a) for a in (self._program, self._numbers, inputs, outputs)]
        arrays, size = ffi.new("void *[]", buffers), (self._registers + 1) * BLOCK * 8
        job = ffi.new("job_t *", (arrays, tasks, tasks, stride, stride, steps, helpers, size))
        crew.run(self._library, job)
        return outputs


def _assembled(
    graph: Graph, order: list[int], results: list[int], codes: dict[str, int]
) -> tuple[list[tuple[int, ...]], list[float], int]:
    """The instructions, the numbers that they read, and how many registers they use."""
    nodes = graph.nodes
    last_read = {arg: index for index in order for arg in nodes[index].args}
    last_read |= dict.fromkeys(results, len(nodes))
    program: list[tuple[int, ...]] = []
    numbers: list[float] = []
    tables: dict[tuple[float, ...], int] = {}
    held: dict[int, int] = {}
    free, registers = list[int](), 0
    for index in order:
        op, args, data = nodes[index]
        operands = [held[arg] for arg in args]
        # The latest register to be freed is taken first, while it is still in the cache.
        free += [held[arg] for arg in set(args) if last_read[arg] == index]
        if op == "input":
            operands = [data[1]]
        elif op == "const":
            operands = [len(numbers)]
            numbers.append(data)
        elif op == "gather":
            if (first := tables.setdefault(data, len(numbers))) == len(numbers):
                numbers += data
            operands += [first, len(data) - 1]
        held[index] = free.pop() if free else registers
        registers = max(registers, held[index] + 1)
        program.append((codes[op], held[index], *operands, 0, 0)[:5])
    program += [(codes["output"], 0, held[node], k, 0) for k, node in enumerate(results)]
    return program, numbers, registers


@cache
def _library(names: tuple[str, ...]) -> Any:
    printer = Printer(FORMATS["double"], vector=True, dense=lambda *_: "")
    cases = [_Case([line], name != "gather") for name, line in _MOVES.items()]
    for name in names:
        graph = Graph()
        args = graph.input("args", len(OPERATIONS[name].takes))
        given = {arg: f"v[{letter}][i]" for arg, letter in zip(args, "abc", strict=False)}
        lines = printer.block(graph, [("v[to][i] = {};", graph.add(name, *args))], given)
        cases.append(_Case(lines, OPERATIONS[name].c is not None))
    source = render("interpreter.c.j2", printer=printer, lanes=_LANES, width=_WIDTH, cases=cases)
    return load_kernel({"interpreter.c": source})
