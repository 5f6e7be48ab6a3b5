"""Reading the files of earlier releases."""

import json


def from_format_1(text: bytes) -> bytes:
    """Format 1 held no design and no verdict, and its constraints had no deadlines."""
    document = json.loads(text)
    problem, record = document["problem"], document["record"]
    ((_, constraints),) = problem["formulas"]["constraints"]["outputs"]
    problem |= {"ends": problem["timed"], "deadlines": [0.0] * len(constraints), "margins": {}}
    problem["clock_limit"] = "Infinity" if problem["timed"] else 0.0
    record["done"] = record["scores"].pop("done", None)
    return json.dumps(document | {"design": None, "verdict": None}).encode()
