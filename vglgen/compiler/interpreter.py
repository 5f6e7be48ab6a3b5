"""Running a CasADi function on many columns at once, without compiling it.

One small C loop steps through CasADi's own instructions, and applies each to several vectors.
"""

from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from vglgen.compiler.crew import MOST_TASKS, crew, crew_ffi
from vglgen.compiler.graph import Graph
from vglgen.compiler.kernel import load_kernel
from vglgen.compiler.lowering import VECTOR_BYTES
from vglgen.compiler.numbers import FORMATS
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.printer import Printer
from vglgen.compiler.remembering import remembered
from vglgen.compiler.symbolic import add_instruction, gathered_table
from vglgen.compiler.templates import render
from vglgen.compiler.threads import allowed_threads

_LANES, _WIDTH = VECTOR_BYTES // 8, 4  # doubles in a vector, and vectors to an instruction
BLOCK = _LANES * _WIDTH
_WORTH_THREADS = 500_000  # operations in a call
_GATHER = ca.OP_CALL  # other calls are written out
_MOVES = {
    ca.OP_INPUT: "v[to][i] = load(inputs + a * stride + i * LANES);",
    ca.OP_OUTPUT: "store(outputs + b * stride + i * LANES, v[a][i]);",
    ca.OP_CONST: "v[to][i] = splat(next->value);",
    _GATHER: "v[to][i] = vgl_gather(tables + b + 1, tables[b], v[a][i]);",
}
_SHORT = {op.casadi for op in OPERATIONS.values() if op.c and op.casadi is not None}
_SHORT |= {ca.OP_ASSIGN, ca.OP_SQ, ca.OP_TWICE, ca.OP_INV, ca.OP_IF_ELSE_ZERO}
_SHORT |= {ca.OP_FABS, ca.OP_FMIN, ca.OP_FMAX, ca.OP_SIGN, *_MOVES} - {_GATHER}
# These are always there, so that most functions can share one library.
_USUAL = _SHORT | {_GATHER, ca.OP_SQRT, ca.OP_SIN, ca.OP_COS}


class _Program(NamedTuple):
    code: np.ndarray  # rows of (operation, to, a, b); a constant's bits take the place of a and b
    tables: np.ndarray  # each is its last index, and then its entries
    registers: int


class Interpreter:
    """A function of one vector, in float64, with the elementary functions of the kernels."""

    def __init__(self, function: ca.Function) -> None:
        self._program, self._outputs = _program(function), function.nnz_out(0)
        self._library = _library(frozenset(np.unique(self._program.code[:, 0]).tolist()) | _USUAL)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Both are C-contiguous, with whole `BLOCK`s of columns."""
        (code, tables, registers), stride = self._program, inputs.shape[1]
        outputs = np.empty((self._outputs, stride))
        tasks = min(stride // BLOCK, MOST_TASKS)
        helpers = min(allowed_threads(), tasks) - 1 if stride * len(code) > _WORTH_THREADS else 0
        ffi = crew_ffi()
        buffers = [ffi.from_buffer(array) for array in (code, tables, inputs, outputs)]
        arrays, size = ffi.new("void *[]", buffers), (registers + 1) * BLOCK * 8
        job = ffi.new("job_t *", (arrays, tasks, tasks, stride, stride, len(code), helpers, size))
        crew.run(self._library, job)
        return outputs


def _program(function: ca.Function) -> _Program:
    """Inputs and outputs are numbered as if each were one vector."""
    inputs = [0, *accumulate(map(function.nnz_in, range(function.n_in())))]
    outputs = [0, *accumulate(map(function.nnz_out, range(function.n_out())))]
    own = registers = function.sz_w()
    pieces, rows, tables, calls = list[np.ndarray](), list[int](), [np.zeros(0)], list[ca.SX]()
    places, size = dict[int, int](), 0  # of the tables of each function that is called
    for k in range(function.n_instructions()):
        op = function.instruction_id(k)
        args, to = function.instruction_input(k), function.instruction_output(k)
        if op == ca.OP_INPUT:
            rows += op, to[0], inputs[args[0]] + args[1], 0
        elif op == ca.OP_OUTPUT:
            rows += op, 0, args[0], outputs[to[0]] + to[1]
        elif op == ca.OP_CONST:
            rows += op, to[0], *np.array([function.instruction_constant(k)]).view(np.int32).tolist()
        elif op != ca.OP_CALL:
            rows += op, to[0], args[0], args[-1]
        else:
            calls = calls or function.instructions_sx().nonzeros()
            called = _called(other := calls[k].which_function())
            if hash(other) not in places:
                places[hash(other)], size = size, size + len(called.tables)
                tables.append(called.tables)
            pieces += np.array(rows, np.int32), _spliced(called, args, to, own, places[hash(other)])
            rows, registers = [], max(registers, own + called.registers + len(to))
    code = np.concatenate([*pieces, np.array(rows, np.int32)]).reshape(-1, 4)
    return _Program(code, np.concatenate(tables), registers)


@remembered(hash, 16)
def _called(function: ca.Function) -> _Program:
    if function.is_a("SXFunction"):
        return _program(function)
    table = gathered_table(function)
    code = [(ca.OP_INPUT, 0, 0, 0), (_GATHER, 0, 0, 0), (ca.OP_OUTPUT, 0, 0, 0)]
    return _Program(np.array(code, np.int32), np.array([len(table) - 1, *table]), 1)


def _spliced(called: _Program, args: list[int], to: list[int], first: int, at: int) -> np.ndarray:
    """Its code within a caller's: with registers from `first` on, and its tables `at` a place."""
    code, results = called.code.copy(), first + called.registers
    op, target, a, b = code.T
    reads, writes, gathers = op == ca.OP_INPUT, op == ca.OP_OUTPUT, op == _GATHER
    computes = ~reads & (op != ca.OP_CONST)
    # A result may be due in an argument's register, so it waits in another until the end.
    target[:] = np.where(writes, results + b, target + first)
    a[reads] = np.array(args)[a[reads]]
    a[computes] += first
    b[computes] += np.where(gathers, at, first)[computes]
    op[reads | writes] = ca.OP_ASSIGN
    last = [(ca.OP_ASSIGN, each, results + k, 0) for k, each in enumerate(to) if each >= 0]
    return np.r_[code.ravel(), np.array(last, np.int32).ravel()]


@cache
def _library(operations: frozenset[int]) -> Any:
    printer = Printer(FORMATS["double"], vector=True, dense=lambda *_: "")
    cases = {op: [line] for op, line in _MOVES.items()}
    for op in sorted(operations - set(_MOVES)):
        graph = Graph()
        args = graph.input("args", 2)
        given = dict(zip(args, ("v[a][i]", "v[b][i]"), strict=True))
        result = add_instruction(graph, op, args)
        cases[op] = printer.block(graph, [("v[to][i] = {};", result)], given)
    values = {"printer": printer, "lanes": _LANES, "width": _WIDTH, "short": _SHORT}
    return load_kernel({"interpreter.c": render("interpreter.c.j2", cases=cases, **values)})
