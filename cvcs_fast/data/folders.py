"""Folders in which each image's name holds its frame number."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..runtime.files import File
from .images import IMAGE_SUFFIXES, frame_size, same_shape
from .numbering import MAX_FRAME, ascending
from .scene import UnreadableFrame

_MAX_STRAYS = 16  # each is decoded when the folder is opened
_DIGITS = re.compile("([0-9]+)")


class NumberedImages(Mapping[int, Path]):
    """A folder's images, if any, by the number that varies among their names, ascending.

    Hidden files, other types and the odd image that is unlike the rest are ignored. Only names that
    break the pattern are stored.
    """

    def __init__(self, folder: File) -> None:
        self.folder = Path(folder)
        names, self._pattern = _names_by_number(self.folder)
        self.numbers = ascending(names)
        self._exceptions = {n: name for n, name in names.items() if name != self._pattern % n}

    def __getitem__(self, number: int) -> Path:
        if number not in self.numbers:
            raise KeyError(number)
        return self.folder / self._exceptions.get(number, self._pattern % number)

    def __iter__(self) -> Iterator[int]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)


def _commonest_series(folder: Path) -> list[list[str]]:
    """The image names that differ only in their digits, each split as text, digits, text, …"""
    series = defaultdict(list)
    for name in os.listdir(folder):
        pieces = _DIGITS.split(name)
        ending, _, suffix = pieces[-1].rpartition(".")
        if len(pieces) > 1 and name[0] != "." and suffix.lower() in IMAGE_SUFFIXES:
            series["/".join([*pieces[:-1:2], ending]).lower()].append(pieces)
    commonest, rival, *_ = sorted([*series.values(), [], []], key=len, reverse=True)
    if 2 * len(rival) > len(commonest):
        examples = " and ".join(sorted("".join(min(names)) for names in (commonest, rival)))
        raise ValueError(f"{folder}: holds two series of images, like {examples}; keep one")
    return commonest


def _without_strays(folder: Path, series: list[list[str]]) -> list[list[str]]:
    """Less the few images, such as screenshots, that differ from the rest in type and in shape."""
    types = defaultdict(list)
    for pieces in series:
        types[pieces[-1].lower()].append(pieces)
    usual, *others = sorted(types.values(), key=len, reverse=True) or [[]]
    odd = [pieces for names in others for pieces in names]
    if not 0 < len(odd) <= min(len(usual) - 1, _MAX_STRAYS):
        return series
    size = _size(folder, sorted(usual))
    for pieces in odd:
        if not (size and (own := _size(folder, [pieces]))) or same_shape(own, size):
            usual.append(pieces)
    return usual


def _size(folder: Path, series: list[list[str]]) -> tuple[int, int] | None:
    try:
        return frame_size(folder / "".join(pieces) for pieces in series)
    except UnreadableFrame:
        return None


def _names_by_number(folder: Path) -> tuple[dict[int, str], str]:
    """The frames' file names, and a %-pattern that gives the first one from its number."""
    series = _without_strays(folder, _commonest_series(folder))
    if not series:
        return {}, "%d"
    first = min(series)
    places = range(1, len(first), 2)
    varying = [at for at in places if any(pieces[at] != first[at] for pieces in series)]
    place = (varying or places)[-1]
    names: dict[int, str] = {}
    for pieces in series:
        number, name = int(pieces[place]), "".join(pieces)
        if names.setdefault(number, name) != name:
            both = " and ".join(sorted([names[number], name]))
            raise ValueError(f"{folder}: {both} both claim to be frame {number}; keep one")
    if len(varying) > 1 or max(names) > MAX_FRAME:
        raise ValueError(
            f"{folder}: cannot tell the frame number in names like {''.join(first)}; "
            "exactly one number, of up to 18 digits, must differ from name to name"
        )
    before, after = ("".join(p).replace("%", "%%") for p in (first[:place], first[place + 1 :]))
    return names, f"{before}%0{min(len(pieces[place]) for pieces in series)}d{after}"
