"""Turns a user's calibration into a camera table, refusing what cannot be a real camera."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .arrays import (
    ArrayLike,
    as_float64,
    common_device,
    common_shape,
    on_host,
    require,
    require_finite,
)
from .lenses import fold_limit
from .table import FISHEYE, LENSES, TSAI

_ROTATION_TOLERANCE = 0.02  # lets through a rotation typed to two decimals


def as_vectors(name: str, value: ArrayLike) -> Tensor:
    """Vectors [..., n], also from OpenCV's columns [..., n, 1]."""
    vectors = as_float64(name, value)
    return vectors.squeeze(-1) if vectors.ndim >= 2 else vectors


def drop_row_axes(vectors: dict[str, Tensor], **others: Sequence[int]) -> list[Tensor]:
    """Vectors [..., n] from OpenCV's rows [..., 1, n], given the other arguments' camera axes.

    [N, 1, n] could also be [B, V, n] with one view. It is read as rows if the rest has N views.
    """
    vectors = {name: v.squeeze(2) if v.ndim == 4 else v for name, v in vectors.items()}
    doubtful = [name for name, v in vectors.items() if v.ndim == 3 and v.shape[1] == 1]
    sure = {name: v.shape[:-1] for name, v in vectors.items() if name not in doubtful}
    shape = common_shape(**others, **sure)
    for name in doubtful:
        count = len(vectors[name])
        if shape == (count, count) and count > 1:
            raise _ambiguous(name, count)
        if shape[-1:] == (count,):
            vectors[name] = vectors[name].squeeze(1)
    return list(vectors.values())


def _ambiguous(name: str, count: int) -> ValueError:
    return ValueError(
        f"{name} has leading axes [{count}, 1], which could mean per sample or per view; "
        "give it the axes [V] or [B, V]"
    )


def _distortion_terms(distortion: ArrayLike | None) -> Tensor:
    """Coefficients padded to [..., 8]. In a list, each camera may have its own number, or None."""
    if distortion is None:
        return torch.zeros(8, dtype=torch.float64)
    if isinstance(distortion, list | tuple) and any(_is_camera_entry(d) for d in distortion):
        terms = as_float64("distortion", [_distortion_terms(entry) for entry in distortion])
    else:
        terms = as_vectors("distortion", distortion)
    if terms.ndim == 2:  # one row serves any number of cameras
        terms = terms.squeeze(0)
    if terms.ndim == 0 or terms.shape[-1] not in (4, 5, 8, 12, 14):
        raise ValueError(f"distortion must have shape [..., 4, 5 or 8], got {list(terms.shape)}")
    # OpenCV returns 14 terms for its 8-term model.
    if terms.shape[-1] > 8:
        message = "distortion must have no thin-prism or tilt terms (those after the eighth)"
        require((terms[..., 8:] == 0).all(-1), message, terms)
    return F.pad(terms, (0, 8 - terms.shape[-1]))


def _is_camera_entry(item: object) -> bool:
    """Whether an item of a distortion list holds a camera's terms rather than one number."""
    if isinstance(item, Tensor | np.ndarray):
        return sum(item.shape) > item.ndim
    if isinstance(item, list | tuple):
        return len(item) > 1 or any(_is_camera_entry(inner) for inner in item)
    return item is None


def _lens_indices(lens: str | Sequence[object]) -> Tensor:
    names = np.array(lens, dtype=object)
    for name in names.flat:
        if name not in LENSES:
            raise ValueError(f"lens must be one of {LENSES}, got {name!r}")
    return as_float64("lens", np.reshape([LENSES.index(n) for n in names.flat], names.shape))


def _check_intrinsics(K: np.ndarray) -> None:
    last_row = K[..., 2, :]
    message = "the last row of K must be (0, 0, 1) (is K transposed?)"
    require((abs(last_row - (0, 0, 1)) < 1e-6).all(-1), message, last_row)
    focal = K[..., :2, :2]
    regular = abs(np.linalg.det(focal)) > 1e-9 * np.square(focal).sum((-2, -1))
    require(regular, "K must not be singular", K)


def _check_rotation(R: np.ndarray) -> None:
    error = abs(R @ R.swapaxes(-2, -1) - np.eye(3)).max((-2, -1))
    message = "R must be a rotation or a reflection, not singular, scaled or sheared"
    require(error < _ROTATION_TOLERANCE, message, R)


def check_image_size(size: np.ndarray) -> None:
    whole = ((size >= 1) & (size == size.round()) & np.isfinite(size)).all(-1)
    require(whole, "image_size must be positive whole numbers (height, width)", size)


