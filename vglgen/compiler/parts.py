"""Cutting a long block of vector C into functions, since compilers slow down on long ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from vglgen.compiler.graph import ARRAY_OPERATIONS, Graph
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.printer import Printer

_LONGEST_WHOLE, _PART = 4000, 400  # nodes
_FREE = ("const", "item")  # cheaper to print again than to pass on


class Parts:
    """The bodies of the functions `part0`, `part1`..., which pass values on in the array `v`."""

    def __init__(self, printer: Printer, graph: Graph) -> None:
        self.printer, self.graph = printer, graph
        self.bodies: list[list[str]] = []
        self.slots = 0  # the length of `v`

    def block(
        self,
        assignments: Sequence[tuple[str, int]],
        given: Mapping[int, str],
        places: Mapping[int, str] | None = None,
    ) -> list[str]:
        """As `Printer.block`, but a long block becomes a list of calls."""
        graph, places = self.graph, places or {}
        roots = [*(node for _, node in assignments), *places]
        order = [i for i in graph.ancestors(roots, stop=given) if i not in given]
        order = [i for i in order if graph.nodes[i].op not in _FREE or i in places]
        if len(order) <= _LONGEST_WHOLE:
            return self.printer.block(graph, assignments, given, places)

        groups = [order[i : i + _PART] for i in range(0, len(order), _PART)]
        reads = [self._sources([a for i in group for a in graph.nodes[i].args]) for group in groups]
        # The assignments come last, because they may overwrite what is `given`.
        reads.append(self._sources([node for _, node in assignments]))
        last_read = {i: k for k, nodes in enumerate(reads) for i in nodes}
        known, first = dict(given), len(self.bodies)
        slots = _Slots()
        for k, group in enumerate(groups):
            outside = {i: known[i] for i in reads[k] if i in known}
            stored = {i: places[i] for i in group if i in places}
            passed = [i for i in group if i not in places and last_read.get(i, k) > k]
            stored |= {i: slots.take(i, self._width(i)) for i in passed}
            known |= stored
            # A truth has to become a number to be stored, which an assignment sees to.
            truths = [(f"{stored.pop(i)} = {{}};", i) for i in passed if self._is_truth(i)]
            self.bodies.append(self.printer.block(graph, truths, outside, stored))
            slots.release([i for i in outside if last_read[i] == k])
        outside = {i: known[i] for i in reads[-1] if i in known}
        self.bodies.append(self.printer.block(graph, assignments, outside))
        self.slots = max(self.slots, slots.count)
        return [f"part{k}(ARGUMENTS);" for k in range(first, len(self.bodies))]

    def _sources(self, nodes: list[int]) -> list[int]:
        """The nodes, with the arrays of those that are items."""
        arrays = [self.graph.nodes[i].args[0] for i in nodes if self.graph.nodes[i].op == "item"]
        return list(dict.fromkeys(nodes + arrays))

    def _width(self, node: int) -> int | None:
        return self.graph.size(node) if self.graph.nodes[node].op in ARRAY_OPERATIONS else None

    def _is_truth(self, node: int) -> bool:
        operation = OPERATIONS.get(self.graph.nodes[node].op)
        return operation is not None and operation.gives == "truth"


class _Slots:
    """Places in `v`. The latest to be released is taken first, while it is still in the cache."""

    def __init__(self) -> None:
        self.count = 0
        self._held: dict[int, tuple[int | None, str]] = {}
        self._free: dict[int | None, list[str]] = defaultdict(list)

    def take(self, node: int, width: int | None) -> str:
        """`width` is None for a scalar."""
        if self._free[width]:
            place = self._free[width].pop()
        else:
            place = f"v[{self.count}]" if width is None else f"(v + {self.count})"
            self.count += width or 1
        self._held[node] = width, place
        return place

    def release(self, nodes: list[int]) -> None:
        for width, place in (self._held.pop(node) for node in nodes if node in self._held):
            self._free[width].append(place)
