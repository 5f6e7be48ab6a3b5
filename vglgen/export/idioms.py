"""A formula as a person would write it in C. Every result keeps its bits."""

from vglgen.compiler.graph import Formula, Graph, Label


def idiomatic(formula: Formula) -> Formula:
    """Only for printing: the `clamp` that this brings in has no derivative or CasADi form."""
    graph = Graph()
    inputs = {name: graph.input(name, size) for name, size in formula.inputs}
    here: list[int] = []
    for op, old_args, data in formula.nodes:
        args = [here[arg] for arg in old_args]
        if op in ("add", "sub") and (term := graph.value(args[1]) or 0) < 0:
            op, args = "sub" if op == "add" else "add", [args[0], graph.const(-term)]
        elif op == "select" and (clamped := _clamped(graph, *args)):
            op, args = "clamp", clamped
        here.append(graph.add(op, *args, data=data))
    outputs = {name: [here[i] for i in nodes] for name, nodes in formula.outputs}
    if any(formula.reads(name) for name in outputs):
        outputs = {name: _held(graph, name, nodes) for name, nodes in outputs.items()}
    return graph.extract(inputs, outputs)


def _held(graph: Graph, name: str, nodes: list[int]) -> list[int]:
    """Results get variables, so that all are computed before any overwrites an input."""
    return [
        graph.add("label", node, data=Label(f"new_{name}{i}"))
        if graph.value(node) is None
        else node
        for i, node in enumerate(nodes)
    ]


def _clamped(graph: Graph, above: int, high: int, raised: int) -> list[int] | None:
    """The value and its two limits, if this choice and the one before it are a clamp."""
    if graph.nodes[above][:2] != ("lt", (high, raised)) or graph.nodes[raised].op != "select":
        return None
    below, low, value = graph.nodes[raised].args
    return [value, low, high] if graph.nodes[below][:2] == ("lt", (value, low)) else None
