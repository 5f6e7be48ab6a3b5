"""Default training on each model and seed, with the compiled C measured against IPOPT.

    python -m benchmarks.quality [MODEL ...] [--seeds 5] [--keep DIR]

A model is a bundled one's name, or a file. `--keep` stores IPOPT's optima for the next run.
"""

import argparse
import pickle
import re
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import vglgen
from benchmarks.quality.claims import CLAIMS
from vglgen.evidence.bench import Bench
from vglgen.evidence.gap import measure_gap
from vglgen.evidence.starts import unseen_episodes
from vglgen.io.files import bundled
from vglgen.optimum.shooting import affordable_starts
from vglgen.saved.file import load

# Where single starts differ widely, more of them are needed for a steady mean.
STARTS = {"cartpole_swingup": 128, "pmsm": 256, "cstr": 64, "crazyflie": 12, "racecar": 4}
MOST_STARTS = 16  # for any other
WITHOUT_GAP = ("pendulum", "cartpole_duration", "mountain_car")


def row(model: Path, seeds: int, out: Path, keep: Path, threads: int | None) -> str:
    name, gaps, seconds, claims, sizes = model.stem, [], [], [], set()
    costs, prices = [], {}
    for seed in range(seeds):
        try:
            trained = vglgen.build(model, out / name, seed=seed, threads=threads)
        except vglgen.CheckFailed as refusal:
            return f"| `{name}` | refused at seed {seed}: {' '.join(str(refusal).split())[:300]} |"
        bench = Bench(load(trained.file))
        seconds.append(trained.seconds)
        sizes.add(trained.weights)
        costs.append(trained.cost)
        for what, share in re.findall(r"(margins|audit) add\w* ([\d.]+)%", trained.recipe):
            prices.setdefault(what, []).append(float(share))
        if name in CLAIMS:
            claims.append(CLAIMS[name](bench, trained.file))
        if name in WITHOUT_GAP:
            continue
        count = STARTS.get(name, min(affordable_starts(bench.system), MOST_STARTS))
        if not seed:
            episodes = unseen_episodes(bench.system, None, 0)
            episodes = bench.system.nominal_episodes(
                episodes[~bench.controller.cuts_off(episodes)][:count]
            )
        kept = keep / f"{name}.pickle"
        if not kept.exists():
            kept.write_bytes(pickle.dumps(bench.optima(episodes)))
        gaps.append(measure_gap(bench, episodes, pickle.loads(kept.read_bytes())))
    cells = [f"`{name}`", span(sizes, ".0f"), span(seconds, ".1f"), span(costs, ".5g")]
    if gaps:
        lqr = gaps[0].lqr
        cells += [span([gap.mean for gap in gaps], ".2%"), str(gaps[0].starts)]
        cells += ["" if lqr is None else f"{lqr:.1%}" if lqr < 10 else "fails"]
    else:
        cells += [""] * 3
    labels = claims[0] if claims else ()
    also = [f"{k} {span([c[k] for c in claims], '.5g')}" for k in labels]
    also += [f"price of the {k} {span(v, '.3g')}% in {len(v)} seeds" for k, v in prices.items()]
    cells.append("; ".join(also))
    return f"| {' | '.join(cells)} |"


def span(values, form: str) -> str:
    low, high = format(np.min(list(values)), form), format(np.max(list(values)), form)
    return low if low == high else f"{low} to {high}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    folder = bundled("models")
    models = [Path(m) if m.endswith(".py") else folder / f"{m}.py" for m in given.models]
    print("| Model | Weights | Seconds | Cost | Gap | Starts | Clipped LQR's gap | Also |")
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        keep = given.keep or Path(scratch)
        keep.mkdir(exist_ok=True)
        for model in models or sorted(folder.glob("*.py")):
            print(row(model, given.seeds, Path(scratch), keep, given.threads), flush=True)


main()
