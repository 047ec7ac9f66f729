"""NCHW to channels-last."""

import triton
import triton.language as tl


@triton.jit
def interleave_kernel(
    maps: tl.tensor, out: tl.tensor, channels: tl.tensor, pixels: tl.tensor, SIDE: tl.constexpr
) -> None:
    program = tl.program_id(0).to(tl.int64)
    deep, across = tl.cdiv(channels, SIDE), tl.cdiv(pixels, SIDE)
    channel = program % deep * SIDE + tl.arange(0, SIDE)[:, None]
    pixel = program // deep % across * SIDE + tl.arange(0, SIDE)[None, :]
    first = program // deep // across * channels * pixels
    exists = (channel < channels) & (pixel < pixels)
    square = tl.load(maps + first + channel * pixels + pixel, exists)
    tl.store(out + first + pixel * channels + channel, square, exists)
