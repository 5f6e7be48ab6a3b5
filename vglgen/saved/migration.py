"""Reading the files of earlier releases."""

import json
from typing import Any

import casadi as ca

from vglgen.loop.actuators import Actuators
from vglgen.loop.stages import Ports
from vglgen.loop.stages.integrals import held_back
from vglgen.policy.form import Form
from vglgen.problem import Problem


def from_format_1(text: bytes) -> bytes:
    """Format 1 held no design and no verdict, and its constraints had no deadlines."""
    document = json.loads(text)
    problem, record = document["problem"], document["record"]
    ((_, constraints),) = problem["formulas"]["constraints"]["outputs"]
    problem |= {"ends": problem["timed"], "deadlines": [0.0] * len(constraints), "margins": {}}
    problem["clock_limit"] = "Infinity" if problem["timed"] else 0.0
    inputs = problem["formulas"]["cost"]["inputs"]
    problem["formulas"] |= {
        "binding": {"inputs": inputs, "nodes": [["const", [], 0.0]], "outputs": [["binding", [0]]]}
    }
    record["done"] = record["scores"].pop("done", None)
    return json.dumps(
        document | {"design": None, "form": _form(document), "faces": [], "verdict": None}
    ).encode()


def _form(document: dict[str, Any]) -> dict[str, Any] | None:
    """The stages that the policy names tell which form of `auto`'s critic it is."""
    if document["record"]["settings"].get("method") != "auto":
        return None
    nodes = document["policy"]["nodes"]
    stages = " ".join(data[1] for op, _, data in nodes if op == "label")
    hidden = [data[2] for op, _, data in nodes if op == "dense"][:-1]
    with_prior = Form.LOCAL if "takes over" in stages else Form.ADDED if hidden else Form.RICCATI
    return {
        "form": (with_prior if "quadratic part" in stages else Form.NETWORK).value,
        "hidden": hidden,
    }


def with_rate_anti_windup(problem: Problem) -> Problem:
    """In format 1 a rate limit held the integrals back too. That becomes part of their errors."""
    if not (problem.integrals and any(control.rate for control in problem.controls)):
        return problem

    def errors(inputs: Ports) -> ca.SX:
        free = Actuators(problem).free_count(inputs["u"], inputs["previous"])
        return held_back(problem("errors", **inputs), inputs["integral"], free)

    return problem.with_formula("errors", errors)
