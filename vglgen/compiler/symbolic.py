"""Between CasADi expressions and graphs, in both directions."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import casadi as ca
import numpy as np

from vglgen.compiler.graph import Dense, Formula, Graph
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.remembering import remembered
from vglgen.errors import InputError

_NAMES = {op.casadi: name for name, op in OPERATIONS.items() if op.casadi is not None}
_NAMES[ca.OP_CONSTPOW] = "pow"
_SPELLED_OUT: dict[int, Callable[..., int]] = {
    ca.OP_SQ: lambda g, x, *_: g.add("mul", x, x),
    ca.OP_TWICE: lambda g, x, *_: g.add("add", x, x),
    ca.OP_INV: lambda g, x, *_: g.add("div", g.const(1), x),
    ca.OP_IF_ELSE_ZERO: lambda g, c, x: g.add("select", c, x, g.const(0)),
    **dict.fromkeys((ca.OP_ASSIGN, ca.OP_LIFT, ca.OP_PRINTME), lambda g, x, *_: x),
}
_GATHER = "vglgen_gather_"
_EMPTY = ca.SX(0, 1)


def column(*parts: object) -> ca.SX:
    """Numbers and expressions as one dense column; structural zeros would shift the rows."""
    matrices = (part if isinstance(part, ca.SX) else ca.SX(part) for part in parts)
    return ca.densify(ca.veccat(_EMPTY, *matrices))


def gather(table: Sequence[float], index: ca.SX) -> ca.SX:
    """`table[index]` for a whole-numbered index, held at the table's ends."""
    entries = table if isinstance(table, tuple) else tuple(table)
    return _gatherer(entries)(ca.fmin(ca.fmax(index, 0), len(table) - 1))


class _Table(tuple[float, ...]):
    """A graph hashes a node at every turn, and a long tuple would be hashed anew each time."""

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


@lru_cache(maxsize=256)
def _gatherer(table: tuple[float, ...]) -> ca.Function:
    """At whole numbers an interpolant is exact. Indexing a matrix would copy it at each call."""
    grid, entries = list(range(len(table) + 1)), [*table, table[-1]]
    options = {"lookup_mode": ["exact"], "is_diff_in": [False], "is_diff_out": [False]}
    return ca.interpolant(f"{_GATHER}{len(table)}", "linear", [grid], entries, options)


@remembered(hash)
def gathered_table(function: ca.Function) -> tuple[float, ...]:
    if not function.name().startswith(_GATHER):
        raise InputError(
            f"'{function.name()}' is a CasADi {function.class_name()}, which cannot become C. "
            "Write an interpolant with vglgen.table and an integrator with model.derivative; "
            "write a rootfinder or callback out as an expression, such as a few Newton steps."
        )
    size = int(function.name().removeprefix(_GATHER))
    return _Table(function.map(size)(np.arange(size)).nonzeros())


def _call(graph: Graph, function: ca.Function, args: list[int]) -> list[int]:
    if not function.is_a("SXFunction"):
        return [graph.add("gather", args[0], data=gathered_table(function))]
    return graph.inline(_called_formula(function), {"args": args})["results"]


@remembered(hash, 16)
def _called_formula(function: ca.Function) -> Formula:
    graph = Graph()
    args = graph.input("args", function.nnz_in())
    ends = np.cumsum([0, *map(function.nnz_in, range(function.n_in()))]).tolist()
    results = _instructions(graph, function, [args[a:b] for a, b in pairwise(ends)])
    return graph.extract({"args": args}, {"results": results})


def add_instruction(graph: Graph, code: int, args: Sequence[int]) -> int:
    """One of CasADi's scalar operations. A unary one ignores a second argument."""
    if code in _SPELLED_OUT:
        return _SPELLED_OUT[code](graph, *args)
    name = _NAMES[code]
    return graph.add(name, *args[: len(OPERATIONS[name].takes)])


def read(graph: Graph, symbols: ca.SX, nodes: Sequence[int], expression: ca.SX) -> list[int]:
    """Add an expression to the graph, where `symbols` stand for `nodes`."""
    return _instructions(graph, ca.Function("read", [symbols], [expression]), [nodes])


