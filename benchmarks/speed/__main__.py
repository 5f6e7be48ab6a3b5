"""How fast vglgen is. Run it on an idle machine.

python -m benchmarks.speed                   # every part
python -m benchmarks.speed jax avx2 threads  # training throughput, in M plant steps per second
python -m benchmarks.speed everyday builds evidence sac --baseline FOLDER   # beside a checkout
python -m benchmarks.speed inputs            # large tables, and a sheet that is too long
python -m benchmarks.speed small wide long heavy large   # commands on each model
python -m benchmarks.speed features          # the audit, the estimator, fit and others
python -m benchmarks.speed scaling           # exits with 1 if time outgrows size
"""

import argparse
import os
import sys
from pathlib import Path

from benchmarks.speed import commands, features, throughput

PARTS = [
    "jax",
    "avx2",
    "threads",
    "everyday",
    "builds",
    "evidence",
    "sac",
    "inputs",
    "features",
    *commands.MODELS,
    "scaling",
]

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("parts", nargs="*", default=PARTS)
parser.add_argument("--rounds", type=int, default=3, help="of throughput runs, for a median")
parser.add_argument("--only", nargs="+", default=[], help="commands (most need train), or models")
parser.add_argument("--warm", action="store_true", help="time warm commands and functions too")
parser.add_argument("--baseline", type=Path, help="a checkout to time in the same run")
parser.add_argument("--cores", type=int, help="on one, CPU times hold on a busy machine too")
parser.add_argument("--methods", nargs="+", default=["auto", "vgl-omega"], help="beside JAX")
parser.add_argument("--scales", type=int, nargs="+", default=[1, 10], help="of the features")
given = parser.parse_args()
if unknown := set(given.parts) - set(PARTS):
    parser.error(f"there is no part {', '.join(unknown)}")
if given.cores:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-given.cores :])
for part in given.parts:
    if part in ("jax", "avx2"):
        throughput.beside_jax(given.rounds, given.methods, given.only, avx2=part == "avx2")
    elif part == "threads":
        throughput.threads(given.rounds, given.only)
    elif part == "everyday":
        commands.everyday(given.baseline)
    elif part == "builds":
        commands.builds(given.only, given.baseline)
    elif part == "evidence":
        commands.evidence(given.only, given.baseline)
    elif part == "sac":
        commands.sac(given.baseline)
    elif part == "features":
        features.every_feature(given.scales, given.warm)
    elif part == "inputs":
        commands.large_inputs()
    elif part in commands.MODELS:
        commands.every_command(part, given.only, given.warm)
    elif not commands.scaling():
        sys.exit("Ten times the size took more than twelve times as long.")
