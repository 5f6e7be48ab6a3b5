"""`vglgen evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from vglgen.commands.benches import bench_for
from vglgen.commands.locate import controller_path
from vglgen.compiler.threads import using_threads
from vglgen.evidence.evaluation import Evaluation, evaluation
from vglgen.evidence.starts import unseen_episodes
from vglgen.limits import whole_number
from vglgen.optimum.shooting import affordable_starts


@dataclass(frozen=True)
class Evaluated(Evaluation):
    file: Path


def evaluate(
    file: str | Path | None = None,
    starts: str | Path | None = None,
    optimal: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Evaluated:
    """Run a controller's compiled C on unseen starts, beside clipped LQR and IPOPT's optimum.

    `starts` is a CSV file to use in place of random ones. IPOPT solves the first `optimal` of
    them: by default up to 32, and fewer for a large model.
    """
    seed = whole_number(seed, "seed", 0, "--seed")
    if optimal is not None:
        optimal = whole_number(optimal, "batch", 0, "--optimal")
    path = controller_path(file)
    bench = bench_for(path)
    system = bench.system
    episodes = unseen_episodes(system, starts, seed)
    with threadpool_limits(1), using_threads(threads):
        found = evaluation(
            bench, episodes, affordable_starts(system) if optimal is None else optimal
        )
    return Evaluated(**vars(found), file=path)
