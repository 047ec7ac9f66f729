"""Cutting a grid into windows that decode to what the whole grid would."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from ..geometry import GroundGrid
from ..geometry.grid import grid_of

Window = tuple[slice, slice]  # rows and columns


class Tile(NamedTuple):
    core: Window  # of the grid: the cells that it answers for
    padded: Window  # those, and all that can change them

    @property
    def core_in_padded(self) -> Window:
        rows, columns = (
            slice(inner.start - outer.start, inner.stop - outer.start)
            for inner, outer in zip(self.core, self.padded, strict=True)
        )
        return rows, columns


def windows(shape: tuple[int, int], side: int) -> Iterator[Window]:
    """As few as cover `shape` with sides of at most `side`, all much the same size."""

    def cut(length: int) -> list[slice]:
        parts = -(-length // side)
        return [slice(n * length // parts, (n + 1) * length // parts) for n in range(parts)]

    return itertools.product(cut(shape[0]), cut(shape[1]))


def part_of(grid: GroundGrid, window: Window) -> GroundGrid:
    rows, columns = window
    basis = grid.basis.clone()
    basis[0] += rows.start * basis[1] + columns.start * basis[2]
    return grid_of(basis, (rows.stop - rows.start, columns.stop - columns.start))


def tiles_over(wanted: Tensor, side: int, reach: int) -> list[Tile]:
    """Tiles that hold every True cell of `wanted` [h, w], for a decoder that sees `reach` cells."""
    tiles = []
    for window in windows((wanted.shape[0], wanted.shape[1]), side):
        if not wanted[window].any():
            continue
        core, padded = [], []
        for axis, span in enumerate(window):
            used = wanted[window].any(1 - axis).nonzero()[:, 0] + span.start
            first, stop = int(used[0]), int(used[-1]) + 1
            core.append(slice(first, stop))
            padded.append(slice(max(first - reach, 0), min(stop + reach, wanted.shape[axis])))
        tiles.append(Tile((core[0], core[1]), (padded[0], padded[1])))
    return tiles
