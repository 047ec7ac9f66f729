"""counts.csv."""

import csv
import io
import math
import re
from collections.abc import Iterable
from pathlib import Path

from ..runtime.files import RowFile
from .counter import Counted

# A cell may start after any separator: a spreadsheet splits at those of its own locale.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])')
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_VALUE = re.compile(
    rf"true|false|#.*|(?=.*\d)(?:[\W\d]|e|[ap]m|(?:{_MONTHS})[a-z]{{0,6}}(?![a-z]))+", re.I
)


def as_text(name: str) -> str:
    """With an apostrophe wherever a spreadsheet would find a formula, a number or a date."""
    guarded = _FORMULA.sub("'", name)
    return f"'{name}" if guarded == name and _VALUE.fullmatch(name) else guarded


class Table:
    """Each row reaches the file as it is added."""

    def __init__(self, path: Path, zones: Iterable[str], fps: float | None) -> None:
        self.fps = fps
        header = ["frame", "count", "cameras", *["seconds"] * bool(fps)]
        self.zones = list(zones)
        for name in map(as_text, self.zones):
            while name in header:
                name += " (zone)"
            header.append(name)
        self.file = RowFile(path, "xb")
        try:
            # Excel reads other letters rightly only after a byte-order mark.
            self._write(header, "utf-8" if "".join(header).isascii() else "utf-8-sig")
        except OSError:
            self.close()
            raise

    def add(self, frame: int, counted: Counted | None) -> None:
        """What is not known stays blank: all figures, if no camera could be read."""
        figures = [counted.count, *counted.zones.values()] if counted else []
        figures += [math.nan] * (1 + len(self.zones) - len(figures))
        count, *zones = ("" if math.isnan(value) else f"{value:.3f}" for value in figures)
        seconds = [f"{frame / self.fps:.3f}"] if self.fps else []
        self._write([frame, count, counted.cameras if counted else 0, *seconds, *zones])

    def close(self) -> None:
        self.file.close()

    def _write(self, row: Iterable[object], encoding: str = "utf-8") -> None:
        csv.writer(line := io.StringIO()).writerow(row)
        self.file.add(line.getvalue().encode(encoding))
