"""What the commands share: groups of options, and ending in a summary or one JSON object."""

import inspect
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, TypeVar

import typer

from vglgen.errors import VglgenError

Result = TypeVar("Result")
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a summary.")]


def takes(*groups: Callable[..., None]) -> Callable[[Any], Any]:
    """Give a command the parameters of these functions, in place of its `**options`."""

    def decorate(command: Any) -> Any:
        found = [p for f in (command, *groups) for p in inspect.signature(f).parameters.values()]
        named = [p for p in found if p.kind is not p.VAR_KEYWORD]
        command.__signature__ = inspect.Signature(named)
        command.__annotations__ = {p.name: p.annotation for p in named}
        return command

    return decorate


def finish(job: Callable[[], Result], summary: Callable[[Result], str], as_json: bool) -> None:
    try:
        result = job()
    except VglgenError as error:
        print(f"error: {error}", file=sys.stderr)
        if as_json:
            print(json.dumps({"ok": False, "error": str(error)}))
        raise typer.Exit(error.exit_status) from None
    print(_json(result) if as_json else summary(result))


def _json(result: Any) -> str:
    """JSON has no infinity or NaN, so those become null."""
    text = json.dumps({"ok": True} | asdict(result), default=str)
    return json.dumps(json.loads(text, parse_constant=lambda _: None))
