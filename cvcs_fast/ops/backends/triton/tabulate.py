"""Positions, weights and their gradients per pair. The Triton twin of csrc/selection.h."""

import triton
import triton.language as tl

from .geometry import COLUMNS, project, warp
from .taps import BLANK, UNSEEN, place, read_taps


@triton.jit
def tabulate_kernel(
    coordinates: tl.tensor,
    basis: tl.tensor,
    scores: tl.tensor,
    weights: tl.tensor,
    view_mask: tl.tensor,
    position_table: tl.tensor,
    weight_table: tl.tensor,
    gradient_table: tl.tensor,  # arrives holding the gradient of `weight_table`
    coordinate_table: tl.tensor,  # arrives holding the unweighted gradient in feature pixels
    planes: tl.tensor,
    views: tl.tensor,
    ordinary_views: tl.tensor,
    cells: tl.tensor,
    grid_width: tl.tensor,
    score_height: tl.tensor,
    score_width: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    SOURCE: tl.constexpr,
    MODE: tl.constexpr,
    PADDING: tl.constexpr,
    ALIGN: tl.constexpr,
    SPREADS_NAN: tl.constexpr,
    CAMERAS_PER_SAMPLE: tl.constexpr,
    BASIS_PER_SAMPLE: tl.constexpr,
    MEAN: tl.constexpr,
    DOUBLE: tl.constexpr,
    VIEWS: tl.constexpr,
    CELLS: tl.constexpr,
) -> None:
    """A program takes all views of CELLS cells of one plane, as a block [VIEWS, CELLS]."""
    real: tl.constexpr = tl.float64 if DOUBLE else tl.float32
    program, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(cells, CELLS)
    plane = program // blocks  # b·P + p
    cell = program % blocks * CELLS + tl.arange(0, CELLS)[None, :]
    view = tl.arange(0, VIEWS)[:, None]
    exists = (view < views) & (cell < cells)
    pair = (plane * views + view) * cells + cell

    camera = tl.minimum(view, views - 1)
    slot = plane // planes * views + camera  # in [B, V]
    row, column = (cell // grid_width).to(real), (cell % grid_width).to(real)
    present = exists  # whether the view takes part, if it is not dropped as noise
    if SOURCE == "cameras":
        x, y, seen = project(
            coordinates + (slot if CAMERAS_PER_SAMPLE else camera) * COLUMNS,
            basis + (plane if BASIS_PER_SAMPLE else plane % planes) * 9,
            row,
            column,
        )
        present &= seen
    else:
        if SOURCE == "homographies":
            given_x, given_y = warp(coordinates + (plane * views + camera) * 9, row, column)
        else:
            given_x = tl.load(coordinates + 2 * pair, exists, UNSEEN)
            given_y = tl.load(coordinates + 2 * pair + 1, exists, UNSEEN)
        x, slope_x = place(given_x, width, SOURCE, MODE, PADDING, ALIGN)
        y, slope_y = place(given_y, height, SOURCE, MODE, PADDING, ALIGN)
        if SOURCE == "fractions":
            x, y, seen = given_x, given_y, given_x >= -1
            present &= seen
        else:
            low: tl.constexpr = 0 if MODE == "nearest" else -1
            seen = (x >= low) & (x < width) & (y >= low) & (y < height)

    if view_mask is not None:
        present &= tl.load(view_mask + slot) != 0
    ordinary = present & (view < ordinary_views)
    count = tl.sum(ordinary.to(tl.int32), 0)[None, :]
    member = present & (count > 0)
    seen &= member
    share = 1 / tl.maximum(count, 1).to(real) if MEAN else 1
    spoiled = member & ((x - x) + (y - y) != 0)
    x, y = tl.where(seen, x, tl.where(member, BLANK, UNSEEN)), tl.where(seen, y, UNSEEN)

    if scores is not None:
        first = scores + slot * score_height * score_width
        score, _, _ = read_taps(
            first, x, y, member, score_height, score_width, score_width, 1, "fractions"
        )
        least = tl.min(tl.where(ordinary, score, float("inf")), 0)[None, :]
        gap = tl.where(member, score - least, 0)
        closeness = tl.exp(-gap * gap)
        total = tl.sum(tl.where(ordinary, closeness, 0), 0)[None, :]
        weight = tl.where(member, closeness / total, 0)
    elif weights is not None:
        weight = tl.load(weights + pair, member, 0.0)
    else:
        weight = member.to(real)
    if SPREADS_NAN:
        weight = tl.where(spoiled, float("nan"), weight)

    if position_table is not None:
        tl.store(position_table + 2 * pair, x, exists)
        tl.store(position_table + 2 * pair + 1, y, exists)
    if weight_table is not None:
        tl.store(weight_table + pair, weight * share, exists)
    if gradient_table is not None:
        gradient = tl.load(gradient_table + pair, seen, 0.0) * share
        if scores is not None:
            # Noise views are not in the softmax's denominator.
            gradient -= tl.where(ordinary, tl.sum(weight * gradient, 0)[None, :], 0)
            gradient = tl.where(member, -2 * gap * weight * gradient, 0)
            nearest = tl.min(tl.where(ordinary & (gap == 0), view, VIEWS), 0)[None, :]
            gradient -= tl.where(view == nearest, tl.sum(gradient, 0)[None, :], 0)
        tl.debug_barrier()  # in place, and several threads may have loaded the same entry
        tl.store(gradient_table + pair, gradient, exists)
    if coordinate_table is not None:
        by_x = tl.load(coordinate_table + 2 * pair, seen, 0.0) * slope_x * (weight * share)
        by_y = tl.load(coordinate_table + 2 * pair + 1, seen, 0.0) * slope_y * (weight * share)
        tl.debug_barrier()
        tl.store(coordinate_table + 2 * pair, tl.where(seen & (slope_x != 0), by_x, 0), exists)
        tl.store(coordinate_table + 2 * pair + 1, tl.where(seen & (slope_y != 0), by_y, 0), exists)
