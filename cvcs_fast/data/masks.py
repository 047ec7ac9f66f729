"""Images that mark, in black or by transparency, the part of a camera's pictures to ignore."""

import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .images import decode_unchanged, describe_size, same_shape


class Mask:
    """Held as one bit per pixel."""

    def __init__(self, path: Path, shapes: list[tuple[int, int]]) -> None:
        """The image must have the proportions of one of `shapes`, each (height, width)."""
        pixels = np.atleast_3d(decode_unchanged(path))
        level = pixels[..., :3].max(-1)
        if pixels.shape[-1] == 4:
            level = level * (pixels[..., 3] > pixels[..., 3].max() // 2)
        if not any(same_shape(level.shape, shape) for shape in shapes):
            raise ValueError(
                f"{path}: is {describe_size(level.shape)}, but must be shaped like the frames, "
                f"{describe_size(shapes[0])}"
            )
        keep = level > level.max() // 8  # clears JPEG's ringing, and suits masks of 0 and 1
        if not keep.any():
            raise ValueError(f"{path}: is all black or transparent; paint what to keep white")
        self.width, self.bits = keep.shape[1], np.packbits(keep, axis=1)

    def keep(self) -> NDArray[np.bool_]:
        """Read-only, since callers share it."""
        return _unpacked(self)


@functools.lru_cache(16)  # a sample asks for each of its views' masks several times
def _unpacked(mask: Mask) -> NDArray[np.bool_]:
    keep = np.unpackbits(mask.bits, axis=1, count=mask.width).view(np.bool_)
    keep.flags.writeable = False
    return keep
