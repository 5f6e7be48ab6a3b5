import numpy as np
import pytest

from benchmarks.fit.simulated import JOINT
from vglgen import InputError
from vglgen.commands.fit import records
from vglgen.identify.logs import read_log
from vglgen.model.loading import load_grey_box

BOX = load_grey_box(JOINT)


@pytest.fixture
def read(tmp_path):
    def read(text, box=BOX):
        (path := tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return read_log(path, box, box.problem.states)

    return read


SAME = {
    "clean": "time,current,angle\n0,1,0.5\n0.01,1,\n0.02,2,0.25\n",
    "milliseconds": "time (ms),current (A),angle [rad]\n500,1,0.5\n510,1,\n520,2,0.25\n",
    "a suffix": "Time_ms,current,angle\n0,1,0.5\n10,1,NaN\n20,2,0.25\n",
    "microseconds": "time [µs];current;angle\n0;1;0,5\n10000;1;#N/A\n20000;2;0,25\n",
    "a row of units": "time,current,angle\nms,A,rad\n0,1,0.5\n10,1,\n20,2,0.25\n",
    "a timestamp": "time,current,angle\n1.7e9,1,0.5\n1700000000.01,1,\n1700000000.02,2,0.25\n",
    "commands only when they change": "time,current,angle\n0,1,0.5\n0.01,,\n0.02,2,0.25\n",
    "a row for each signal": "time,current,angle\n0,1,\n0,,0.5\n0.01,1,\n0.02,,0.25\n0.02,2,\n",
    "newest first": "time,current,angle\n0.02,2,0.25\n0.01,1,\n0,1,0.5\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_log_as_loggers_save_it_reads_as_the_clean_one(read, text):
    (piece,) = read(text)
    assert piece.time == pytest.approx([0, 0.01, 0.02], abs=1e-6)
    assert piece.inputs[0].tolist() == [1, 1, 2]
    assert np.array_equal(piece.samples["angle"], [0.5, np.nan, 0.25], equal_nan=True)


REFUSED = {
    "time,current,angle\n0,1,2\n10,1,2\n": r"Head the column 'time \(ms\)' or 'time \(s\)'",
    "time (ticks),current,angle\n0,1,2\n1,1,2\n": "is in ticks",
    "time,current,angle (deg)\n0,1,2\n0.1,1,2\n": "is in deg",
    "time,current,angle\nms,mA,rad\n0,1,2\n10,1,2\n": "Line 2 has 'ms'",
    "time,current,angle\n0,1,2\n0.2,1,2\n0.1,1,2\n": "goes back from 0.2 to 0.1 on line 4",
    "time,current,angle\n0,1,2\n0,1,3\n0.1,1,2\n": "Line 3 gives 'angle' a second value",
    "time,current,angle\n0,1,2\n,1,2\n": "Line 3 has no time",
    "time,current,angle\n0,1,2\n": "never advances",
    "time,current,angle\n0,1,2\n0.1,1,err\n": "Line 3 has 'err' for 'angle'",
    "time,current,angle\n0,,2\n0.1,,2\n": "'current' is empty",
    "time,current\n0,1\n0.1,1\n": "Add a column for any of: angle, speed",
    "time,angle\n0,1\n0.1,1\n": "no column for current",
    "time (h),current,angle\n0,1,2\n1000,1,2\n": "Check the unit of its time",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items())
def test_a_doubtful_log_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_gap_splits_a_log_but_a_change_of_rate_does_not(read):
    times = np.r_[0:40, 100:140, 140:500:10] / 100
    pieces = read("time,current,angle\n" + "".join(f"{t},1,2\n" for t in times))
    assert [(p.time[0], p.time[-1]) for p in pieces] == [(0, 0.39), (1, 4.9)]


def test_an_input_that_drops_out_is_a_gap(read):
    rows = (f"{k / 100},{'' if 40 <= k < 50 else 1},2\n" for k in range(100))
    pieces = read("time,current,angle,speed_ref\n" + "".join(rows))
    assert [(p.time[0], p.time[-1]) for p in pieces] == [(0, 0.39), (0.5, 0.99)]


def test_too_few_samples_and_a_repeated_log_are_refused(tmp_path):
    (path := tmp_path / "log.csv").write_text(SAME["clean"])
    with pytest.raises(InputError, match="Log for longer"):
        records(BOX, path)
    with pytest.raises(InputError, match="given twice"):
        records(BOX, [path, path])
