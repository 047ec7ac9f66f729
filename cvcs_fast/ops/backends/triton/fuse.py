"""The two kernels that read features: the forward pass and the gradient of the weights."""

import triton
import triton.language as tl

from .geometry import sample


@triton.jit
def fuse_kernel(
    features: tl.tensor,
    sample_stride: tl.tensor,
    view_stride: tl.tensor,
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
    per_layer = 1 if REDUCE == "none" else views
    plane = layer * per_layer // views  # b·P + p
    view = layer * per_layer % views
    end = view + per_layer

    fused = tl.zeros((CELLS, CHANNELS), weight.dtype.element_ty)
    best_view = tl.full((CELLS, CHANNELS), -1, tl.int32)
    while view < end:
        pair = (plane * views + view) * cells + cell
        x = tl.load(position + 2 * pair, cell < cells, -1.0)
        seen = x >= 0
        if tl.max(x) >= 0:
            y = tl.load(position + 2 * pair + 1, seen, 0.0)
            first = features + (plane // planes * sample_stride + view * view_stride) + channel
            live = seen & (channel < channels)
            value = sample(first, x, y, live, height, width, row_stride, pixel_stride)
            value *= tl.load(weight + pair, seen, 0.0)
            if REDUCE == "max":
                # Ties keep the earlier view, and NaN always wins.
                beats = seen & ((best_view < 0) | (~(value <= fused) & (fused == fused)))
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
    CELLS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Per pair, Σ over the channels that the view won of `grad` times the sampled features."""
    program, cell_blocks = tl.program_id(0).to(tl.int64), tl.cdiv(cells, CELLS)
    plane = program // cell_blocks
    cell = program % cell_blocks * CELLS + tl.arange(0, CELLS)[:, None]

    view = tl.full((), 0, tl.int64)
    while view < views:
        pair = (plane * views + view) * cells + cell
        x = tl.load(position + 2 * pair, cell < cells, -1.0)
        seen = x >= 0
        if tl.max(x) >= 0:
            y = tl.load(position + 2 * pair + 1, seen, 0.0)
            first = features + (plane // planes * sample_stride + view * view_stride)
            total = tl.zeros((CELLS, CHANNELS), x.dtype)
            block = 0
            while block * CHANNELS < channels:
                channel = block * CHANNELS + tl.arange(0, CHANNELS)[None, :]
                live = seen & (channel < channels)
                place = (plane * cells + cell) * channels + channel
                value = sample(first + channel, x, y, live, height, width, row_stride, pixel_stride)
                value *= tl.load(grad + place, live, 0.0).to(x.dtype)
                if winner is not None:
                    value = tl.where(
                        tl.load(winner + place, live, 0) == view.to(tl.uint8), value, 0
                    )
                total += value
                block += 1
            tl.store(gradient + pair, tl.sum(total, 1)[:, None], seen)
        view += 1
