"""python -m benchmarks.fit STUDY [--data FOLDER]

`public` and `race` need a folder with cascaded_tanks.csv, emps_estimation.mat and
emps_validation.mat, from the Nonlinear System Identification Benchmarks.
"""

import argparse
import os
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.fit import learned, public, race, simulated

WITH_DATA = {"public": public.table, "race": race.table}
SIMULATED = {"coverage": simulated.coverage, "million": simulated.million, "learned": learned.table}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=[*WITH_DATA, *SIMULATED])
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    if given.study in WITH_DATA and not given.data:
        parser.error(f"{given.study} needs --data")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        os.environ["VGLGEN_CACHE"] = str(Path(scratch, "cache"))  # so that compiling is counted
        if given.study in WITH_DATA:
            WITH_DATA[given.study](given.data, Path(scratch))
        else:
            SIMULATED[given.study](Path(scratch))


main()
