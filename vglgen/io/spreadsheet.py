"""CSV files as spreadsheets save them: columns of numbers, found by the names of signals."""

import csv
import difflib
import io
import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from vglgen.errors import InputError


class Heading(Protocol):
    """What a column is found by."""

    @property
    def name(self) -> str: ...

    @property
    def unit(self) -> str: ...


MOST_BYTES, MOST_ROWS = 64 * 2**20, 100_000
_MOST_TITLE_ROWS = 100
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([ '’.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_WITH_UNIT = re.compile(r"(.+?)\s*(?:\((.*)\)|\[([^\[\]]*)\])")
_USUAL_MARKS = {",": ".", ";": ","}  # the decimal mark that goes with a delimiter

Row = tuple[int, list[str]]  # the line number, and the cells
Columns = dict[str, np.ndarray]  # by the signal's own name


def read_sheet(
    path: str | Path, required: Sequence[Heading], optional: Sequence[Heading] = ()
) -> Columns:
    """The columns that the header names. Other columns, titles and empty rows are passed over."""
    try:
        return _parse(_text(Path(path)), required, optional)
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


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"It is larger than the limit of {MOST_BYTES >> 20} MiB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("It is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from error


def _parse(text: str, required: Sequence[Heading], optional: Sequence[Heading]) -> Columns:
    signals = [*required, *optional]
    delimiter, start = _find_header(text, signals)
    (_, header), *rows = list(_rows(text, delimiter))[start:]
    places = _match(header, required, optional)
    units = [signal.unit for signal in places]
    cells: list[Row] = []
    for line, row in rows:
        if len(row) > len(header):
            raise InputError(
                f"Line {line} has {len(row)} cells, but the header has {len(header)}. If its "
                "numbers hold commas, separate the columns with semicolons."
            )
        chosen = [row[i] if i < len(row) else "" for i in places.values()]
        if row != header and not (any(units) and [c.strip("()[]-") for c in chosen] == units):
            cells.append((line, chosen))
    if not 0 < len(cells) <= MOST_ROWS:
        raise InputError(f"It has {len(cells):,} rows of numbers, but needs 1 to {MOST_ROWS:,}.")
    names = [signal.name for signal in places]
    values = _numbers(cells, names, _USUAL_MARKS.get(delimiter))
    return dict(zip(names, values.T, strict=True))


def _rows(text: str, delimiter: str) -> Iterable[Row]:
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
    if match := _WITH_UNIT.fullmatch(cell):
        readings.insert(1, (match[1], match[2] or match[3] or ""))
    for same in (str.strip, _key):
        for name, unit in readings:
            if found := [(s, unit) for s in signals if same(s.name) == same(name)]:
                return found
    return []


def _match(
    header: list[str], required: Sequence[Heading], optional: Sequence[Heading]
) -> dict[Heading, int]:
    places: dict[Heading, int] = {}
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
            places[signal] = index
    others = [cell for i, cell in enumerate(header) if cell and i not in places.values()]
    if missing := [signal.name for signal in required if signal not in places]:
        raise InputError(
            f"It has no column for {', '.join(missing)}. Its header reads: {', '.join(header)}."
        )
    for signal in optional:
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
    return places


def _numbers(rows: list[Row], names: list[str], usual_mark: str | None) -> np.ndarray:
    """A file has one decimal mark. 1,234 is read only where the file shows which that is."""
    values = np.empty((len(rows), len(names)))
    marks: dict[str, str] = {}  # each mark, with a place where it is used
    sure = False
    for i, (line, row) in enumerate(rows):
        for j, cell in enumerate(row):
            text = cell if cell.isascii() else re.sub(r"\s", " ", cell).replace("−", "-")
            grouped = _GROUPED.fullmatch(text)
            if grouped and not _NUMBER.fullmatch(text):
                text, grouped = text.replace(grouped[1], ""), None
            value = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
            if not math.isfinite(value):
                given = f"'{cell[:40]}'" if cell else "nothing"
                raise InputError(
                    f"Line {line} has {given} for '{names[j]}', which needs a finite number."
                )
            values[i, j] = value
            if mark := "." if "." in text else "," if "," in text else "":
                sure = sure or not grouped
                if mark not in marks:
                    marks[mark] = f"'{cell}' on line {line}"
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
