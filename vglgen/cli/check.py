"""The `check` command."""

import math
import textwrap
from typing import TYPE_CHECKING

import vglgen
from vglgen.cli.common import Json, finish
from vglgen.cli.train import ModelFile

if TYPE_CHECKING:
    from vglgen.analysis.structure import Controllability
    from vglgen.commands.check import Checked

_NOUNS = {
    "uncertain": "uncertain values",
    "delay": "steps of delay",
    "memory": "numbers in the controller's memory",
    "constraints": "constraints",
    "operations": "operations per step",
}
_POLES_SHOWN = 8
_UNBROKEN = "\N{NO-BREAK SPACE}"


def check(model: ModelFile, json: Json = False) -> None:
    """Explain a model before training: its resting point, modes, stiffness and singular points."""
    finish(lambda: vglgen.check(model), _summary, json)


def _summary(result: "Checked") -> str:
    unit = result.time_unit
    sizes = [_counted(count, _NOUNS.get(key, key)) for key, count in result.sizes.items() if count]
    rows = [("sizes", ", ".join(sizes))]
    if rest := result.resting:
        moves = "; it moves with the parameters" if rest.follows_parameters else ""
        rows += [("rests at", _values(rest.state, result.units))]
        rows += [("held by", _values(rest.command, result.units))]
        rows += [("for", _values(rest.parameters, result.units) + moves)] * bool(rest.parameters)
    else:
        rows += [("rests at", "no point: the costs draw it to no steady state")]
    rows += _modes(result.controllability) if result.controllability else []
    if stiff := result.stiffness:
        times = f"time constants from {stiff.fastest:.3g} to {stiff.slowest:.3g} {unit}"
        error = f"a step is off by up to {stiff.step_error:.1e} of a state's spread"
        rows += [("stiffness", f"{times}; {error}" if math.isfinite(stiff.fastest) else error)]
    for each in result.singularities:
        effect = "the value stays finite" if each.finite else "the value is NOT FINITE"
        place = _values(each.point, result.units)
        rows += [("singular", f"{each.operation} in {each.formula} at {place}; {effect}")]
    rows += [("singular", "no such point was found")] * (not result.singularities)
    rows += [("kinks", f"{', '.join(ops)} in {formula}") for formula, ops in result.kinks.items()]
    rows += [("estimator", result.estimator)] if result.estimator else []
    rows += [("greedy law", result.greedy_law), *(("WARNING", w) for w in result.warnings)]
    title = f"{result.name}: {result.horizon} steps of {result.dt:g} {unit}, {result.integration}"
    lines = [
        textwrap.fill(text, 100, initial_indent=f"  {name:<12}", subsequent_indent=" " * 14)
        for name, text in rows
    ]
    return "\n".join([title, *lines]).replace(_UNBROKEN, " ")


def _modes(modes: "Controllability") -> list[tuple[str, str]]:
    poles = [_pole(pole) for pole in modes.poles if pole[1] > -5e-5]
    shown = ", ".join(poles[:_POLES_SHOWN]) + ", ..." * (len(poles) > _POLES_SHOWN)
    kind = "controllable" if not modes.unreachable else "not controllable"
    return [
        ("open loop", f"poles {shown}; {modes.unstable or 'none'} unstable"),
        ("control", f"{kind} at rest: rank {modes.rank} of {len(modes.poles)}"),
        *(
            ("", f"no control reaches the mode at {_pole(m.pole)}, of {', '.join(m.states)}")
            for m in modes.unreachable
            if m.pole[1] > -5e-5
        ),
    ]


def _pole(pole: tuple[float, float]) -> str:
    return f"{pole[0]:.4f}±{pole[1]:.4f}i" if pole[1] > 5e-5 else f"{pole[0]:.4f}"


def _values(values: dict[str, float], units: dict[str, str]) -> str:
    texts = (f"{k} = {v:.5g} {units.get(k, '')}".rstrip() for k, v in values.items())
    return ", ".join(text.replace(" ", _UNBROKEN) for text in texts)


def _counted(count: int, plural: str) -> str:
    words = plural.split()
    if count == 1:
        first = next(i for i, word in enumerate(words) if word.endswith("s"))
        words[first] = words[first][:-1]
    return " ".join([str(count), *words])
