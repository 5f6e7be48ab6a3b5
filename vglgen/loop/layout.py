"""Named fields, laid end to end in one vector. Nothing else knows an offset."""

from collections.abc import Iterable

import casadi as ca

from vglgen.compiler.symbolic import column
from vglgen.loop.stages import Field, Ports


class Layout:
    def __init__(self, fields: Iterable[Field]) -> None:
        self.fields = tuple(fields)
        self.names = [name for field in self.fields for name in field.elements]
        self.size, self._rows = 0, {}
        for field in self.fields:
            self._rows[field.name] = range(self.size, self.size + len(field.elements))
            self.size += len(field.elements)

    def rows(self, *fields: str) -> list[int]:
        """Where these fields lie. One that is absent has no rows."""
        return [row for name in fields for row in self._rows.get(name, ())]

    def split(self, vector: ca.SX) -> Ports:
        return {name: vector[rows.start : rows.stop, 0] for name, rows in self._rows.items()}

    def join(self, ports: Ports) -> ca.SX:
        return column(*(ports[name] for name in self._rows))
