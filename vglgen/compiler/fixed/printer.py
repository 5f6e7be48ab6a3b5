"""Integer graphs as C, which is right whether `int` has 16 bits or 32."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from vglgen.compiler.fixed.integers import Function
from vglgen.compiler.operations import OPERATIONS, Kind, Operation
from vglgen.compiler.printer import Printer

_SHARED = ("add", "sub", "mul", "neg", "lt", "le", "eq", "ne", "not", "and", "or", "select")


@dataclass
class IntegerPrinter(Printer):
    functions: dict[Function, tuple[list[str], list[str]]] = field(default_factory=dict)
    shares_loops: ClassVar[bool] = False
    operations: ClassVar[Mapping[str, Operation]] = {op: OPERATIONS[op] for op in _SHARED} | {
        "down": Operation(("real", "real"), c="{0} >> {1}"),
        "mask": Operation(("real", "real"), c="{0} & {1}"),
        "power": Operation(("real",), c="(int32_t)1 << {0}"),
    }

    def type(self, kind: Kind) -> str:
        return "bool" if kind == "truth" else "int32_t"

    def literal(self, value: float) -> str:
        return "INT32_MIN" if value == -(2**31) else str(int(value))

    def constant(self, value: float) -> str:
        return self.literal(value)

    def operation(self, op: str, args: Sequence[str]) -> str:
        """A small literal is an `int`, so what is made of nothing else has to be widened."""
        literal = [arg.lstrip("-").isdigit() for arg in args]
        if op == "select" and literal[1] and literal[2]:
            return f"(int32_t)({super().operation(op, args)})"
        if op == "down" and literal[0]:
            return super().operation(op, [f"(int32_t){args[0]}", args[1]])
        return super().operation(op, args)

    def gather(self, table: tuple[float, ...], index: str) -> str:
        name = self.tables.setdefault(table, f"{self.prefix}table{len(self.tables)}")
        return f"{'(int32_t)' * (element_type(table) != 'int32_t')}{name}[{index}]"

    def call(self, function: Any, args: Sequence[str]) -> str:
        if function not in self.functions:
            given, result = function.traced()
            names = [*function.body.__code__.co_varnames[: len(given)]]
            known = {arg.node: name for arg, name in zip(given, names, strict=True)}
            body = self.block(result.graph, [("return {};", result.node)], known)
            self.functions[function] = names, body
        return f"{self.prefix}{function.name}({', '.join(args)})"


def element_type(table: Sequence[float]) -> str:
    low, high = min(table), max(table)
    if low >= 0 and high < 2**16:
        return "uint8_t" if high < 2**8 else "uint16_t"
    return "int16_t" if max(-low, high) < 2**15 else "int32_t"
