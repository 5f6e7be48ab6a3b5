"""The packages import one way, as docs/compiler.md lists them."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import vglgen

PACKAGE = Path(vglgen.__file__).parent
ORDER = ["errors", "limits", "io", "interrupts", "compiler", "problem", "loop", "analysis", "model"]
ORDER += ["policy", "optimum", "audit", "saved", "export", "learn", "proof", "evidence"]
ORDER += ["trials", "plots", "identify", "gym", "commands", "cli"]


def imports(depth):
    """What each package imports of the others, where a package is `depth` names long."""
    found = defaultdict(set)
    for path in PACKAGE.rglob("*.py"):
        own = ".".join(path.relative_to(PACKAGE).with_suffix("").parts[:depth])
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = [f"{start}{alias.name}".split(".") for alias in node.names]
                found[own] |= {".".join(n[1 : depth + 1]) for n in names if n[0] == "vglgen"}
        found[own] -= {own, ""}
    return found


def test_no_package_imports_from_a_later_one_even_by_way_of_others():
    graph = imports(1)
    assert set(ORDER) <= set(graph) and "loop" in graph["policy"]
    for earlier, later in zip(ORDER, ORDER[1:], strict=False):
        graph[later].add(earlier)
    TopologicalSorter(graph).prepare()  # raises an error that names any cycle


def test_learning_and_exporting_know_nothing_of_each_other():
    assert "export" not in imports(1)["learn"]


def test_families_of_methods_do_not_import_each_other():
    graph, families = imports(2), {"learn.auto", "learn.thesis", "learn.deep"}
    assert {name: graph[name] & families for name in families} == dict.fromkeys(families, set())
