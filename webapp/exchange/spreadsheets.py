"""A table of numbers in a CSV file, as a program wrote it or a spreadsheet saved it."""

import csv
import io
import re
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlcore.core.fields import short_repr
from webapp.exchange.parsed_logs import Column, UnreadableLog

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 50

_WORDS = {"nan": np.nan, "inf": np.inf, "+inf": np.inf, "-inf": -np.inf, "true": 1.0, "false": 0.0}
_WORDS |= {"infinity": np.inf, "-infinity": -np.inf}
_BLANKS = ("", "none", "null", "na", "n/a", "#n/a")
_TIDY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " "})


def _spelling(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?P<by>[{grouping} '])\d{{3}}(?:(?P=by)\d{{3}})*"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?", re.ASCII)


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class Numbers(NamedTuple):
    values: Column
    present: NDArray[np.bool_]
    """False where the cell is empty, which is not the same as NaN."""


class Sheet(NamedTuple):
    above: list[str]
    """The lines over the header, as they were before any spreadsheet split them."""
    lines: NDArray[np.int64]
    columns: dict[str, Numbers]
    notes: list[str]


@dataclass
class _ColumnParse:
    """One column, under both decimal marks until the file shows which it uses."""

    rows: "array[int]" = field(default_factory=lambda: array("q"))
    by_mark: "dict[str, array[float]]" = field(default_factory=lambda: {".": array("d"), ",": array("d")})
    first_text: tuple[int, str] | None = None


def read(file_name: str, content: bytes, is_header: Callable[[set[str]], bool], expected: str) -> Sheet:
    """Parses a CSV file.

    `is_header` sees a row's cells in lower case, and `expected` says what it looks for.
    """
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UnreadableLog(
            f"{file_name} is not UTF-8 text. Save it as CSV with the UTF-8 encoding."
        ) from None
    try:
        for separator in SEPARATORS:
            rows, above = _rows(text, separator), list[str]()
            for _, cells in islice(rows, HEADER_WITHIN_LINES):
                if is_header({cell.lower() for cell in cells}):
                    return _SheetParser(file_name, separator, cells).read(
                        rows, above, cut_short=text[-1] not in "\r\n"
                    )
                above.append(",".join(cells).rstrip(","))
    except csv.Error as error:
        raise UnreadableLog(f"{file_name} is not valid CSV: {error}.") from None
    raise UnreadableLog(f"{file_name} has no header row with {expected}.")


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t"
    )
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


class _SheetParser:
    def __init__(self, file_name: str, separator: str, header: list[str]) -> None:
        self._file_name, self._separator, self._header = file_name, separator, header
        self._parses = [_ColumnParse() for _ in header]
        self._unambiguous: dict[str, tuple[int, str]] = {}
        """For each decimal mark, the first cell that can be read only with it."""
        self._ambiguous: dict[str, tuple[int, str]] = {}
        """For each sign, the first cell such as 1,024 where it may mark decimals or thousands."""

    def read(self, rows: Iterator[tuple[int, list[str]]], above: list[str], cut_short: bool) -> Sheet:
        named = [name for name in self._header if name]
        if len(set(named)) < len(named):
            twice = next(name for name in named if named.count(name) > 1)
            raise UnreadableLog(f"{self._file_name} has two columns named {short_repr(twice)}. Keep one.")
        lines, notes, row = array("q"), [], next(rows, None)
        while row:
            (line, cells), row = row, next(rows, None)
            if cut_short and not row and len(cells) < len(self._header):
                notes.append(
                    f"{self._file_name} ends within line {line}, as when it is still being written. "
                    "The rest was read."
                )
            elif any(cells[len(self._header) :]):
                raise self._at(
                    line, "it has more cells than the header. Do its numbers hold unquoted commas?"
                )
            elif cells != self._header:
                self._take(len(lines), line, cells)
                lines.append(line)
        mark, columns = self._decimal_mark(), {}
        for name, parse in zip(self._header, self._parses, strict=True):
            if name and parse.first_text and parse.rows:
                line, cell = parse.first_text
                raise self._at(
                    line,
                    f"{name} is {short_repr(cell)}, which is no number. A spreadsheet may have changed it.",
                )
            if name and parse.first_text:
                notes.append(
                    f"{self._file_name}: the column {short_repr(name)} holds no numbers, and was left out."
                )
            elif name and parse.rows:
                columns[name] = column = Numbers(np.full(len(lines), np.nan), np.zeros(len(lines), bool))
                column.values[parse.rows], column.present[parse.rows] = parse.by_mark[mark], True
        return Sheet(above, np.array(lines), columns, notes)

    def _take(self, index: int, line: int, cells: list[str]) -> None:
        for parse, cell in zip(self._parses, cells, strict=False):
            if (plain := cell.lower().translate(_TIDY)) in _BLANKS:
                continue
            if not (numbers := _numbers(plain)):
                parse.first_text = parse.first_text or (line, cell)
                continue
            if len(numbers) == 1:
                self._unambiguous.setdefault(next(iter(numbers)), (line, cell))
            elif plain not in _WORDS and numbers["."] != numbers[","]:
                self._ambiguous.setdefault("," if "," in plain else ".", (line, cell))
            parse.rows.append(index)
            for mark, column in parse.by_mark.items():
                column.append(numbers.get(mark, np.nan))

    def _decimal_mark(self) -> str:
        if len(self._unambiguous) == 2:
            (line, cell), (other_line, other) = self._unambiguous[","], self._unambiguous["."]
            raise self._at(
                line,
                f"{short_repr(cell)} and {short_repr(other)} on line {other_line} use different "
                "decimal marks. "
                "A spreadsheet may have misread some numbers: import the file as it was first written.",
            )
        if self._unambiguous:
            return next(iter(self._unambiguous))
        # The libraries write a comma between cells and a point in numbers.
        if ambiguous := self._ambiguous.get(",") or (self._separator != "," and self._ambiguous.get(".")):
            raise self._at(
                ambiguous[0],
                f"{short_repr(ambiguous[1])} may be a fraction or thousands. "
                "Save it with no thousands separators, as comma-separated values.",
            )
        return "."

    def _at(self, line: int, message: str) -> UnreadableLog:
        return UnreadableLog(f"{self._file_name}, line {line}: {message}")


def _numbers(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that fits it."""
    if cell in _WORDS:
        return dict.fromkeys(_SPELLINGS, _WORDS[cell])
    return {
        mark: float((cell.replace(match["by"], "") if match["by"] else cell).replace(",", "."))
        for mark, spelling in _SPELLINGS.items()
        if (match := spelling.fullmatch(cell))
    }
