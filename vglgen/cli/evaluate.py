"""The `evaluate` command."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import vglgen
from vglgen.cli.common import Json, audit_lines, finish
from vglgen.cli.emit_c import ControllerFile

if TYPE_CHECKING:
    from vglgen.commands.evaluate import Evaluated
    from vglgen.evidence.evaluation import Resting
    from vglgen.evidence.gap import Gap

_POLES_SHOWN = 6


def evaluate(
    file: ControllerFile = None,
    starts: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Your own starts, in named columns.")
    ] = None,
    optimal: Annotated[
        int | None, Option(help="How many of the starts IPOPT solves; up to 32 by default.")
    ] = None,
    seed: Annotated[int, Option(help="Chooses the random starts and noise.")] = 0,
    threads: Annotated[int | None, Option(help="All cores by default.")] = None,
    json: Json = False,
) -> None:
    """Compare the compiled controller with clipped LQR and the IPOPT optimum."""
    finish(lambda: vglgen.evaluate(file, starts, optimal, seed, threads), _summary, json)


def _summary(result: "Evaluated") -> str:
    success = result.success
    lines = [
        f"Evaluated the compiled C of {result.file} over {result.episodes} episodes",
        f"  cost        {result.cost:.6g}",
    ]
    if result.lqr_cost is not None:
        lqr = f"{result.lqr_cost:.6g}" if math.isfinite(result.lqr_cost) else "diverges"
        lines.append(f"  clipped LQR {lqr}")
    lines += _gap(result.gap)
    lines.append(
        f"  success     {success.rate:.1%}, at least {success.lower_bound:.1%} with 95% confidence"
    )
    lines.append(f"              an episode that {success.criterion}")
    for number, each in enumerate(result.violations, 1):
        verdict = f"broken by up to {each.worst:.3g}, in {each.share:.1%} of episodes"
        verdict = verdict if each.share else f"kept, with {-each.worst:.3g} to spare"
        lines.append(f"  constraint  {number}: {verdict}")
    if result.violations:
        lines.append("              as sampled, between steps too; this is no guarantee")
    lines += _resting(result.resting) if result.resting else []
    return "\n".join(lines + audit_lines(result.verdict, result.file))


def _gap(gap: "Gap | None") -> list[str]:
    if gap is None:
        return ["  gap         not measured; --optimal N has IPOPT solve N starts"]
    if not gap.starts:
        causes = "constraints that cannot be kept, or steps in the dynamics or costs"
        return [f"  gap         unknown: IPOPT solved none of {gap.unsolved} starts ({causes})"]
    if gap.broken:
        return [
            f"  gap         none: it breaks a constraint from {gap.broken} of {gap.starts} starts "
            "where IPOPT does not"
        ]
    if gap.optimum == 0 and gap.cost:
        return [f"  gap         undefined: the nominal optimum is 0, and the cost {gap.cost:.3g}"]
    notes = [f"{gap.cost:.6g} against IPOPT's {gap.optimum:.6g} from {gap.starts} starts"]
    notes += [f"it solved none of {gap.unsolved} more"] * bool(gap.unsolved)
    notes += [f"it stalled at a kink on {gap.stalled}"] * bool(gap.stalled)
    notes += [f"the controller beat it on {gap.beaten}"] * bool(gap.beaten)
    notes += ["part of the gap pays for hedging against noise or uncertainty"] * gap.hedged
    lqr = f" (clipped LQR: {gap.lqr:.2%})" if gap.lqr is not None and abs(gap.lqr) < 100 else ""
    return [
        f"  gap         {gap.mean:.2%} on the nominal plant, {gap.worst:.2%} at worst{lqr}",
        f"              {'; '.join(notes)}",
    ]


def _resting(resting: "Resting") -> list[str]:
    offsets = [f"{name} {error:.2g}" for name, error in resting.error.items() if error > 0]
    found = not any(map(math.isnan, resting.error.values()))
    error = (
        ", ".join(offsets) or "none" if found else "no steady state found near the resting point"
    )
    upper = [(re, im) for re, im in resting.poles if im >= 0]
    poles = [f"{re:.3f}±{im:.3f}i" if im > 5e-4 else f"{re:.3f}" for re, im in upper]
    shown = ", ".join(poles[:_POLES_SHOWN]) + (", ..." if len(poles) > _POLES_SHOWN else "")
    verdict = "stable" if resting.stable else "UNSTABLE"
    return [
        f"  rest error  {error}",
        f"  poles       {verdict}, radius {resting.radius:.4f}: {shown}",
    ]
