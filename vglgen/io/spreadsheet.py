"""CSV files as spreadsheets save them: columns of numbers, found by the names of signals."""

import csv
import difflib
import io
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from vglgen.errors import InputError


class Heading(Protocol):
    """What a column is found by."""

    @property
    def name(self) -> str: ...

    @property
    def unit(self) -> str: ...


MOST_BYTES, MOST_ROWS = 64 * 2**20, 100_000
MOST_LOG_BYTES, MOST_LOG_ROWS = 256 * 2**20, 2_000_000
SECONDS = {"ns": 1e-9, "us": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
SECONDS |= {"msec": 1e-3, "milliseconds": 1e-3, "sec": 1.0, "seconds": 1.0, "minutes": 60.0}
_MOST_TITLE_ROWS, _MOST_TITLE_CHARACTERS = 100, 2**20
# These search a whole column at once, with one cell on each line.
_NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
_GROUPED = r"[+-]?[1-9]\d{0,2}([ '’.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?"
_NO_NUMBER = re.compile(rf"^(?!(?:{_NUMBER})?$).+", re.MULTILINE | re.ASCII)
_SURE_MARK = re.compile(rf"^(?!{_GROUPED}$).*[.,]", re.MULTILINE)
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # from full-width characters
_NO_SAMPLE = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-"}
_WITH_UNIT = re.compile(r"(.+?)\s*(?:\((.*)\)|\[([^\[\]]*)\])")
_USUAL_MARKS = {",": ".", ";": ","}  # the decimal mark that goes with a delimiter

Row = tuple[int, list[str]]  # the line number, and the cells
Columns = dict[str, np.ndarray]  # by the signal's own name


class Sheet(NamedTuple):
    columns: Columns
    units: dict[str, str]  # as the file gives them
    lines: np.ndarray  # of each row


def read_sheet(
    path: str | Path, required: Sequence[Heading], optional: Sequence[Heading] = ()
) -> Columns:
    """The columns that the header names. Other columns, titles and empty rows are passed over."""
    return open_sheet(path, required, optional).columns


def open_sheet(
    path: str | Path, required: Sequence[Heading], optional: Sequence[Heading], log: bool = False
) -> Sheet:
    """A `log` may be long, and may have cells with no sample, which become NaN."""
    try:
        return _parse(
            _text(Path(path), MOST_LOG_BYTES if log else MOST_BYTES), required, optional, log
        )
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def heading(signal: Heading) -> str:
    return f"{signal.name} ({signal.unit})" if signal.unit else signal.name


def to_csv(header: Sequence[str], rows: Iterable[Sequence[float | str]]) -> str:
    """Numbers round-trip, and no spreadsheet takes text for a formula."""
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in (header, *rows))
    return text.getvalue()


def _inert(cell: float | str) -> float | str:
    if not isinstance(cell, str):
        return cell
    # Also after a semicolon or a tab, where some locales split the cell.
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", cell)


