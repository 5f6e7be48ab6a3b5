"""A sweep's trials, as cost against instructions per step."""

from matplotlib.figure import Figure

from vglgen.plots.drawing import BLUE, GREY, ORANGE, RED, legend, panels
from vglgen.trials.study import Trial


def front_plot(
    trials: list[Trial], front: list[Trial], best: Trial | None, budget: int | None, target: str
) -> Figure:
    figure, (axes,) = panels(1, 1, 3.6)
    groups: list[tuple[str, list[Trial], dict]] = [
        ("trial", [t for t in trials if t.passed], {"color": GREY, "marker": "."}),
        ("fails its audit", [t for t in trials if not t.passed], {"color": RED}),
        ("front", front, {"color": BLUE, "marker": "o", "ls": "-", "drawstyle": "steps-post"}),
        ("kept", [best] if best else [], {"color": ORANGE, "marker": "*", "markersize": 13}),
    ]
    plain: dict = {"ls": "", "marker": "x"}
    for name, group, style in groups:
        if group:
            points = [t.instructions for t in group], [t.cost for t in group]
            axes.plot(*points, label=name, **plain | style)
    for trial in front:
        place = trial.instructions, trial.cost
        axes.annotate(str(trial.number), place, (6, 5), textcoords="offset points")
    if budget:
        axes.axvline(budget, color=ORANGE, linestyle="--", label="budget")
    axes.locator_params(nbins=7)
    axes.set(xlabel=f"instructions per step on a {target}", ylabel="mean cost of an episode")
    legend(figure)
    return figure
