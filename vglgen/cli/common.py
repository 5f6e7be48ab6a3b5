"""What the commands share: groups of options, and ending in a summary or one JSON object."""

import inspect
import io
import json
import sys
import textwrap
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer
from typer.core import TyperGroup

from vglgen.errors import InputError, Interrupted, VglgenError
from vglgen.interrupts import reliable_ctrl_c

if TYPE_CHECKING:
    from vglgen.audit.verdict import Verdict

INTERRUPTED = 130  # the shell's exit status for Ctrl-C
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


class Commands(TyperGroup):
    """With --json, a mistyped command line too gives one JSON object."""

    def main(self, *args: Any, **options: Any) -> Any:
        # A pipe on Windows has a code page, which may lack a letter of a model's names or units.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*args, **options)

    def invoke(self, ctx: Any) -> Any:
        as_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except Exception as error:
            # Typer does not export the class of its usage errors.
            if as_json and hasattr(error, "format_message"):
                print(json.dumps({"ok": False, "error": error.format_message()}))
            raise


def finish(job: Callable[[], Result], summary: Callable[[Result], str], as_json: bool) -> None:
    try:
        with reliable_ctrl_c():
            result = job()
    except VglgenError as error:
        _fail(str(error), error.exit_status, as_json, **error.fields)
    except Interrupted as error:
        _fail(str(error), INTERRUPTED, as_json, file=str(error.file))
    except KeyboardInterrupt:
        _fail("Interrupted.", INTERRUPTED, as_json)
    except MemoryError:
        remedy = "Use a shorter horizon, a smaller --batch or --hidden, or fewer --threads."
        _fail(f"There is not enough memory. {remedy}", InputError.exit_status, as_json)
    except OSError as error:
        remedy = "Check the path, its permissions, and the space on its disk."
        _fail(f"{error}. {remedy}", InputError.exit_status, as_json)
    print(_json(result) if as_json else summary(result))
    if not getattr(result, "ok", True):  # it is still shown in full, since it is the evidence
        raise typer.Exit(1)


def _fail(message: str, status: int, as_json: bool, **more: Any) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"ok": False, "error": message} | more))
    raise typer.Exit(status) from None


def _json(result: Any) -> str:
    """JSON has no infinity or NaN, so those become null."""
    text = json.dumps({"ok": True} | asdict(result), default=str)
    return json.dumps(json.loads(text, parse_constant=lambda _: None))


def audit_lines(verdict: "Verdict | None", file: Path) -> list[str]:
    if verdict is None:
        return ["  audit     none is stored: run 'vglgen evaluate'"]
    title = "passed" if verdict.passed else "FAILED: this controller is not fit to use"
    wrapped = (
        line if line.startswith("Replay") else textwrap.fill(line, 88)
        for line in verdict.lines(file)
    )
    return [f"  audit     {title}", textwrap.indent("\n".join(wrapped), " " * 12)]
