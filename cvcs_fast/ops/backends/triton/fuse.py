"""The two kernels that read features: the forward pass, and the gradients of pairs."""

import triton
import triton.language as tl

from .taps import UNSEEN, read_taps


@triton.jit
def _views_of(
    layer: tl.tensor, views: tl.tensor, REDUCE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """A layer's plane, as b·P + p, its first view and the end of its views."""
    per_layer = 1 if REDUCE == "none" else views
    first = layer * per_layer % views
    return layer * per_layer // views, first, first + per_layer


@triton.jit
def fuse_kernel(
    features: tl.tensor,
    sample_stride: tl.tensor,
    view_stride: tl.tensor,
    channel_stride: tl.tensor,
    row_stride: tl.tensor,
    pixel_stride: tl.tensor,
    views: tl.tensor,
    channels: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    planes: tl.tensor,
    cells: tl.tensor,
    position: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    winner: tl.tensor,
    READS: tl.constexpr,
    REDUCE: tl.constexpr,
    PLANAR: tl.constexpr,
    CELLS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """A program takes a block [CELLS, CHANNELS] of one layer of the output through the views."""
    program = tl.program_id(0).to(tl.int64)
    channel_blocks, cell_blocks = tl.cdiv(channels, CHANNELS), tl.cdiv(cells, CELLS)
    channel = program % channel_blocks * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    cell = program // channel_blocks % cell_blocks * CELLS + tl.arange(0, CELLS)[:, None]
    layer = program // channel_blocks // cell_blocks
    plane, view, end = _views_of(layer, views, REDUCE)

    fused = tl.zeros((CELLS, CHANNELS), weight.dtype.element_ty)
    best_view = tl.full((CELLS, CHANNELS), -1, tl.int32)
    while view < end:
        pair = (plane * views + view) * cells + cell
        x = tl.load(position + 2 * pair, cell < cells, UNSEEN)
        member, seen = x > UNSEEN, x >= -1
        if tl.max(x) > UNSEEN:
            y = tl.load(position + 2 * pair + 1, seen, 0.0)
            first = features + (plane // planes * sample_stride + view * view_stride)
            first += channel * channel_stride
            live = seen & (channel < channels)
            value, _, _ = read_taps(
                first, x, y, live, height, width, row_stride, pixel_stride, READS
            )
            value *= tl.load(weight + pair, member, 0.0)
            if REDUCE == "max":
                # Ties keep the earlier view, and NaN always wins.
                beats = member & ((best_view < 0) | (~(value <= fused) & (fused == fused)))
                fused = tl.where(beats, value, fused)
                best_view = tl.where(beats, view.to(tl.int32), best_view)
            else:
                fused += value
        view += 1

    exists = (cell < cells) & (channel < channels)
    interleaved = (layer * cells + cell) * channels + channel
    place = (layer * channels + channel) * cells + cell if PLANAR else interleaved
    tl.store(out + place, fused.to(out.dtype.element_ty), exists)
    if winner is not None:
        tl.store(winner + interleaved, best_view.to(tl.uint8), exists)


@triton.jit
def dot_kernel(
    features: tl.tensor,
    sample_stride: tl.tensor,
    view_stride: tl.tensor,
    channel_stride: tl.tensor,
    row_stride: tl.tensor,
    pixel_stride: tl.tensor,
    views: tl.tensor,
    channels: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    planes: tl.tensor,
    cells: tl.tensor,
    position: tl.tensor,
    grad: tl.tensor,
    winner: tl.tensor,
    gradient: tl.tensor,
    pixel_gradient: tl.tensor,
    READS: tl.constexpr,
    REDUCE: tl.constexpr,
    CELLS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Per pair, Σ over the channels that the view won of `grad` times the sample, or its slopes."""
    program, cell_blocks = tl.program_id(0).to(tl.int64), tl.cdiv(cells, CELLS)
    layer = program // cell_blocks
    cell = program % cell_blocks * CELLS + tl.arange(0, CELLS)[:, None]
    plane, view, end = _views_of(layer, views, REDUCE)

    while view < end:
        pair = (plane * views + view) * cells + cell
        x = tl.load(position + 2 * pair, cell < cells, UNSEEN)
        seen = x >= -1
        if tl.max(x) >= -1:
            y = tl.load(position + 2 * pair + 1, seen, 0.0)
            first = features + (plane // planes * sample_stride + view * view_stride)
            total = tl.zeros((CELLS, CHANNELS), x.dtype)
            total_x, total_y = total, total
            block = tl.full((), 0, tl.int64)
            while block * CHANNELS < channels:
                channel = block * CHANNELS + tl.arange(0, CHANNELS)[None, :]
                live = seen & (channel < channels)
                place = (layer * cells + cell) * channels + channel
                pixel_0 = first + channel * channel_stride
                value, by_x, by_y = read_taps(
                    pixel_0, x, y, live, height, width, row_stride, pixel_stride, READS
                )
                upstream = tl.load(grad + place, live, 0.0).to(x.dtype)
                if winner is not None:
                    live &= tl.load(winner + place, live, 0) == view.to(tl.uint8)
                total += tl.where(live, upstream * value, 0)
                total_x += tl.where(live, upstream * by_x, 0)
                total_y += tl.where(live, upstream * by_y, 0)
                block += 1
            if gradient is not None:
                tl.store(gradient + pair, tl.sum(total, 1)[:, None], seen)
            if pixel_gradient is not None:
                tl.store(pixel_gradient + 2 * pair, tl.sum(total_x, 1)[:, None], seen)
                tl.store(pixel_gradient + 2 * pair + 1, tl.sum(total_y, 1)[:, None], seen)
        view += 1
