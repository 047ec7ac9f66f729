"""The features' gradient as a gather over sorted pairs, as in csrc/cuda/splat.cu."""

import triton
import triton.language as tl

from .taps import UNSEEN, split


@triton.jit
def bucket_kernel(
    position: tl.tensor,
    keys: tl.tensor,
    pairs: tl.tensor,
    pixels: tl.tensor,
    planes: tl.tensor,
    views: tl.tensor,
    cells: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    READS: tl.constexpr,
    PAIRS: tl.constexpr,
) -> None:
    pair = tl.program_id(0) * PAIRS + tl.arange(0, PAIRS)
    x = tl.load(position + 2 * pair.to(tl.int64), pair < pairs, UNSEEN)
    y = tl.load(position + 2 * pair.to(tl.int64) + 1, pair < pairs, UNSEEN)
    slot = pair // (cells * views * planes) * views + pair // cells % views  # in [B, V]
    key = (slot * height + split(y, height, READS)[0]) * width + split(x, width, READS)[0]
    tl.store(keys + pair, tl.where(x >= -1, key, pixels), pair < pairs)


@triton.jit
def _weight_at(
    pixel: tl.tensor, position: tl.tensor, size: tl.tensor, READS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """What a sample gives to the pixel of its first tap or to the next, and whether it reads it."""
    first, share, has_next = split(position, size, READS)
    return tl.where(pixel == first, 1 - tl.abs(share), share), (pixel == first) | has_next


@triton.jit
def splat_kernel(
    grad: tl.tensor,
    winner: tl.tensor,
    position: tl.tensor,
    weight: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    out: tl.tensor,
    maps: tl.tensor,
    views: tl.tensor,
    channels: tl.tensor,
    cells: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    READS: tl.constexpr,
    REDUCED: tl.constexpr,
    PLANAR: tl.constexpr,
    PIXELS: tl.constexpr,
    PAIRS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """A program owns PIXELS pixels of a map, and sums blocks [PIXELS, PAIRS, CHANNELS]."""
    program, channel_blocks = tl.program_id(0), tl.cdiv(channels, CHANNELS)
    channel = program % channel_blocks * CHANNELS + tl.arange(0, CHANNELS)[None, None, :]
    # Rows go slowest: the top ones are far away and collect most pairs, so they should start first.
    run, slot = program // channel_blocks // maps, program // channel_blocks % maps
    pixel = run * PIXELS + tl.arange(0, PIXELS)[:, None, None]
    x, y, exists = pixel % width, pixel // width, pixel < height * width
    key = slot * height * width + pixel

    # The pairs that touch a pixel are two runs of the order: from the row above, and from its own.
    left = tl.where(x > 0, key - 1, key)
    above_start = tl.load(starts + left - width, exists & (y > 0), 0).to(tl.int32)
    above_count = tl.load(starts + key + 1 - width, exists & (y > 0), 0).to(tl.int32) - above_start
    own_start = tl.load(starts + left, exists, 0).to(tl.int32)
    count = above_count + (tl.load(starts + key + 1, exists, 0).to(tl.int32) - own_start)

    sums = tl.zeros((PIXELS, PAIRS, CHANNELS), position.dtype.element_ty)
    done, most = 0, tl.max(count)
    while done < most:
        entry = done + tl.arange(0, PAIRS)[None, :, None]
        listed = entry < count
        place = tl.where(
            entry < above_count, above_start + entry, own_start + (entry - above_count)
        )
        pair = tl.load(order + place, listed, 0)
        across, hits_x = _weight_at(x, tl.load(position + 2 * pair, listed, 0.0), width, READS)
        down, hits_y = _weight_at(y, tl.load(position + 2 * pair + 1, listed, 0.0), height, READS)
        listed &= hits_x & hits_y
        share = across * down
        if weight is not None:
            share *= tl.load(weight + pair, listed, 0.0)

        cell = pair.to(tl.int32)
        if REDUCED:
            cell = cell // (cells * views) * cells + cell % cells
        source, live = cell.to(tl.int64) * channels + channel, listed & (channel < channels)
        value = share * tl.load(grad + source, live, 0.0).to(share.dtype)
        if winner is not None:
            value = tl.where(
                tl.load(winner + source, live, 0) == (slot % views).to(tl.uint8), value, 0
            )
        sums += value
        done += PAIRS

    if PLANAR:
        target = (slot.to(tl.int64) * channels + channel) * (height * width) + pixel
    else:
        target = key.to(tl.int64) * channels + channel
    total = tl.sum(sums, 1)[:, None, :].to(out.dtype.element_ty)
    tl.store(out + target, total, exists & (channel < channels))
