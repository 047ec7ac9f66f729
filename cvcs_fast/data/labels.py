"""A scene file's labels: a CSV file with a row per person and frame."""

import csv
import math
import unicodedata
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..runtime.errors import blaming
from .area import HEAD_HEIGHT, Area
from .numbering import MAX_FRAME, ascending, describe_numbers, overlap
from .scene import People
from .spreadsheet import Spreadsheet

HEAD_HEIGHTS = 0.5, 10.0  # metres: the median may lie between a child and a grandstand
MARGIN = 50.0  # metres around the area, at least, in which most people must stand
MAX_DENSITY = 10.0  # people per m²
MAX_FILE_BYTES = 2**30


class _Table(NamedTuple):
    """People in order of their frames."""

    labelled: Sequence[int]  # with the frames that hold nobody
    frames: NDArray[np.int64]  # [N]
    heads: NDArray[np.float64]  # [N, 3], metres
    seen: NDArray[np.uint8]  # [N, ⌈V / 8⌉], a bit per view


@dataclass(frozen=True, eq=False)
class Labels:
    """The file is read, and checked against the scene, when it is first asked for anything."""

    path: Path
    metres_per_unit: float
    views: Sequence[str]
    area: Area
    scene_frames: Sequence[int]

    def frames(self) -> Sequence[int]:
        return self._table.labelled

    def people(self, frame: int, views: Sequence[int]) -> People | None:
        table = self._table
        if frame not in table.labelled:
            return None
        rows = slice(table.frames.searchsorted(frame), table.frames.searchsorted(frame, "right"))
        seen = np.unpackbits(table.seen[rows], axis=1, bitorder="little").T[list(views)]
        return People(torch.tensor(table.heads[rows]), torch.tensor(seen, dtype=torch.bool))

    @cached_property
    def _table(self) -> _Table:
        with blaming(self.path, csv.Error):
            if self.path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"larger than {MAX_FILE_BYTES >> 30} GiB; label fewer frames")
            # Bytes that are not UTF-8 matter only in a column that we read, and fail there.
            with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                table = self._parse(Spreadsheet(file, ["frame", "x", "y"], ["z", "views"]))
            self._check(table)
        return table

    def _parse(self, sheet: Spreadsheet) -> _Table:
        bits = {_composed(name): 1 << view for view, name in enumerate(self.views)}
        width = math.ceil(len(bits) / 8)
        labelled, frames, heads, seen = set(), array("q"), array("d"), bytearray()
        all_blank = True
        for row in sheet.rows():
            frame = _frame_number(sheet, row.pop("frame"))
            labelled.add(frame)
            if not any(row.values()):
                continue
            frames.append(frame)
            for axis in "xyz":
                if axis == "z" and not row.get("z"):
                    heads.append(HEAD_HEIGHT)
                else:
                    heads.append(sheet.number(axis, row[axis]) * self.metres_per_unit)
            seen += _view_bits(sheet, row.get("views"), bits).to_bytes(width, "little")
            all_blank &= row.get("views") == ""
        if all_blank and len(frames) >= 10:
            raise ValueError("views: is blank, so no camera sees anybody; fill it in or remove it")
        order = np.argsort(frames, kind="stable")
        return _Table(
            ascending(labelled),
            np.asarray(frames)[order],
            np.asarray(heads).reshape(-1, 3)[order],
            np.asarray(seen).reshape(-1, width)[order],
        )

    def _check(self, table: _Table) -> None:
        if not overlap(table.labelled, self.scene_frames):
            raise ValueError(
                f"frame: none of its frames ({describe_numbers(table.labelled)}) is in the footage "
                f"({describe_numbers(self.scene_frames)})"
            )
        if not len(table.heads):
            return
        ground, cause = table.heads[:, :2], "are they in pixels, or not in the scene's units?"
        outside = np.linalg.norm(ground - ground.clip(self.area[:2], self.area[2:]), axis=1)
        if (distance := np.median(outside)) > max(MARGIN, *self.area.extent):
            raise ValueError(
                f"x, y: most people are {distance:,.0f} m or more off the area; {cause}"
            )
        crowd, spread = (
            np.unique(table.frames, return_counts=True)[1].max(),
            np.ptp(ground, 0).max(),
        )
        if crowd - 1 > MAX_DENSITY * spread**2:
            raise ValueError(f"x, y: {crowd} people stand within {spread:.2g} m; {cause}")
        if not HEAD_HEIGHTS[0] <= (height := np.median(table.heads[:, 2])) <= HEAD_HEIGHTS[1]:
            raise ValueError(
                f"z: the median is {height:,.4g} m, but z is the height of the head above the "
                "ground, positive, in the scene's units"
            )


def _composed(name: str) -> str:
    """One spelling for accents and spaces, which may be typed in several ways."""
    return unicodedata.normalize("NFKC", name.strip())


def _frame_number(sheet: Spreadsheet, text: str) -> int:
    # Digits skip the float, which would round a long number.
    number = int(text) if text.isdecimal() else sheet.number("frame", text)
    if number % 1 or not 0 <= number <= MAX_FRAME:
        raise sheet.error(f"frame must be a whole number from 0 up, got {text!r}")
    return int(number)


def _view_bits(sheet: Spreadsheet, cell: str | None, bits: dict[str, int]) -> int:
    if cell is None:
        return (1 << len(bits)) - 1
    names = {name.strip() for name in _composed(cell).split("|")} - {""}
    if unknown := names - bits.keys():
        raise sheet.error(f"views: no camera is named {min(unknown)!r}; join names with |")
    return sum(bits[name] for name in names)
