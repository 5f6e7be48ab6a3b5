"""A scan as vector C: what runs in which loop, and what goes on the tape between them."""

from vglgen.compiler.graph import ARRAY_OPERATIONS, Dense, Graph
from vglgen.compiler.numbers import Format
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.outer import Factor, GradientSums
from vglgen.compiler.parts import Parts
from vglgen.compiler.printer import Printer
from vglgen.compiler.scan import Port, Scan
from vglgen.compiler.shortcut import find_shortcut
from vglgen.compiler.templates import render

VECTOR_BYTES = 64
_PARTS_PER_FILE = 32
_MOST_TAPED = 256  # scalars per step; a plant with more computes them again, to bound the memory
_CHEAP = {"fabs", "sign", "fmin", "fmax", "copysign"}
# Like arrays, the backward step reads these from the tape instead of computing them again.
_COSTLY = {"gather"} | {
    name for name, operation in OPERATIONS.items() if operation.c is None and name not in _CHEAP
}


def weight_count(scan: Scan) -> int:
    return max((node.data.end for node in scan.graph.nodes if node.op == "dense"), default=0)


class _Step:
    """The assignments of a forward and a backward step, and what passes between them."""

    def __init__(
        self,
        graph: Graph,
        carried: set[int],
        forward: list[tuple[str, int]],
        backward: list[tuple[str, int]],
        factors: list[int],
    ) -> None:
        computed = graph.ancestors(node for _, node in forward)
        costly = {i for i in computed if graph.nodes[i].op in _COSTLY}
        kept = carried | {i for i in computed if graph.nodes[i].op in ARRAY_OPERATIONS}
        kept |= costly if len(costly) <= _MOST_TAPED else set()
        needed = graph.ancestors([*(node for _, node in backward), *factors], stop=kept)
        self.tape = tape = {i: f"tape[t].v{i}" for i in needed if i in kept}
        # The weights' gradient is summed over several steps at once, from the tape and this ring.
        self.ring = {i: f"ring[t % RING].v{i}" for i in factors if i not in tape}
        self.forward = forward + [(f"{tape[i]} = {{}};", i) for i in tape if i in carried]
        self.backward = backward
        self.stored = {i: place for i, place in tape.items() if i not in carried}


def lower(scan: Scan, format: Format) -> dict[str, str]:
    """The files of a kernel, by name."""
    graph, lanes = scan.graph, VECTOR_BYTES * 8 // format.width
    products: dict[Dense, str] = {}  # one function for each shape, which keeps compiling short

    def dense(layer: Dense, x: str, y: str) -> str:
        name = products.setdefault(layer._replace(offset=0), f"dense{len(products)}")
        return f"{name}(w + {layer.offset}, {x}, {y});"

    printer = Printer(format, vector=True, dense=dense)
    given, parts = _inputs(scan), Parts(printer, graph)

    def assign(backward: bool, attribute: str, array: str) -> list[tuple[str, int]]:
        return [
            (f"{array}{k}[{i}] = {{}};", node)
            for k, carry in enumerate(scan.carries)
            if carry.backward == backward
            for i, node in enumerate(getattr(carry, attribute))
        ]

    def store(ports: list[Port]) -> list[tuple[str, int]]:
        return [
            (f"store({_address(port, i)}, {{}});", node)
            for port in ports
            for i, node in enumerate(port.nodes)
        ]

    reversed_nodes = {node for carry in scan.carries if carry.backward for node in carry.nodes}
    records = [port for port in scan.writes if port.extent == "step"]
    late = [port for port in records if reversed_nodes.intersection(graph.ancestors(port.nodes))]
    forward = assign(False, "following", "next") + store([p for p in records if p not in late])
    backward = assign(True, "following", "next") + store(late)

    updates = [graph.nodes[update] for update in scan.updates]
    factors = [array for update in updates for array in update.args]
    carried = {node for carry in scan.carries if not carry.backward for node in carry.nodes}
    steps = [_Step(graph, carried, forward, backward, factors)]
    roots = [node for _, node in forward], [node for _, node in backward]
    shortcut = find_shortcut(graph, *roots, factors[::2])
    if shortcut:
        ahead, back = ([(c, shortcut.nodes[i]) for c, i in each] for each in (forward, backward))
        steps.append(_Step(graph, carried, ahead, back, []))
    tape, ring = steps[0].tape, steps[0].ring
    running = [] if scan.running is None else [("if (!any({})) break;", scan.running)]

    def fields(places: dict[int, str]) -> list[str]:
        arrays = [i for i in places if graph.nodes[i].op in ARRAY_OPERATIONS]
        return [f"v{i}[{graph.size(i)}]" if i in arrays else f"v{i}" for i in places]

    def factor(array: int) -> Factor:
        return Factor((tape | ring)[array], f"STRIDE({'tape' if array in tape else 'ring'})")

    sums = GradientSums(lanes)
    for update in updates:
        sums.add(update.data, *map(factor, update.args))

    blocks = {
        "start": parts.block(assign(False, "first", "carry"), given),
        "running": parts.block(running, given),
        "needed": shortcut and parts.block([("tape[t].whole = any({});", shortcut.needed)], given),
        "forward": [parts.block(step.forward, given, step.stored) for step in steps],
        "turn": parts.block(assign(True, "first", "carry"), given),
        "backward": [parts.block(step.backward, given | step.tape, step.ring) for step in steps],
        "finish": parts.block(store([p for p in scan.writes if p.extent == "row"]), given),
    }
    shared = {
        "printer": printer,
        "lanes": lanes,
        "products": products,
        "ports": dict.fromkeys(port.name for port in (*scan.reads, *scan.writes)),
        "carries": scan.carries,
        "tape": fields(tape | steps[-1].tape),
        "shortcut": shortcut,
        "ring": fields(ring),
    }
    # The compiler works on several files at once.
    bodies, count = list(enumerate(parts.bodies)), -(-len(parts.bodies) // _PARTS_PER_FILE)
    files = {f"parts{k}.c": render("parts.c.j2", bodies=bodies[k::count]) for k in range(count)}
    files["kernel.h"] = render("kernel.h.j2", **shared)
    files["kernel.c"] = render(
        "kernel.c.j2",
        **shared,
        parts=len(bodies),
        slots=parts.slots,
        streams={p.name: len(p.nodes) for p in (*scan.reads, *scan.writes) if p.extent == "step"},
        sums=sums,
        learned=range(
            min((update.data.offset for update in updates), default=0),
            max((update.data.end for update in updates), default=0),
        ),
        weights=weight_count(scan) if updates else 0,
        **blocks,
    )
    return files


def _inputs(scan: Scan) -> dict[int, str]:
    given = {}
    for port in scan.reads:
        for i, node in enumerate(port.nodes):
            shared = f"splat(port_{port.name}[{i}])"
            given[node] = shared if port.extent == "shared" else f"load({_address(port, i)})"
    for k, carry in enumerate(scan.carries):
        given |= {node: f"carry{k}[{i}]" for i, node in enumerate(carry.nodes)}
    return given


def _address(port: Port, element: int) -> str:
    line = f"(t * {len(port.nodes)} + {element})" if port.extent == "step" else element
    return f"port_{port.name} + {line} * stride + row"
