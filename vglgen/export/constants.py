"""Working out at export time whatever does not depend on a controller's inputs."""

import casadi as ca
import numpy as np

from vglgen.compiler.graph import ARRAY_OPERATIONS, Formula, Graph
from vglgen.compiler.symbolic import to_expressions
from vglgen.export.sums import is_named_constant


def without_constant_work(formula: Formula, weights: np.ndarray | None = None) -> Formula:
    """The same function, with constant parts as numbers: a whole network, if its input is fixed."""
    symbols = {name: ca.SX.sym(name, size) for name, size in formula.inputs}
    values = to_expressions(
        formula,
        symbols,
        weights,
        lambda i, _: ca.SX.sym("named") if is_named_constant(formula.nodes[i]) else None,
    )
    graph = Graph()
    inputs = {name: graph.input(name, size) for name, size in formula.inputs}
    here: list[int] = []
    for (op, old_args, data), value in zip(formula.nodes, values, strict=True):
        args = [here[arg] for arg in old_args]
        if value.is_constant():
            numbers = [graph.const(number) for number in ca.evalf(value).full().ravel()]
            here.append(graph.add("pack", *numbers) if op in ARRAY_OPERATIONS else numbers[0])
        elif op == "detach":
            here.append(args[0])
        elif op == "item":
            here.append(graph.items(args[0])[data])
        elif op == "select":
            here.append(_select(graph, *args))
        else:
            here.append(graph.add(op, *args, data=data))
    return graph.extract(inputs, {k: [here[i] for i in nodes] for k, nodes in formula.outputs})


def _select(graph: Graph, condition: int, yes: int, no: int) -> int:
    op, args, data = graph.nodes[condition]
    if op == "const":
        return yes if data else no
    if op == "not":
        return _select(graph, args[0], no, yes)
    return graph.add("select", condition, yes, no)
