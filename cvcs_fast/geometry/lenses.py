"""Lens models, as maps of the normalised image point (x, y) = Xc.xy / Xc.z.

With s = x² + y², each lens scales the point by a radial gain g(s):

    opencv   (k1, k2, p1, p2, k3, k4, k5, k6)   (1 + k1·s + k2·s² + k3·s³) / (1 + k4·s + … + k6·s³)
    fisheye  (k1, k2, k3, k4)                   θ·(1 + k1·θ² + … + k4·θ⁸) / √s,  θ = atan √s
    tsai     (κ)                                the root of g + κ·s·g³ = 1

and "opencv" adds the tangential terms p1 and p2. Functions take a camera table [..., COLUMNS] and
points [..., N]. `lenses` names the models to evaluate; other cameras pass through undistorted.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from .table import DISTORTION, FISHEYE, FOLD, LENS, OPENCV, TSAI

TSAI_NEWTON_STEPS = 4  # reaches float64 precision for every gain above 0.2
_TINY = 1e-30  # keeps the gradient of a square root finite at 0


def _series(s: Tensor, terms: Sequence[Tensor]) -> Tensor:
    """1 + terms[0]·s + terms[1]·s² + …"""
    total = terms[-1] * s
    for term in reversed(terms[:-1]):
        total = (total + term) * s
    return 1 + total


def _opencv_gain(s: Tensor, k: Sequence[Tensor]) -> Tensor:
    return _series(s, (k[0], k[1], k[4])) / _series(s, k[5:])


def _fisheye_gain(s: Tensor, k: Sequence[Tensor]) -> Tensor:
    radius = s.clamp_min(_TINY).sqrt()
    angle = radius.atan()
    return angle * _series(angle * angle, k[:4]) / radius


def _tsai_gain(s: Tensor, k: Sequence[Tensor]) -> Tensor:
    # With g = 3 / (2 + h) the cubic reads h = √(m / (h + 3)). Newton's method on that form stays
    # well conditioned up to the fold, and needs no trigonometry and no case for the sign of κ.
    m = (4 + 27 * k[0] * s).clamp_min(_TINY)
    h = (m / (3 + (m / 3).sqrt())).sqrt()
    for _ in range(TSAI_NEWTON_STEPS):
        root = (m / (h + 3)).sqrt()
        h = h - (h - root) / (1 + root / (2 * h + 6))
    return 3 / (2 + h)


_GAINS = {OPENCV: _opencv_gain, FISHEYE: _fisheye_gain, TSAI: _tsai_gain}


def _radial_gain(table: Tensor, s: Tensor, lenses: Collection[int]) -> Tensor:
    gain = torch.ones_like(s)
    for lens in lenses:
        mine = table[..., LENS] == lens
        terms = torch.where(mine, table[..., DISTORTION], 0).split(1, -1)
        gain = torch.where(mine, _GAINS[lens](s, terms), gain)
    return gain


def distort(table: Tensor, x: Tensor, y: Tensor, lenses: Collection[int]) -> tuple[Tensor, Tensor]:
    """Where the lens puts the ideal points (x, y)."""
    if not lenses:
        return x, y
    s = x * x + y * y
    gain = _radial_gain(table, s, lenses)
    tangential = torch.where(table[..., LENS] == OPENCV, table[..., DISTORTION][..., 2:4], 0)
    p1, p2 = tangential.split(1, -1)
    gain = gain + 2 * (p1 * y + p2 * x)
    return x * gain + p2 * s, y * gain + p1 * s


def undistort(
    table: Tensor, x: Tensor, y: Tensor, lenses: Collection[int]
) -> tuple[Tensor, Tensor]:
    """The inverse of `distort`. A point past the lens's reach gets the outermost valid ray."""
    if not lenses:
        return x, y
    # The radial curve rises up to the fold, so a table of it can be read backwards.
    widest = table[..., FOLD].detach().sqrt().atan().clamp_max(math.radians(89.9))
    angles = widest * torch.linspace(0, 1 - 1e-6, 2048, dtype=x.dtype, device=x.device)
    radii = angles.tan()
    curve = radii * _radial_gain(table, radii * radii, lenses)

    def invert_radial(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        radius = (x * x + y * y).clamp_min(_TINY).sqrt()
        above = torch.searchsorted(curve, radius).clamp(1, curve.shape[-1] - 1)
        low, high = curve.gather(-1, above - 1), curve.gather(-1, above)
        steps = above - 1 + ((radius - low) / (high - low).clamp_min(_TINY)).clamp(0, 1)
        scale = (steps * angles[..., 1:2]).tan() / radius
        return x * scale, y * scale

    # Feeding the residual back removes the tangential terms and the table's own error.
    aim_x, aim_y = x, y
    for _ in range(5 if OPENCV in lenses else 1):
        got_x, got_y = distort(table, *invert_radial(aim_x, aim_y), lenses)
        aim_x, aim_y = aim_x + x - got_x, aim_y + y - got_y
    return invert_radial(aim_x, aim_y)


def _first_root(terms: np.ndarray) -> np.ndarray:
    """The least positive root of 1 + terms[0]·s + terms[1]·s² + …, or inf."""
    # In 1/s the polynomial is monic whatever its degree, so one companion matrix serves all.
    degree = terms.shape[-1]
    companion = np.zeros((*terms.shape, degree)) + np.eye(degree, k=-1)
    companion[..., 0, :] = -np.nan_to_num(terms)
    inverse_roots = np.linalg.eigvals(companion)
    positive = (inverse_roots.imag == 0) & (inverse_roots.real > 0)
    return 1 / np.where(positive, inverse_roots.real, 0).max(-1)


def _opencv_fold(k: np.ndarray) -> np.ndarray:
    # d/dr of r·N(s)/D(s) has the numerator Σ (1 + 2i - 2j)·N_i·D_j·s^(i+j).
    one = np.ones_like(k[..., :1])
    numerator, denominator = (np.append(one, k[..., at], -1) for at in ([0, 1, 4], [5, 6, 7]))
    slope = np.zeros_like(k[..., :7])
    for j in range(4):
        slope[..., j : j + 4] += (
            (1 + 2 * (np.arange(4) - j)) * numerator * denominator[..., j, None]
        )
    return np.minimum(_first_root(slope[..., 1:]), _first_root(k[..., 5:]))


def _fisheye_fold(k: np.ndarray) -> np.ndarray:
    angle = np.sqrt(_first_root(k[..., :4] * (3, 5, 7, 9)))
    return np.where(angle < math.pi / 2, np.tan(angle) ** 2, math.inf)


def _tsai_fold(k: np.ndarray) -> np.ndarray:
    return np.where(k[..., 0] < 0, -4 / (27 * k[..., 0]), math.inf)


_FOLDS = {OPENCV: _opencv_fold, FISHEYE: _fisheye_fold, TSAI: _tsai_fold}


@np.errstate(all="ignore")  # no root is a division by 0
def fold_limit(kind: np.ndarray, distortion: np.ndarray, lenses: Collection[int]) -> np.ndarray:
    """The s [...] at the first zero of the radial curve's derivative or denominator."""
    limit = np.full(kind.shape, math.inf)
    for lens in lenses:
        limit = np.where(kind == lens, _FOLDS[lens](distortion), limit)
    return limit
