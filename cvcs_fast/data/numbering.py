"""Frame numbers, held in little memory however long the footage is."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

MAX_FRAME = 2**63 - 1
MAX_LISTED = 10**7  # frames of one camera, unless they can be held as a range


class _Irregular(Sequence[int]):
    """Ascending numbers with gaps: 8 bytes each, and `in` by bisection."""

    def __init__(self, numbers: Iterable[int]) -> None:
        self._numbers = array("q", numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        found: Any = self._numbers[index]
        return _Irregular(found) if isinstance(index, slice) else found

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __contains__(self, number: Any) -> bool:
        index = bisect_left(self._numbers, number)
        return index < len(self) and self._numbers[index] == number


def ascending(numbers: Iterable[int]) -> Sequence[int]:
    """The distinct `numbers` in order: a range if they are evenly spaced."""
    ordered = sorted(set(numbers))
    if not ordered:
        return range(0)
    even = range(ordered[0], ordered[-1] + 1, ordered[1] - ordered[0] if len(ordered) > 1 else 1)
    return even if len(even) == len(ordered) and list(even) == ordered else _Irregular(ordered)


def union(parts: Iterable[Sequence[int]]) -> Sequence[int]:
    """The numbers of all the ascending `parts`. Ranges that touch are never spelled out."""
    merged: list[Sequence[int]] = []
    for part in sorted(filter(None, set(parts)), key=lambda part: part[0]):
        if merged and _unbroken(merged[-1]) and _unbroken(part) and part[0] <= merged[-1][-1] + 1:
            merged[-1] = range(merged[-1][0], max(merged[-1][-1], part[-1]) + 1)
        else:
            merged.append(part)
    if len(merged) == 1:
        return merged[0]
    require_listable(max(map(len, merged), default=0))
    return ascending(chain.from_iterable(merged))


def require_listable(count: float) -> None:
    if count > MAX_LISTED:
        raise ValueError(
            f"a camera spans {count:,.0f} frames, but the limit beside gaps, or for a folder with "
            f"an fps or an offset, is {MAX_LISTED:,}; is each fps right?"
        )


def between(numbers: Sequence[int], span: tuple[int, int] | None) -> Sequence[int]:
    """Those of the ascending `numbers` from the first of `span` to its last; with None, all."""
    first, last = span or (0, MAX_FRAME)
    return numbers[bisect_left(numbers, first) : bisect_left(numbers, last + 1)]


def _unbroken(numbers: Sequence[int]) -> bool:
    return numbers[-1] - numbers[0] + 1 == len(numbers)


def overlap(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two ascending sequences share a number."""
    fewer, more = sorted([first, second], key=len)
    return bool(fewer) and any(number in more for number in between(fewer, (more[0], more[-1])))


def describe_numbers(numbers: Sequence[int]) -> str:
    if len(numbers) <= 3:
        return ", ".join(map(str, numbers)) or "none"
    return f"{numbers[0]}, {numbers[1]}, ..., {numbers[-1]}"
