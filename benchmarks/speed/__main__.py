"""How fast vglgen is. Run it on an idle machine.

python -m benchmarks.speed                   # every part
python -m benchmarks.speed jax avx2 threads  # training throughput, in M plant steps per second
python -m benchmarks.speed everyday small wide long heavy large   # commands on each model
python -m benchmarks.speed scaling           # exits with 1 if time outgrows size
"""

import argparse
import sys

from benchmarks.speed import commands, throughput

PARTS = ["jax", "avx2", "threads", "everyday", *commands.MODELS, "scaling"]

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("parts", nargs="*", default=PARTS)
parser.add_argument("--rounds", type=int, default=3, help="of throughput runs, for a median")
parser.add_argument("--only", nargs="+", default=[], help="commands; most need train before them")
given = parser.parse_args()
if unknown := set(given.parts) - set(PARTS):
    parser.error(f"there is no part {', '.join(unknown)}")
for part in given.parts:
    if part in ("jax", "avx2"):
        throughput.beside_jax(given.rounds, avx2=part == "avx2")
    elif part == "threads":
        throughput.threads(given.rounds)
    elif part == "everyday":
        commands.everyday()
    elif part in commands.MODELS:
        commands.every_command(part, {"heavy": 20, "large": 2}.get(part, 100), given.only)
    elif not commands.scaling():
        sys.exit("Ten times the size took more than twelve times as long.")
