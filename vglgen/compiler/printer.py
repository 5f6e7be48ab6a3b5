"""Graphs as C statements: scalar C99 for controllers, or one row per lane for kernels."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from vglgen.compiler import elementary
from vglgen.compiler.graph import ARRAY_OPERATIONS, Formula, Graph
from vglgen.compiler.numbers import Format, Number
from vglgen.compiler.operations import OPERATIONS, Kind, Operation

_LONGEST_INLINED = 44


class Helper(NamedTuple):
    """An elementary function that the printed code calls."""

    name: str
    parameters: list[str]
    body: list[str]


@dataclass
class Printer:
    """Prints blocks of one C file, and collects the functions and tables that they need."""

    format: Format
    vector: bool
    dense: Callable[[Any, str, str], str]  # the statement for (layer, input, output)
    prefix: str = "vgl_"
    helpers: dict[str, Helper] = field(default_factory=dict)
    tables: dict[tuple[float, ...], str] = field(default_factory=dict)
    used: Counter[str] = field(default_factory=Counter)
    looped: set[str] = field(default_factory=set)  # the operations inside loops
    loops: dict[tuple[Formula, int], Helper] = field(default_factory=dict)
    shares_loops: ClassVar[bool] = True  # in scalar C, as the functions in `loops`
    operations: ClassVar[Mapping[str, Operation]] = OPERATIONS

    def block(
        self,
        graph: Graph,
        assignments: Sequence[tuple[str, int]],
        given: Mapping[int, str],
        places: Mapping[int, str] | None = None,
        taken: Iterable[str] = (),
    ) -> list[str]:
        """Statements that compute nodes and then fill each one into its `{}`.

        `given` holds the C for nodes computed elsewhere. Nodes in `places` are stored there.
        No variable gets a name in `taken`.
        """
        return _Block(self, graph, given, places or {}, set(taken)).print(assignments)

    def type(self, kind: Kind) -> str:
        if self.vector:
            return kind
        return {"real": self.format.name, "truth": "bool", "word": f"uint{self.format.width}_t"}[
            kind
        ]

    def literal(self, value: float) -> str:
        """The shortest text that reads back as the same finite number."""
        # `str` would do, but where it turns to an exponent differs between NumPy's releases.
        number = self.format.dtype(value)
        if number == 0 or 1e-4 <= abs(float(number)) < self.format.pick(1e6, 1e16):
            text = np.format_float_positional(number, trim="0")
        else:
            text = np.format_float_scientific(number, trim="-")
        return text + self.format.pick("f", "")

    def constant(self, value: float) -> str:
        with np.errstate(over="ignore"):
            rounded = float(self.format.dtype(value))
        if not math.isfinite(rounded):
            return self.operation("from_bits", [self.word(self.format.bits(rounded))])
        return f"splat({self.literal(value)})" if self.vector else self.literal(value)

    def word(self, value: int) -> str:
        text = (hex(value) if value > 64 else str(value)) + self.format.pick("U", "ULL")
        return f"splat_word({text})" if self.vector else text

    def operation(self, op: str, args: Sequence[str]) -> str:
        self.used[op] += 1
        operation = self.operations[op]
        text = (operation.vector_c if self.vector else None) or operation.c
        if text is None:
            self._define(op)
            return f"{self.prefix}{op}({', '.join(args)})"
        is_call = text.startswith("{prefix}")
        return text.format(*(args if is_call else map(_grouped, args)), prefix=self.prefix)

    def gather(self, table: tuple[float, ...], index: str) -> str:
        name = self.tables.setdefault(table, f"{self.prefix}table{len(self.tables)}")
        return f"{self.prefix}gather({name}, {self.literal(len(table) - 1)}, {index})"

    def call(self, function: Any, args: Sequence[str]) -> str:
        """Only integer graphs have calls."""
        raise NotImplementedError

    def loop_in_place(self, function: Formula, size: int, array: str) -> str:
        """A call that applies a function to each element of an array."""
        if (function, size) not in self.loops:
            graph, ((key, _),) = Graph(), function.inputs
            (unit,) = graph.input(key, 1)
            ((result,),) = graph.inline(function, {key: [unit]}).values()
            body = self.block(graph, [("units[i] = {};", result)], {unit: "units[i]"})
            whole = size - size % 4  # at -O2, gcc vectorises only a loop that leaves no remainder
            lines = _loop(0, whole, body) + _loop(whole, size, body)
            name = f"{self.prefix}activate{len(self.loops) + 1 if self.loops else ''}"
            self.loops[function, size] = Helper(name, ["units"], lines)
        return f"{self.loops[function, size].name}({array});"

    def _define(self, op: str) -> None:
        if op in self.helpers:
            return
        graph = Graph()
        names = ["x", "y"][: len(OPERATIONS[op].takes)]
        args = graph.input("args", len(names))
        result = getattr(elementary, op)(*(Number(graph, arg, self.format) for arg in args))
        body = self.block(graph, [("return {};", result.node)], dict(zip(args, names, strict=True)))
        self.helpers[op] = Helper(self.prefix + op, names, body)


def _loop(first: int, end: int, body: list[str]) -> list[str]:
    head = f"for (int i = {first}; i < {end}; i++) {{"
    return [head, *(f"    {line}" for line in body), "}"] if first < end else []


def _grouped(text: str) -> str:
    """Parenthesise anything but a name, number, element or call."""
    depth = 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if depth == 0 and character == " ":
            return f"({text})"
    return f"({text})" if text[0] in "-!~" else text


class _Block:
    def __init__(
        self,
        printer: Printer,
        graph: Graph,
        given: Mapping[int, str],
        places: Mapping[int, str],
        taken: set[str],
    ) -> None:
        self.printer, self.graph, self.places = printer, graph, places
        self.given, self.taken = given, taken
        self.text = dict(given)
        self.lines: list[str] = []
        self.uses: Counter[int] = Counter()
        self.names: Counter[str] = Counter()
        self.stage, self.stage_start = "", 0
        self.whole: set[int] = set()  # nodes that will be a whole right-hand side
        self.spare: dict[int, list[str]] = defaultdict(list)  # arrays that are done with, by size

    def print(self, assignments: Sequence[tuple[str, int]]) -> list[str]:
        roots = [*(node for _, node in assignments), *self.places]
        order = [i for i in self.graph.ancestors(roots, stop=self.given) if i not in self.given]
        self.uses.update(roots)
        self.whole.update(roots)
        for index in order:
            op, args, data = self.graph.nodes[index]
            self.uses.update(args)
            self.whole.update(args if op == "pack" or (op == "label" and data.name) else ())
        for index in order:
            if self.graph.nodes[index].op in ARRAY_OPERATIONS:
                self._array(index)
            else:
                self._scalar(index)
        return self.lines + [form.format(self._as("real", node)) for form, node in assignments]

    def _kind(self, index: int) -> Kind:
        op = self.graph.nodes[index].op
        if index in self.given or index in self.places or op not in self.printer.operations:
            return "word" if op == "word" else "real"
        return self.printer.operations[op].gives

    def _as(self, kind: Kind, index: int) -> str:
        text, printer = self.text[index], self.printer
        if self._kind(index) == kind:
            return text
        if kind == "truth":
            return printer.operation("ne", [text, printer.constant(0)])
        return printer.operation("select", [text, printer.constant(1), printer.constant(0)])

    def _expression(self, index: int) -> str:
        printer = self.printer
        op, args, data = self.graph.nodes[index]
        if op == "const":
            return printer.constant(data)
        if op == "word":
            return printer.word(data)
        if op == "item":
            return f"{self.text[args[0]]}[{data}]"
        if op in ("label", "detach"):
            return self._as("real", args[0])
        if op == "gather":
            return printer.gather(data, self._as("real", args[0]))
        if op == "clamp":
            printer.used[op] += 1
            return f"{printer.prefix}clamp({', '.join(self._as('real', a) for a in args)})"
        if op == "call":
            return printer.call(data, [self._as("real", a) for a in args])
        takes = printer.operations[op].takes
        return printer.operation(op, [self._as(k, a) for k, a in zip(takes, args, strict=True)])

    def _scalar(self, index: int) -> None:
        op, _, data = self.graph.nodes[index]
        text = self._expression(index)
        longest = _LONGEST_INLINED * (2 if index in self.whole else 1)
        short = self.uses[index] == 1 and len(text) <= longest
        if index in self.places:
            self.text[index] = self.places[index]
            self.lines.append(f"{self.places[index]} = {text};")
        elif op in ("const", "word", "item") or (short and not (op == "label" and data.name)):
            self.text[index] = text
        else:
            name = self.text[index] = self._name(data.name if op == "label" else "")
            self.lines.append(f"const {self.printer.type(self._kind(index))} {name} = {text};")
        if op == "label":
            self._close_stage(data.stage)

    def _array(self, index: int) -> None:
        printer, size = self.printer, self.graph.size(index)
        op, args, data = self.graph.nodes[index]
        if op == "each":  # an element is read before it is written, so a loop may work in place
            self._release(args)
        name = self.text[index] = self.places.get(index) or self._storage(size)
        if op == "pack":
            self.lines += [f"{name}[{i}] = {self._as('real', a)};" for i, a in enumerate(args)]
        elif op == "dense":
            self.lines.append(printer.dense(data, self.text[args[0]], name))
            self._release(args)
        else:
            graph = Graph()
            inputs = {key: graph.input(key, 1) for key, _ in data.inputs}
            ((result,),) = graph.inline(data, inputs).values()
            given = {n: f"{self.text[a]}[i]" for (n,), a in zip(inputs.values(), args, strict=True)}
            inner = _Block(printer, graph, given, {}, self.taken)
            inner.names = self.names
            printer.looped.update(node.op for node in data.nodes)
            in_place = [self.text[a] for a in args] == [name]
            if in_place and printer.shares_loops and not printer.vector:
                self.lines.append(printer.loop_in_place(data, size, name))
            else:
                self.lines += _loop(0, size, inner.print([(f"{name}[i] = {{}};", result)]))
            self._close_stage("" if printer.vector else "The network")

    def _storage(self, size: int) -> str:
        if self.spare[size]:
            return self.spare[size].pop()
        name = self._name("", letter="a")
        self.lines.append(f"{self.printer.type('real')} {name}[{size}];")
        return name

    def _release(self, arrays: Sequence[int]) -> None:
        """Controllers reuse an array after its last product or loop, to keep their stack small."""
        for array in () if self.printer.vector else arrays:
            self.uses[array] -= 1
            if not self.uses[array]:
                self.spare[self.graph.size(array)].append(self.text[array])

    def _name(self, wanted: str, letter: str = "t") -> str:
        name = wanted
        while not name or name in self.taken:
            self.names[wanted or letter] += 1
            count = self.names[wanted or letter]
            name = f"{wanted}_{count + 1}" if wanted else f"{letter}{count}"
        self.taken.add(name)
        return name

    def _close_stage(self, stage: str) -> None:
        """Put a stage's title above the statements printed since the previous label."""
        if stage and stage != self.stage:
            self.lines[self.stage_start : self.stage_start] = ["", f"/* {stage} */"]
            self.stage = stage
        self.stage_start = len(self.lines)