def _text(path: Path, most: int) -> str:
    try:
        if path.stat().st_size > most:
            raise InputError(f"It is larger than the limit of {most >> 20} MiB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("It is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from error


def _parse(text: str, required: Sequence[Heading], optional: Sequence[Heading], log: bool) -> Sheet:
    most = MOST_LOG_ROWS if log else MOST_ROWS
    # Counting lines is quick, and reading them is not. Every other one may be empty.
    count, allowed = text.count("\n"), most + _MOST_TITLE_ROWS
    if count > 2 * allowed or (count > allowed and _numbered_lines(text) > allowed):
        raise InputError(f"It has {count:,} lines, but may have {most:,} rows. Split it.")
    delimiter, start = _find_header(text[:_MOST_TITLE_CHARACTERS], [*required, *optional])
    rows = islice(_rows(text, delimiter), start, None)
    _, header = next(rows)
    places, units = _match(header, required, optional, log)
    lines: list[int] = []
    cells, unit_row = [], None
    given: dict[str, str] = {}
    for line, row in rows:
        if len(row) > len(header):
            raise InputError(
                f"Line {line} has {len(row)} cells, but the header has {len(header)}. If its "
                "numbers hold commas, separate the columns with semicolons."
            )
        if row == header:
            continue
        row += [""] * (len(header) - len(row))
        chosen = [row[i] for i in places.values()]
        # A row of units follows the header, and may follow it again where files were joined.
        if row == unit_row or (not lines and (given := _row_of_units(chosen, places, units))):
            units, unit_row = units | given, row
        else:
            lines.append(line)
            cells += chosen
    if not 0 < len(lines) <= most:
        raise InputError(f"It has {len(lines):,} rows of numbers, but needs 1 to {most:,}.")
    columns = {signal.name: cells[k :: len(places)] for k, signal in enumerate(places)}
    return Sheet(_numbers(columns, lines, _USUAL_MARKS.get(delimiter), log), units, np.array(lines))


def _numbered_lines(text: str) -> int:
    """Those that begin with a digit, perhaps after a sign."""
    codes = np.frombuffer(f"{text}  ".encode(), np.uint8)
    starts = np.flatnonzero(codes == ord("\n")) + 1
    first = codes[starts + (codes[starts] == ord("-"))]
    return int(((first >= ord("0")) & (first <= ord("9"))).sum())


def _row_of_units(
    cells: list[str], signals: Iterable[Heading], headed: dict[str, str]
) -> dict[str, str]:
    """The units by name, if the row gives some and contradicts neither model nor headings."""
    units = {s: u for s, cell in zip(signals, cells, strict=True) if (u := cell.strip("()[]-"))}
    expected = {s: s.unit or headed[s.name] for s in units}
    agree = all(u == expected[s] if expected[s] else u.isalpha() for s, u in units.items())
    known = any(expected[s] or u in SECONDS for s, u in units.items())
    return {s.name: u for s, u in units.items()} if agree and known else {}


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that hold something, without the empty cells at their ends."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for index, cells in enumerate(reader):
        row = [cell.strip() for cell in cells]
        while row and not row[-1]:
            row.pop()
        # numpy.savetxt writes its header as a comment.
        if row and row[0].startswith("# ") and len(row) > 1 and index == 0:
            row[0] = row[0][2:]
        # Without the space it may be a spreadsheet's error, such as #DIV/0!, and no comment.
        if row and not row[0].startswith("# "):
            yield reader.line_num, row


def _find_header(text: str, signals: list[Heading]) -> tuple[str, int]:
    """The delimiter and the row that together name the most signals."""
    best, found = 0, None
    for delimiter in "\t,;|":
        for index, (_, row) in zip(range(_MOST_TITLE_ROWS), _rows(text, delimiter), strict=False):
            if len(row) <= 10_000 and (count := sum(bool(_named(c, signals)) for c in row)) > best:
                best, found = count, (delimiter, index)
    if found is None:
        names = ", ".join(signal.name for signal in signals)
        raise InputError(f"No row names its columns. Add a header with these names: {names}.")
    return found


def _key(text: str) -> str:
    return re.sub(r"[\s_'-]", "", unicodedata.normalize("NFKC", text)).casefold()


def _named(cell: str, signals: list[Heading]) -> list[tuple[Heading, str]]:
    """The signals that a heading may mean, each with the unit that the heading gives it."""
    readings = [(cell, "")]
    readings += [(s.name, s.unit) for s in signals if s.unit and _key(cell) == _key(heading(s))]
    if match := _WITH_UNIT.fullmatch(cell.translate(_NARROW)):
        readings.insert(1, (match[1], match[2] or match[3] or ""))
    elif (match := re.fullmatch(r"(.+?)[ _/]+(\w+)", cell)) and _key(match[2]) in SECONDS:
        readings += [(match[1], match[2])] * (_key(match[1]) == "time")  # as in time_ms
    for same in (str.strip, _key):
        for name, unit in readings:
            if found := [(s, unit) for s in signals if same(s.name) == same(name)]:
                return found
    return []


def _match(
    header: list[str], required: Sequence[Heading], optional: Sequence[Heading], log: bool
) -> tuple[dict[Heading, int], dict[str, str]]:
    """Each signal's column, and the unit in its heading."""
    places: dict[Heading, int] = {}
    given: dict[str, str] = {}
    for index, cell in enumerate(header):
        found = _named(cell, [*required, *optional])
        if len(found) > 1:
            names = " or ".join(f"'{signal.name}'" for signal, _ in found)
            raise InputError(f"The column '{cell}' could be {names}. Spell it as the model does.")
        for signal, unit in found:
            if signal in places:
                raise InputError(f"Two columns are named '{signal.name}'. Keep one of them.")
            # Case tells mV from MV, so it is forgiven only in a heading that is all capitals.
            units = (signal.unit, signal.unit.upper() if cell.isupper() else signal.unit)
            if unit.strip("- ") and signal.unit and unit.strip() not in units:
                raise InputError(
                    f"The column '{cell}' is in {unit}, but the model has '{signal.name}' in "
                    f"{signal.unit}. Convert it, and head it '{heading(signal)}'."
                )
            places[signal], given[signal.name] = index, unit.strip("- ")
    others = [cell for i, cell in enumerate(header) if cell and i not in places.values()]
    if missing := [signal.name for signal in required if signal not in places]:
        raise InputError(
            f"It has no column for {', '.join(missing)}. Its header reads: {', '.join(header)}."
        )
    for signal in () if log else optional:  # a logger saves many columns of like names
        close = [c for c in others if difflib.get_close_matches(_key(c), [_key(signal.name)])]
        if close and signal not in places:
            raise InputError(
                f"The column '{close[0]}' is not in the model. Is it '{signal.name}'? "
                "Rename it or remove it."
            )
    if others and (unnamed := [signal.name for signal in optional if signal not in places]):
        logging.getLogger("vglgen").warning(
            "warning: no column is named %s, and these are not read: %s",
            *map(", ".join, (unnamed, others)),
        )
    return places, given


def _numbers(
    columns: dict[str, list[str]], lines: list[int], usual_mark: str | None, gaps: bool
) -> Columns:
    """A file has one decimal mark. 1,234 is read only where the file shows which that is."""
    values, sure = {}, False
    marks: dict[str, str] = {}  # each mark, with a place where it is used
    for name, cells in columns.items():
        text = "\n".join([cell.replace("\n", " ") for cell in cells])
        text = _NO_NUMBER.sub(_ungrouped, text)
        values[name] = np.array([c or "nan" for c in text.replace(",", ".").split("\n")], float)
        for row in np.flatnonzero(np.isinf(values[name]) if gaps else ~np.isfinite(values[name])):
            given = f"'{cells[row][:40]}'" if cells[row] else "nothing"
            raise InputError(
                f"Line {lines[row]} has {given} for '{name}', which needs a finite number."
            )
        sure = sure or bool(_SURE_MARK.search(text))
        for mark in ".,":
            if mark in text:
                first = text.count("\n", 0, text.index(mark))
                marks.setdefault(mark, f"'{cells[first]}' on line {lines[first]}")
    if len(marks) > 1:
        raise InputError(
            f"The decimal mark is ambiguous: it has {marks['.']} and {marks[',']}. "
            "Use one mark throughout, and no thousands separators."
        )
    for mark, place in marks.items():
        if not sure and mark != usual_mark:
            raise InputError(
                f"{place} is ambiguous: '{mark}' may mark decimals or thousands. "
                "Save it with commas between the columns and points for decimals."
            )
    return values


def _ungrouped(cell: re.Match[str]) -> str:
    """A cell that is no plain number as one: empty for no sample, and infinite for any text."""
    text = re.sub(r"\s", " ", cell[0].translate(_NARROW)).replace("−", "-")
    if re.fullmatch(_NUMBER, text, re.ASCII):
        return text
    if grouped := re.fullmatch(_GROUPED, text, re.ASCII):
        return text.replace(grouped[1], "")
    return "" if text.casefold() in _NO_SAMPLE else "inf"
