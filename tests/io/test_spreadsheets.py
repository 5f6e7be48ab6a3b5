import csv
import io

import numpy as np
import pytest
from evidence_support import stick, stick_controller
from hypothesis import given
from hypothesis import strategies as st

import vglgen
from vglgen import InputError
from vglgen.evidence.starts import read_starts
from vglgen.io import spreadsheet
from vglgen.io.spreadsheet import heading, read_sheet, to_csv
from vglgen.loop.system import System
from vglgen.problem import Signal

SIGNALS = [Signal("height", "m"), Signal("speed", "m/s")]


@pytest.fixture
def read(tmp_path):
    def read(content, required=SIGNALS, optional=()):
        path = tmp_path / "starts.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return {name: v.tolist() for name, v in read_sheet(path, required, optional).items()}

    return read


SAME = {
    "clean": "height,speed\n1200.5,-3.25\n80,0.001\n",
    "semicolons and decimal commas": "height;speed\n1200,5;-3,25\n80;0,001\n",
    "semicolons and points": "height;speed\n1200.5;-3.25\n80;0.001",
    "quoted decimal commas": 'height,speed\n"1200,5","-3,25"\n80,"1,0E-03"\n',
    "byte-order mark and CRLF": "\ufeffheight,speed\r\n1200.5,-3.25\r\n80,0.001\r\n",
    "reordered and upper case": "SPEED, Height\n-3.25, 1200.5\n1e-3, 80\n",
    "empty rows": "\n,\nheight,speed,\n\n1200.5,-3.25,\n,,\n80,0.001\n \n",
    "a title": "Starts, by height; and speed\n\nheight;speed\n1200,5;-3,25\n80;0,001\n",
    "a title that is a name": "Height\nheight,speed\n1200.5,-3.25\n80,0.001\n",
    "Excel's hint": "sep=;\nheight;speed\n1200,5;-3,25\n80;0,001\n",
    "tabs": "height\tspeed\n1200.5\t−3.25\n80\t0.001\n",
    "units in the header": "height (m),SPEED [M/S]\n1200.5,-3.25\n80,0.001\n",
    "a row of units": "height,speed\n[m],[m/s]\n1200.5,-3.25\n80,0.001\n",
    "an index and notes": ",height,note,speed\n0,1200.5,high,-3.25\n1,80,,0.001\n",
    "numpy's header": "# height,speed\n1200.5,-3.25\n# the next is low\n80,0.001\n",
    "grouped digits": "height;speed\n1\u202f200,5;-3,25\n80;0,001\n",
    "both marks in one number": "height;speed\n1.200,5;-3,25\n80;0,001\n",
    "two files joined": "height,speed\n1200.5,-3.25\nheight,speed\n80,0.001\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_users_save_it_reads_as_the_clean_one(read, text):
    assert read(text) == {"height": [1200.5, 80], "speed": [-3.25, 0.001]}


REFUSED = {
    "height;speed\n1.200;3\n": "'1.200' on line 2 is ambiguous",
    'height,speed\n"1,200",3\n': "'1,200' on line 2 is ambiguous",
    "height;speed\n1.200;3,5\n": "decimal mark is ambiguous",
    "height,speed\n80,5,-3,25\n": "Line 2 has 4 cells, but the header has 2",
    "height,speed\n#DIV/0!,3\n80,1\n": "Line 2 has '#DIV/0!' for 'height'",
    "height,speed\n80,1\n90\n": "Line 3 has nothing for 'speed'",
    "height,speed\n80,nan\n": "'nan' for 'speed'",
    "height,speed\n80,1e999\n": "needs a finite number",
    "height (ft),speed\n80,1\n": "is in ft, but the model has 'height' in m",
    "height,Height,speed\n1,2,3\n": "Two columns are named 'height'",
    "height,velocity\n80,1\n": "no column for speed",
    "80,1\n90,2\n": "No row names its columns",
    "height,speed\n": "0 rows",
    "": "No row names its columns",
    "height,speed\n80,1\n".encode("utf-16"): "Save it as 'CSV UTF-8'",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items())
def test_a_doubtful_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_names_that_differ_only_in_case_must_be_exact(read):
    assert read("X,x\n1,2\n", [Signal("x"), Signal("X")]) == {"X": [1], "x": [2]}
    with pytest.raises(InputError, match="could be 'ab' or 'Ab'"):
        read("AB,ab\n1,2\n", [Signal("ab"), Signal("Ab")])


def test_an_optional_column_is_not_dropped_in_silence(read, caplog):
    with pytest.raises(InputError, match="Is it 'gravity'"):
        read("height,speed,gravty\n1,2,3\n", optional=[Signal("gravity")])
    read("height,speed,g\n1,2,3\n", optional=[Signal("gravity")])
    assert "no column is named gravity, and these are not read: g" in caplog.text


def test_a_file_past_the_limits_is_refused(read, monkeypatch, tmp_path):
    monkeypatch.setattr(spreadsheet, "MOST_ROWS", 2)
    with pytest.raises(InputError, match="3 rows"):
        read("height,speed\n" + "1,2\n" * 3)
    with pytest.raises(InputError, match="cannot be read"):
        read_sheet(tmp_path / "absent.csv", SIGNALS)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3))
def test_what_is_written_reads_back_exactly(tmp_path_factory, row):
    signals = [Signal("=1+1", "m (abs)"), Signal("x[0]"), Signal('a,"b"', "kg")]
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    path.write_text(to_csv([heading(signal) for signal in signals], [row]))
    assert [values[0] for values in read_sheet(path, signals).values()] == row


@pytest.mark.parametrize("text", ["=SUM(A1)", "+1", "-x", "@a", " =1", "\t=1", "a;=1+1"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_begins_a_formula(text, delimiter):
    (cells,) = csv.reader(io.StringIO(to_csv([text], [])), delimiter=delimiter)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


def test_given_parameters_are_used_and_the_rest_drawn(tmp_path):
    system = System(stick("model.cost(model.uncertain('load', (1, 2)))").freeze())
    path = tmp_path / "starts.csv"
    path.write_text("goal,spin,angle\n0.1,2,3\n-0.1,4,5\n")
    episodes = read_starts(path, system, np.random.default_rng(0))
    assert episodes.start.tolist() == [[3, 5], [2, 4]]
    goal, load = episodes.context
    assert goal.tolist() == [0.1, -0.1] and 1 < load.min() < load.max() < 2


def test_evaluate_gives_the_same_cost_for_a_continental_file(tmp_path):
    file, clean, messy = stick_controller(tmp_path), tmp_path / "a.csv", tmp_path / "b.csv"
    clean.write_text("angle,spin,goal\n0.25,-1,0.1\n-0.5,0.5,0\n")
    messy.write_bytes(
        "\ufeffTest 7;;\r\n;;\r\nGOAL;SPIN;ANGLE\r\n0,1;-1;0,25\r\n0;0,5;-0,5".encode()
    )
    first, second = (vglgen.evaluate(file, path, optimal=0) for path in (clean, messy))
    assert (first.episodes, first.cost) == (2, second.cost)


def test_a_huge_file_is_refused_by_its_count_of_lines(read):
    with pytest.raises(InputError, match="2,000,001 lines, but may have 100,000 rows"):
        read("height,speed\n" + "1,2\n" * 2_000_000)
    with pytest.raises(InputError, match="150,001 lines, but may have 100,000 rows"):
        read("height,speed\n" + "1,2\n-1,2\n" * 75_000)