def _instructions(graph: Graph, function: ca.Function, inputs: list[Sequence[int]]) -> list[int]:
    """The nodes of a function's outputs, one after another."""
    calls: list[ca.SX] = []
    work: dict[int, int] = {}
    results = [[0] * function.nnz_out(i) for i in range(function.n_out())]
    for k in range(function.n_instructions()):
        code = function.instruction_id(k)
        args, target = function.instruction_input(k), function.instruction_output(k)
        if code == ca.OP_OUTPUT:
            results[target[0]][target[1]] = work[args[0]]
        elif code == ca.OP_INPUT:
            work[target[0]] = inputs[args[0]][args[1]]
        elif code == ca.OP_CONST:
            work[target[0]] = graph.const(function.instruction_constant(k))
        elif code == ca.OP_CALL:
            calls = calls or function.instructions_sx().nonzeros()
            called = _call(graph, calls[k].which_function(), [work[a] for a in args])
            work.update(zip(target, called, strict=True))
        else:
            work[target[0]] = add_instruction(graph, code, [work[a] for a in args])
    return [node for result in results for node in result]


def operation_count(expression: ca.SX) -> int:
    """As `casadi.n_nodes`, but with the operations inside calls."""
    function = ca.Function("counted", ca.symvar(expression), [expression])
    steps = function.instructions_sx().nonzeros()
    called = [step.which_function() for step in steps if step.is_call()]
    inside = sum(f.n_instructions() for f in called if f.is_a("SXFunction"))
    return int(ca.n_nodes(expression) + inside)


def to_formula(inputs: Mapping[str, ca.SX], outputs: Mapping[str, ca.SX]) -> Formula:
    graph = Graph()
    nodes = {name: graph.input(name, symbols.numel()) for name, symbols in inputs.items()}
    flat = [i for vector in nodes.values() for i in vector]
    results = iter(read(graph, column(*inputs.values()), flat, column(*outputs.values())))
    split = {name: [next(results) for _ in range(value.numel())] for name, value in outputs.items()}
    return graph.extract(nodes, split)


def to_expressions(
    formula: Formula,
    inputs: Mapping[str, ca.SX],
    weights: np.ndarray | ca.SX | None = None,
    rewrite: Callable[[int, list[ca.SX]], ca.SX | None] | None = None,
) -> list[ca.SX]:
    """Every node as CasADi sees it. `rewrite` may replace one, given its index and arguments."""
    values: list[ca.SX] = []
    for index, (op, arg_nodes, data) in enumerate(formula.nodes):
        args = [values[a] for a in arg_nodes]
        value = rewrite(index, args) if rewrite else None
        if value is not None:
            pass
        elif op == "const":
            value = ca.SX(data)
        elif op == "input":
            value = inputs[data[0]][data[1]]
        elif op in ("label", "detach"):
            value = args[0]
        elif op == "select":
            value = ca.if_else(*args)
        elif op == "gather":
            value = gather(data, args[0])
        elif op == "pack":
            value = column(*args)
        elif op == "item":
            value = args[0][data]
        elif op == "dense":
            value = _dense(data, weights, args[0])
        elif op == "each":
            body = to_function(data).map(args[0].numel())
            value = body(*(a.T for a in args)).T
        else:
            apply = ca.SX.unary if len(args) == 1 else ca.SX.binary
            value = apply(OPERATIONS[op].casadi, *args)
        values.append(value)
    return values


def _dense(layer: Dense, weights: np.ndarray | ca.SX, x: ca.SX) -> ca.SX:
    transpose = ca.reshape(weights[layer.offset : layer.bias_offset], layer.inputs, layer.outputs)
    if layer.transposed:
        return transpose @ x
    return transpose.T @ x + (weights[layer.bias_offset : layer.end] if layer.bias else 0)


def to_function(
    formula: Formula, weights: np.ndarray | None = None, inlined: bool = True
) -> ca.Function:
    """A formula as a CasADi function, which evaluates it in float64.

    One that is not `inlined` stays a call in expressions, and so do its derivatives. A Jacobian is
    then a call per column, where it would have been a copy of the formula per column.
    """
    if weights is None and not inlined:
        return _large_function(formula)
    return _function(formula, weights, inlined)


@remembered(id, 4)
def _large_function(formula: Formula) -> ca.Function:
    """Problems that differ only in their settings share their formulas, and so these."""
    return _function(formula, None, False)


def _function(formula: Formula, weights: np.ndarray | None, inlined: bool) -> ca.Function:
    inputs = {name: ca.SX.sym(name, size) for name, size in formula.inputs}
    values = to_expressions(formula, inputs, weights)
    outputs = {name: column(*(values[i] for i in nodes)) for name, nodes in formula.outputs}
    options = {} if inlined else {"never_inline": True, "der_options": {"never_inline": True}}
    return ca.Function("formula", inputs | outputs, list(inputs), list(outputs), options)
