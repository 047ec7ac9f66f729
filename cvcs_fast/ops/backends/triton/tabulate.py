"""Positions, weights and their gradients per pair. The Triton twin of csrc/selection.h."""

import triton
import triton.language as tl

from .geometry import COLUMNS, locate, sample


@triton.jit
def tabulate_kernel(
    cameras: tl.tensor,
    basis: tl.tensor,
    scores: tl.tensor,
    weights: tl.tensor,
    view_mask: tl.tensor,
    position_table: tl.tensor,
    weight_table: tl.tensor,
    gradient_table: tl.tensor,  # arrives holding the gradient of `weight_table`
    planes: tl.tensor,
    views: tl.tensor,
    ordinary_views: tl.tensor,
    cells: tl.tensor,
    grid_width: tl.tensor,
    score_height: tl.tensor,
    score_width: tl.tensor,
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
    x, y, seen = locate(
        cameras + (slot if CAMERAS_PER_SAMPLE else camera) * COLUMNS,
        basis + (plane if BASIS_PER_SAMPLE else plane % planes) * 9,
        (cell // grid_width).to(real),
        (cell % grid_width).to(real),
    )
    seen &= exists
    if view_mask is not None:
        seen &= tl.load(view_mask + slot) != 0
    ordinary = seen & (view < ordinary_views)
    count = tl.sum(ordinary.to(tl.int32), 0)[None, :]
    member = seen & (count > 0)
    x, y = tl.where(member, x, -1), tl.where(member, y, -1)
    share = 1 / tl.maximum(count, 1).to(real) if MEAN else 1

    if scores is not None:
        first = scores + slot * score_height * score_width
        score = sample(first, x, y, member, score_height, score_width, score_width, 1)
        least = tl.min(tl.where(ordinary, score, float("inf")), 0)[None, :]
        gap = tl.where(member, score - least, 0)
        closeness = tl.exp(-gap * gap)
        total = tl.sum(tl.where(ordinary, closeness, 0), 0)[None, :]
        weight = tl.where(member, closeness / total, 0)
    elif weights is not None:
        weight = tl.load(weights + pair, member, 0.0)
    else:
        weight = member.to(real)

    if position_table is not None:
        tl.store(position_table + 2 * pair, x, exists)
        tl.store(position_table + 2 * pair + 1, y, exists)
    if weight_table is not None:
        tl.store(weight_table + pair, weight * share, exists)
    if gradient_table is not None:
        gradient = tl.load(gradient_table + pair, member, 0.0) * share
        if scores is not None:
            # Noise views are not in the softmax's denominator.
            gradient -= tl.where(ordinary, tl.sum(weight * gradient, 0)[None, :], 0)
            gradient = tl.where(member, -2 * gap * weight * gradient, 0)
            nearest = tl.min(tl.where(ordinary & (gap == 0), view, VIEWS), 0)[None, :]
            gradient -= tl.where(view == nearest, tl.sum(gradient, 0)[None, :], 0)
        tl.debug_barrier()  # in place, and several threads may have loaded the same entry
        tl.store(gradient_table + pair, gradient, exists)
