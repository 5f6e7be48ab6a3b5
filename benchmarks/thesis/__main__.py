"""`python -m benchmarks.thesis [EXPERIMENT ...]`: print the tables and draw the figures."""

import argparse
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.thesis import (
    clipping,
    divergence,
    exploration,
    methods,
    pontryagin,
    second_order,
    steadiness,
)
from benchmarks.thesis.report import Report

EXPERIMENTS = {
    "divergence": divergence.main,
    "lander": exploration.lander,
    "quadratic": exploration.quadratic,
    "rprop": steadiness.main,
    "pontryagin": pontryagin.main,
    "clipping-pole": clipping.pole,
    "clipping-lander": clipping.landing,
    "second-order": second_order.main,
    "speed": methods.speed,
    "models": methods.models,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Rerun the experiments of Fairbank (2014).")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(EXPERIMENTS)}; all by default")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "docs" / "images")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in EXPERIMENTS:
            parser.error(f"There is no experiment '{name}'. Choose from: {', '.join(EXPERIMENTS)}.")
    for name in arguments.names or EXPERIMENTS:
        print(f"## {name}\n", flush=True)
        report, began = Report(), time.process_time()
        with threadpool_limits(1):
            EXPERIMENTS[name](report)
        report.save(arguments.out)
        print(f"That took {time.process_time() - began:.0f} s of one core.\n", flush=True)


if __name__ == "__main__":
    main()