def _check_principal_point(K: np.ndarray, size: np.ndarray) -> None:
    centre, size = np.broadcast_arrays(K[..., :2, 2], size)  # (cx, cy) and (height, width)
    values = np.concatenate([centre, size], -1)
    advice = "(pass cropped=True if the image is a crop); as (cx, cy, height, width)"

    def off_centre(extent: np.ndarray) -> np.ndarray:  # 0 in the middle, 0.5 at an edge
        return (np.maximum(abs(centre + 0.5 - extent / 2) - 1, 0) / extent).max(-1)  # 1 px slack

    normalised = ((abs(centre) <= 1) & (size > 8)).all(-1)
    require(~normalised, f"K must be in pixels, but looks normalised {advice}", values)
    # Real principal points stray far (a third of the width in PETS2009), so only a size that
    # fits much better the other way round counts as swapped.
    as_given, as_swapped = off_centre(size[..., ::-1]), off_centre(size)
    message = f"image_size must be (height, width), but K says that it is swapped {advice}"
    require(as_given <= 0.08 + 1.25 * as_swapped, message, values)
    message = f"image_size must be the size that K was calibrated at, around (cx, cy) {advice}"
    # A K that was scaled to a half or less, with the size left as it was.
    shrunk = (centre + 1.5 < 0.28 * size[..., ::-1]).all(-1)
    require((as_given < 0.45) & ~shrunk, message, values)


def _check_lenses(kind: np.ndarray, terms: np.ndarray, learned: bool) -> tuple[int, ...]:
    """Returns the lens models that move any point."""
    require_finite(distortion=terms)
    moves = terms.any(-1) | (kind == FISHEYE) | learned
    lenses = tuple(sorted(set(map(int, kind[moves].tolist()))))
    for index, count in (FISHEYE, 4), (TSAI, 1):
        if index in lenses:
            message = f"distortion of a {LENSES[index]} lens must be 0 after term {count}"
            require((kind != index) | ~terms[..., count:].any(-1), message, terms)
    return lenses


@np.errstate(all="ignore")  # absurd values overflow on their way to being refused
def _check(
    K: np.ndarray,
    R: np.ndarray,
    t: np.ndarray,
    size: np.ndarray,
    sign: np.ndarray,
    *,
    cropped: bool,
) -> None:
    require_finite(K=K, R=R, t=t)
    require(abs(sign) == 1, "depth_sign must be 1 or -1", sign)
    check_image_size(size)
    _check_intrinsics(K)
    _check_rotation(R)
    if not cropped:
        _check_principal_point(K, size)


def build_table(
    K: ArrayLike,
    R: ArrayLike,
    t: ArrayLike,
    image_size: ArrayLike,
    distortion: ArrayLike | None,
    depth_sign: ArrayLike,
    lens: str | Sequence[object],
    cropped: bool,
) -> tuple[Tensor, tuple[int, ...]]:
    """The table [..., COLUMNS], and the lens models in it that move any point."""
    K, R = as_float64("K", K, 3, 3), as_float64("R", R, 3, 3)
    arguments = (
        K,
        R,
        as_float64("t", as_vectors("t", t), 3),
        as_float64("image_size", image_size, 2),
        _distortion_terms(distortion),
        as_float64("depth_sign", depth_sign),
        _lens_indices(lens),
    )
    device = common_device(*arguments)
    K, R, t, size, terms, sign, kind = (argument.to(device) for argument in arguments)
    axes = {
        "K": K.shape[:-2],
        "R": R.shape[:-2],
        "image_size": size.shape[:-1],
        "depth_sign": sign.shape,
        "lens": kind.shape,
    }
    t, terms = drop_row_axes({"t": t, "distortion": terms}, **axes)
    shape = common_shape(**axes, t=t.shape[:-1], distortion=terms.shape[:-1])
    if common_shape(R=axes["R"], t=t.shape[:-1]) == (*shape[-1:], 1) != shape:
        raise _ambiguous("the pose", shape[-1])
    kind, terms = kind.expand(shape), terms.expand(*shape, 8)

    lens_values = on_host(kind), on_host(terms)
    _check(*map(on_host, (K, R, t, size, sign)), cropped=cropped)
    lenses = _check_lenses(*lens_values, terms.requires_grad)
    sign = sign[..., None]
    columns = (
        R.flatten(-2) * sign,
        t * sign,
        K.flatten(-2)[..., :6],
        terms,
        torch.from_numpy(fold_limit(*lens_values, lenses)[..., None]).to(device),
        kind[..., None],
        size,
    )
    return torch.cat([part.expand(*shape, part.shape[-1]) for part in columns], -1), lenses
