"""CSV files as spreadsheets save them: any of three separators, and either decimal mark."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TextIO

_SEPARATORS = ",;\t"
_MAX_TITLE_LINES = 20
_MAX_LINE = 2**20  # characters
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Spreadsheet:
    """The rows under the first line that names all `required` columns."""

    def __init__(self, file: TextIO, required: Sequence[str], optional: Sequence[str]) -> None:
        lines = _lines(file)
        self._header_line, separator, self._header = _find_header(lines, required)
        self.columns = {
            n: self._header.index(n) for n in (*required, *optional) if n in self._header
        }
        for name in self.columns:
            if self._header.count(name) > 1:
                raise ValueError(f"line {self._header_line}: two columns are named {name}")
        self._reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        self._first_use: dict[str, str] = {}  # of each mark
        self._proven_marks = {",": {"."}, ";": {","}, "\t": {"."}}[separator]

    def rows(self) -> Iterator[dict[str, str]]:
        """The cells of `columns`, stripped. Rows in which they are all blank are skipped."""
        width = len(self._header)
        try:
            for cells in self._reader:
                if "".join(cells[width:]).strip():
                    raise self.error(f"{len(cells)} cells under {width} headings (decimal commas?)")
                cells += [""] * (width - len(cells))
                row = {name: cells[index].strip() for name, index in self.columns.items()}
                if any(row.values()):
                    yield row
        except csv.Error as error:
            raise self.error(f"{error} (an unclosed quote?)") from error
        self._check_marks()

    def number(self, column: str, text: str) -> float:
        try:
            value = float(text.replace(",", ".").replace("−", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} must be a plain number, got {text!r}")
        mark = "," if "," in text else "." if "." in text else None
        if mark and mark not in self._first_use:
            self._first_use[mark] = str(self.error(f"{column} is {text!r}"))
        if mark and mark not in self._proven_marks and not _MAYBE_THOUSANDS.fullmatch(text):
            self._proven_marks.add(mark)
        return value

    def error(self, cause: str) -> ValueError:
        return ValueError(f"line {self._header_line + self._reader.line_num}: {cause}")

    def _check_marks(self) -> None:
        """1.234 and 1,234 are decimals only if the separator or another number says so."""
        if len(self._first_use) > 1:
            raise ValueError(" but ".join(self._first_use.values()) + "; use one decimal mark")
        for mark, use in self._first_use.items():
            if mark not in self._proven_marks:
                raise ValueError(
                    f"{use}, where {mark!r} may mark decimals or thousands; save it with commas "
                    "between cells, decimal points and no thousands separators"
                )


def _lines(file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE + 1), ""), 1):
        if len(line) > _MAX_LINE:
            raise ValueError(f"line {number}: over {_MAX_LINE:,} characters long; is it CSV?")
        yield line


def _find_header(lines: Iterator[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """Its line number, its separator and its names in lower case."""
    for number, line in enumerate(islice(lines, _MAX_TITLE_LINES), 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = [cell.strip().lower() for cell in cells]
            if set(required) <= set(names):
                return number, separator, names
    raise ValueError(f"found no header with the columns {', '.join(required)}; is it UTF-8 CSV?")
