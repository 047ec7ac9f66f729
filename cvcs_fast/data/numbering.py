"""Frame numbers, held in little memory however long the footage is."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

MAX_FRAME = 2**63 - 1


class _Irregular(Sequence[int]):
    """Ascending numbers with gaps: 8 bytes each, and `in` by bisection."""

    def __init__(self, numbers: Iterable[int]) -> None:
        self._numbers = array("q", numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        return self._numbers[index]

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
