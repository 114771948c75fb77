"""A table of numbers in a CSV file, as a program wrote it or a spreadsheet saved it."""

import csv
import io
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from rlcore.core.fields import short_repr
from rlcore.logs.files import LogFile
from rlcore.logs.parsed import Column, Integers, UnreadableLog

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 50
MAX_BYTES = 256 * 2**20
MAX_COLUMNS = 20_000

# RLlib puts lists of whole episodes into a cell.
csv.field_size_limit(max(csv.field_size_limit(), 16 * 2**20))

_WORDS = {"nan": np.nan, "inf": np.inf, "+inf": np.inf, "-inf": -np.inf, "true": 1.0, "false": 0.0}
_WORDS |= {"infinity": np.inf, "-infinity": -np.inf}
_BLANKS = ("", "none", "null", "na", "n/a", "#n/a")
_TIDY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " "})


def _spelling(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?P<by>[{grouping} '])\d{{3}}(?:(?P=by)\d{{3}})*"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?", re.ASCII)


_PLAIN = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d+)?", re.ASCII)
_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class Numbers(NamedTuple):
    rows: Integers | slice
    """The rows whose cell is not empty. An empty cell is not the same as NaN."""
    values: Column


def letters_of(name: str) -> str:
    """A column's name without what retyping changes: its letter case, and the signs between its words."""
    return re.sub(r"[ _/-]", "", name.lower())


class Sheet(NamedTuple):
    above: list[str]
    """The lines over the header, as they were before any spreadsheet split them."""
    header: list[str]
    lines: Integers
    columns: dict[str, Numbers]
    notes: list[str]

    def named(self, candidates: Iterable[str]) -> str:
        """The first of the candidates that is a column of numbers, however it is spelled."""
        spelled = {letters_of(name): name for name in reversed(self.columns)}
        return next(filter(None, (spelled.get(letters_of(name)) for name in candidates)), "")

    def forward_filled(self, name: str) -> Column:
        """A column in which a row that lacks the value has that of the row before, or 0."""
        rows, values = self.columns[name]
        if isinstance(rows, slice):
            return values
        return np.pad(values, (1, 0))[np.searchsorted(rows, np.arange(len(self.lines)), "right")]


@dataclass
class _ColumnParse:
    values: "array[float]" = field(default_factory=lambda: array("d"))
    rows: "array[int] | None" = None
    """None until a cell has been empty."""
    with_comma: dict[int, float] = field(default_factory=dict)
    """By index, the values that would be others if the comma turns out to be the decimal mark."""
    first_text: tuple[int, str] | None = None

    def numbers(self, row_count: int, mark: str) -> Numbers:
        values = np.frombuffer(self.values)
        if mark == ",":
            values[list(self.with_comma)] = list(self.with_comma.values())
        if self.rows is not None:
            return Numbers(np.frombuffer(self.rows, np.int64), values)
        return Numbers(slice(None) if len(values) == row_count else np.arange(len(values)), values)


def read(
    file: LogFile,
    is_header: Callable[[set[str]], bool],
    expected: str,
    is_text: Callable[[str], object] = lambda name: False,
) -> Sheet:
    """Parses a CSV file, a line at a time.

    `is_header` sees a row's cells in lower case, and `expected` says what it looks for.
    `is_text` names the columns to skip, such as ids that may look like numbers.
    """
    if file.size > MAX_BYTES:
        raise UnreadableLog(f"{file.name} is over the limit of {MAX_BYTES // 2**20} MiB for a CSV file.")
    if not file.size:
        raise UnreadableLog(f"{file.name} is empty.")
    try:
        with file.open() as content:
            content.seek(file.size - 1)
            cut_short = content.read(1) not in b"\r\n"
            content.seek(0)
            text = io.TextIOWrapper(content, "utf-8-sig", newline="")
            first_lines = list(islice(text, 2 * HEADER_WITHIN_LINES))
            for separator in SEPARATORS:
                above: list[str] = []
                for _, cells in islice(_rows(first_lines, separator), HEADER_WITHIN_LINES):
                    if is_header({cell.lower() for cell in cells}):
                        rows = islice(_rows(chain(first_lines, text), separator), len(above) + 1, None)
                        return _SheetParser(file.name, separator, cells, is_text).read(rows, above, cut_short)
                    above.append(",".join(cells).rstrip(","))
    except UnicodeDecodeError:
        raise UnreadableLog(
            f"{file.name} is not UTF-8 text. Save it as CSV with the UTF-8 encoding."
        ) from None
    except csv.Error as error:
        raise UnreadableLog(f"{file.name} is not valid CSV: {error}.") from None
    raise UnreadableLog(f"{file.name} has no header row with {expected}.")


def _rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


class _SheetParser:
    def __init__(
        self, file_name: str, separator: str, header: list[str], is_text: Callable[[str], object]
    ) -> None:
        self._file_name, self._separator, self._header = file_name, separator, header
        if len(header) > MAX_COLUMNS:
            raise UnreadableLog(f"{file_name} has over {MAX_COLUMNS:,} columns.")
        if twice := [name for name, count in Counter(filter(None, header)).items() if count > 1]:
            raise UnreadableLog(f"{file_name} has two columns named {short_repr(twice[0])}. Keep one.")
        self._parses = [_ColumnParse() if name and not is_text(name) else None for name in header]
        self._unambiguous: dict[str, tuple[int, str]] = {}
        """For each decimal mark, the first cell that can be read only with it."""
        self._ambiguous: dict[str, tuple[int, str]] = {}
        """For each sign, the first cell such as 1,024 where it may mark decimals or thousands."""

    def read(self, rows: Iterator[tuple[int, list[str]]], above: list[str], cut_short: bool) -> Sheet:
        lines, notes, row = array("q"), [], next(rows, None)
        while row:
            (line, cells), row = row, next(rows, None)
            # Where files were joined, or a program appended to one.
            if cells == self._header or cells[0].startswith("#{"):
                continue
            if cut_short and not row and len(cells) < len(self._header):
                notes.append(
                    f"{self._file_name} ends within line {line}, as when it is still being written. "
                    "The rest was read."
                )
            elif any(cells[len(self._header) :]):
                raise self._at(
                    line, "it has more cells than the header. Do its numbers hold unquoted commas?"
                )
            else:
                self._take(len(lines), line, cells)
                lines.append(line)
        mark, columns, texts = self._decimal_mark(), {}, []
        for name, parse in zip(self._header, self._parses, strict=True):
            if parse and parse.first_text and parse.values:
                line, cell = parse.first_text
                raise self._at(
                    line,
                    f"{name} is {short_repr(cell)}, which is no number. A spreadsheet may have changed it.",
                )
            if parse and parse.first_text:
                texts.append(short_repr(name))
            elif parse and parse.values:
                columns[name] = parse.numbers(len(lines), mark)
        if texts:
            notes.append(f"{self._file_name}: left out for holding no numbers: {', '.join(texts)}.")
        return Sheet(above, self._header, np.frombuffer(lines, np.int64), columns, notes)

    def _take(self, index: int, line: int, cells: list[str]) -> None:
        has_points = "." in self._unambiguous
        for parse, cell in zip(self._parses, cells, strict=False):
            if not (parse and cell):
                continue
            # Nearly every cell, at a fifth of the cost.
            if _PLAIN.fullmatch(cell) and (has_points or "." not in cell):
                value = float(cell)
            elif (spelled := self._value(parse, line, cell)) is None:
                continue
            else:
                value = spelled
            if parse.rows is None and len(parse.values) < index:
                parse.rows = array("q", range(len(parse.values)))
            if parse.rows is not None:
                parse.rows.append(index)
            parse.values.append(value)

    def _value(self, parse: _ColumnParse, line: int, cell: str) -> float | None:
        if (plain := cell.lower().translate(_TIDY)) in _BLANKS:
            return None
        if not (numbers := _numbers(plain)):
            parse.first_text = parse.first_text or (line, cell)
            return None
        if len(numbers) == 1:
            self._unambiguous.setdefault(next(iter(numbers)), (line, cell))
        elif plain not in _WORDS and numbers["."] != numbers[","]:
            self._ambiguous.setdefault("," if "," in plain else ".", (line, cell))
            if "," in self._unambiguous:
                return numbers[","]
            parse.with_comma[len(parse.values)] = numbers[","]
        return next(iter(numbers.values()))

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
