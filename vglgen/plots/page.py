"""The report as one HTML file: no script, and nothing to fetch."""

import base64
import math
import re
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from vglgen.analysis.constraints import constraint_texts
from vglgen.compiler.processes import in_processes
from vglgen.compiler.templates import render
from vglgen.evidence.bench import Bench
from vglgen.evidence.collection import Evidence
from vglgen.evidence.outcomes import lower_bound
from vglgen.evidence.scenario import run_scenario, time_signal
from vglgen.io.spreadsheet import heading, to_csv
from vglgen.loop.simulation import Trajectories
from vglgen.plots import charts
from vglgen.plots.drawing import BLUE, GREEN, ORANGE, RED, saved, styled
from vglgen.plots.responses import MOST_PANELS, Curve, estimate_curves, responses
from vglgen.plots.tracking import tracking_figure

_COLOURS = (RED, ORANGE, BLUE, GREEN, "#7c3aed")


def page(bench: Bench, found: Evidence, **facts: Any) -> str:
    problem, worst = bench.system.problem, found.episodes[found.worst]
    named = problem.states + problem.parameters + problem.uncertain
    values = np.vstack([worst.start[: bench.system.nx], worst.context])[: len(named)]
    table = to_csv([heading(signal) for signal in named], values.T.tolist())
    unit = time_signal(problem).unit
    with styled():
        figures = _figures(bench, found, unit)
    return render(
        "report.html.j2",
        bench=bench,
        problem=problem,
        found=found,
        figures=figures,
        time_unit=unit,
        cut=len(problem.states) + len(problem.controls) > MOST_PANELS,
        worst=list(zip(named, values, strict=True)),
        worst_csv=base64.b64encode(table.encode("utf-8-sig")).decode(),
        constraints=[text for text, _ in constraint_texts(problem)],
        broken=bench.success.breaks(found.own.violations).sum(axis=1),
        lower_bound=lower_bound,
        number=_number,
        percent=_percent,
        decibels=lambda gain: _number(20 * math.log10(gain), 3) if gain else "−∞",
        **facts,
    )


def _figures(bench: Bench, found: Evidence, unit: str) -> dict[str, Markup]:
    problem, typical, history = bench.system.problem, found.typical, bench.controller.record.curve
    curves = [_curve("controller", typical.own, 0, {"color": BLUE, "linewidth": 1.6})]
    if plan := typical.optimum:
        style = {"color": "black", "linestyle": "--", "linewidth": 0.9}
        states, commands = plan.states[: plan.steps + 1], plan.commands[: plan.steps]
        curves.append(Curve("optimum (IPOPT)", states, commands, style))
    if typical.lqr:
        lqr = _curve("clipped LQR", typical.lqr, 0, {"color": ORANGE, "zorder": 1})
        curves.append(lqr._replace(scales=False))
    worst = [
        _curve(f"episode {index + 1}", found.worst_runs, k, {"color": _COLOURS[k], "lw": 0.9})
        for k, index in enumerate(found.worst)
    ]
    figures = {"typical": responses(problem, curves), "worst": responses(problem, worst)}
    if bench.controller.problem.sensors:
        run = run_scenario(bench, found.episodes[[typical.number - 1]], {})
        truth = Curve("truth", run.states, run.commands, {"color": BLUE})
        figures["estimates"] = responses(problem, [truth, *estimate_curves(bench, run)])
    figures |= {f"map{k}": charts.maps(problem, each) for k, each in enumerate(found.maps)}
    figures |= {
        f"tracking{k}": tracking_figure(problem, each) for k, each in enumerate(found.tracking)
    }
    if any(math.isfinite(cost) for _, cost in history):
        figures["learning"] = charts.learning(history)
    if bench.equilibria:
        poles = [point.poles for point in bench.equilibria]
        figures["loop"] = charts.loop(problem, poles, found.loops, unit)
    drawn = in_processes(lambda name: _inline(figures[name], name), list(figures))
    return dict(zip(figures, drawn, strict=True))


def _curve(name: str, run: Trajectories, k: int, style: dict[str, Any]) -> Curve:
    steps = int(run.alive[:, k].sum())
    return Curve(name, run.states[: steps + 1, :, k], run.commands[:steps, :, k], style)


def _inline(figure: Figure, name: str) -> Markup:
    """matplotlib escapes its text. Its ids repeat between figures, so they get a prefix."""
    svg = saved(figure, "svg").decode()
    svg = re.sub(
        r"<[^>]*>",
        lambda tag: re.sub(r'( id="|url\(#|href="#)', rf"\1{name}-", tag[0]),
        svg[svg.index("<svg") :],
    )
    return Markup(svg)


def _number(value: float, digits: int = 4) -> str:
    text = f"{float(f'{value:.{digits}g}') + 0.0:.{max(digits, 6)}g}"
    return "–" if math.isnan(value) else re.sub(r"^-", "−", text.replace("inf", "∞"))


def _percent(share: float, digits: int = 1, sign: str = "") -> str:
    if not abs(share) < 100:
        return "–" if math.isnan(share) else "over 10,000%" if share > 0 else "under −10,000%"
    return f"{share:{sign}z.{digits}%}".replace("-", "−")
