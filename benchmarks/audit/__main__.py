"""Does vglgen accept the good controllers of random plants, and only those?"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from benchmarks.audit.judge import Ruling
from benchmarks.audit.trial import Trial, run_trial


def said(ruling: Ruling) -> str:
    return f"judge {'passes' if ruling.passed else 'fails'}: {ruling.reason}"


def show(trial: Trial) -> None:
    columns = [
        f"{trial.seed:4} {trial.kind}",
        f"{'solvable' if trial.solvable else 'unsolvable'}: {trial.evidence}",
        f"{trial.outcome} {trial.reason}".strip(),
        said(trial.ruling),
        f"{trial.seconds:.1f} s",
    ]
    columns += ["SILENT FAILURE"] * trial.silent_failure + ["FALSE ALARM"] * trial.false_alarm
    print(" | ".join(columns), flush=True)
    for copy in trial.spoiled:
        audit = "accepted" if copy.accepted else "refused"
        mark = " | MISSED" * copy.missed
        print(f"     spoiled {copy.how} | {audit} | {said(copy.ruling)}{mark}", flush=True)


def tally(title: str, counted: list, total: int) -> None:
    print(f"{title}: {len(counted)} of {total}", *sorted(counted))


def summarise(trials: list[Trial], spoil: bool) -> bool:
    """Print the totals, and say whether any bad controller was accepted."""
    silent = [t.seed for t in trials if t.silent_failure]
    tally("Silent failures", [f"#{seed}" for seed in silent], len(trials))
    tally("False alarms", [f"#{t.seed}" for t in trials if t.false_alarm], len(trials))
    tally("Errors", [f"#{t.seed}" for t in trials if t.outcome == "error"], len(trials))
    if built := [t.outcome == "accepted" for t in trials if t.solvable]:
        share = sum(built) / len(built)
        print(f"Solvable plants that build: {sum(built)} of {len(built)} ({share:.0%})")
    bad = [(t.seed, copy) for t in trials for copy in t.spoiled if not copy.ruling.passed]
    missed = [f"#{seed}:{copy.how}" for seed, copy in bad if copy.missed]
    if spoil:
        tally("Spoiled controllers that the judge fails and the audit passes", missed, len(bad))
    return bool(silent or missed)


def seed_list(text: str) -> list[int]:
    return sorted({int(seed) for seed in text.split(",")})


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seeds", type=seed_list, help="only these, such as 3,17")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, help="keep the controllers in this folder")
    parser.add_argument("--spoil", action="store_true", help="also try spoiled copies")
    options = parser.parse_args()
    seeds = options.seeds or range(options.first, options.first + options.count)
    trials, spawn = [], multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(options.workers, spawn) as pool,
    ):
        out = options.out or Path(scratch)
        for done in as_completed([pool.submit(run_trial, s, out, options.spoil) for s in seeds]):
            trials.append(done.result())
            show(trials[-1])
    return int(summarise(trials, options.spoil))


if __name__ == "__main__":
    sys.exit(main())
