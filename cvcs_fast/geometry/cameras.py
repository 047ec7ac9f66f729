"""Calibrated cameras."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .arrays import (
    ArrayLike,
    Destination,
    as_float64,
    common_device,
    common_shape,
    move,
    on_host,
    require,
    require_finite,
)
from .construction import as_vectors, build_table, check_image_size, drop_row_axes
from .lenses import undistort
from .projection import project
from .table import DISTORTION, IMAGE_SIZE, INTRINSICS, LENS, LENSES, ROTATION, TRANSLATION


class Cameras:
    """One camera `[]`, a rig `[V]` or a batch of rigs `[B, V]`, with `Xc = R·Xw + t` in metres.

    Immutable, and always float64. Arguments may be tensors, arrays or lists; each is either shared
    by all cameras or given per camera. Values are checked here, once, which may synchronise.

    Args:
        K: intrinsics [..., 3, 3] in pixels, pixel centres being integers. Skew is honoured.
        R: rotation [..., 3, 3]; its determinant may be -1.
        t: translation [..., 3].
        image_size: (height, width) [..., 2] that K refers to.
        distortion: [..., 4, 5 or 8] in OpenCV's order. A Tsai lens takes (kappa1·focal², 0, 0, 0).
        depth_sign: -1 where visible points have negative `Xc.z`. It is folded into R and t.
        lens: "opencv", "fisheye" or "tsai".
        cropped: the image is a crop, so its principal point may lie anywhere.
    """

    table: Tensor  # [..., COLUMNS], laid out as in table.py
    active_lenses: tuple[int, ...]  # a superset of the lens models that move any point

    def __init__(
        self,
        K: ArrayLike,
        R: ArrayLike,
        t: ArrayLike,
        image_size: ArrayLike,
        distortion: ArrayLike | None = None,
        *,
        depth_sign: ArrayLike = 1,
        lens: str | Sequence[Any] = "opencv",
        cropped: bool = False,
    ) -> None:
        self.table, self.active_lenses = build_table(
            K, R, t, image_size, distortion, depth_sign, lens, cropped
        )

    @classmethod
    def from_opencv(
        cls,
        K: ArrayLike,
        rvec: ArrayLike,
        tvec: ArrayLike,
        image_size: ArrayLike,
        distortion: ArrayLike | None = None,
        *,
        depth_sign: ArrayLike = 1,
        lens: str | Sequence[Any] = "opencv",
        cropped: bool = False,
    ) -> Cameras:
        """From what `cv2.calibrateCamera` and `cv2.solvePnP` return; `rvec` is axis-angle."""
        K = as_float64("K", K, 3, 3)
        pose = {"rvec": rvec, "tvec": tvec}
        vectors = {name: as_float64(name, as_vectors(name, pose[name]), 3) for name in pose}
        rvec, tvec = drop_row_axes(vectors, K=K.shape[:-2])
        require_finite(rvec=rvec, tvec=tvec)
        R = _rotation(rvec)
        return cls(
            K, R, tvec, image_size, distortion, depth_sign=depth_sign, lens=lens, cropped=cropped
        )

    @classmethod
    def from_projection(
        cls,
        P: ArrayLike,
        image_size: ArrayLike,
        *,
        depth_sign: ArrayLike = 1,
        cropped: bool = False,
    ) -> Cameras:
        """From `P = K·[R | t]` [..., 3, 4] at any positive scale."""
        P = as_float64("P", P, 3, 4)
        require_finite(P=P)
        # An RQ decomposition, as the QR of the matrix with its rows reversed.
        Q, U = torch.linalg.qr(P[..., :3].flip(-2).mT)
        K, R = U.mT.flip(-2, -1), Q.mT.flip(-2)
        diagonal = K.diagonal(dim1=-2, dim2=-1)
        regular = diagonal.abs().amin(-1) > 1e-12 * diagonal.abs().amax(-1)
        require(regular, "the first three columns of P must not be singular", P)
        K, R = K * diagonal.sign()[..., None, :], R * diagonal.sign()[..., None]
        t = torch.linalg.solve_triangular(K, P[..., 3:], upper=True)
        return cls(K / K[..., 2:, 2:], R, t, image_size, depth_sign=depth_sign, cropped=cropped)

    @classmethod
    def from_tsai(
        cls,
        *,
        focal: float,
        kappa1: float,
        center: tuple[float, float],
        pixel_pitch: tuple[float, float],
        sx: float,
        angles: tuple[float, float, float],
        t: ArrayLike,
        image_size: ArrayLike,
        depth_sign: int = 1,
    ) -> Cameras:
        """One camera from Tsai's parameters.

        `center` is (cx, cy) and `pixel_pitch` (dpx, dpy), in the unit of `focal`. `angles` are
        (rx, ry, rz) in radians, with `R = Rz·Ry·Rx`. `t` is in metres.
        """
        pitch = as_float64("pixel_pitch", pixel_pitch, 2)
        require(pitch > 0, "pixel_pitch (dpx, dpy) must be positive", pitch)
        K = [[focal * sx / pitch[0], 0, center[0]], [0, focal / pitch[1], center[1]], [0, 0, 1]]
        euler = as_float64("angles", angles, 3)
        require_finite(angles=euler)
        Rx, Ry, Rz = _rotation(euler.diag())
        distortion = [kappa1 * focal**2, 0, 0, 0]
        return cls(K, Rz @ Ry @ Rx, t, image_size, distortion, depth_sign=depth_sign, lens="tsai")

    @staticmethod
    def stack(cameras: Iterable[Cameras]) -> Cameras:
        """Joins single cameras into a rig [V], or rigs of one size into a batch [B, V]."""
        cameras = list(cameras)
        shapes = [list(camera.shape) for camera in cameras]
        if not shapes or len(shapes[0]) > 1 or shapes.count(shapes[0]) != len(shapes):
            raise ValueError(f"cameras must be all single or all rigs of one size, got {shapes}")
        lenses = tuple(sorted({lens for camera in cameras for lens in camera.active_lenses}))
        return _from_table(torch.stack([camera.table for camera in cameras]), lenses)

    @property
    def shape(self) -> torch.Size:
        return self.table.shape[:-1]

    @property
    def device(self) -> torch.device:
        return self.table.device

    @property
    def K(self) -> Tensor:
        K = F.pad(self.table[..., INTRINSICS], (0, 2))
        return F.pad(K, (0, 1), value=1.0).unflatten(-1, (3, 3))

    @property
    def R(self) -> Tensor:
        return self.table[..., ROTATION].unflatten(-1, (3, 3)).clone()

    @property
    def t(self) -> Tensor:
        return self.table[..., TRANSLATION].clone()

    @property
    def distortion(self) -> Tensor:
        """[..., 8], padded with zeros."""
        return self.table[..., DISTORTION].clone()

    @property
    def image_size(self) -> Tensor:
        """int64 [..., 2] as (height, width)."""
        return self.table[..., IMAGE_SIZE].long()

    @property
    def lens(self) -> Any:
        """The lens's name, or nested lists of names in the cameras' shape."""
        return _lens_names(self.table[..., LENS.start].long().tolist())

    @property
    def centers(self) -> Tensor:
        """Where the cameras stand: world coordinates [..., 3]."""
        # Not -Rᵀ·t: at map coordinates, the rounding in a saved R would move that by metres.
        return -(_inverse(self.R) @ self.t[..., None])[..., 0]

    def project(self, points: ArrayLike) -> tuple[Tensor, Tensor]:
        """World points [N, 3] to pixels [..., N, 2] as (u, v), and which are seen [..., N].

        N may be several axes, as in `grid.points()`. The pixel of an unseen point means nothing.
        """
        points = as_float64("points", points, 3)
        device = common_device(points, self.table)
        flat = points.to(device).reshape(-1, 3)
        pixels, seen = project(self.table.to(device), flat, self.active_lenses)
        shape = (*self.shape, *points.shape[:-1])
        return pixels.reshape(*shape, 2), seen.reshape(shape)

    def rays(self, pixels: ArrayLike) -> Tensor:
        """The world directions [..., N, 3] that pixels (u, v) [N, 2] or [..., N, 2] look in.

        They are not of unit length. A pixel past the lens's reach gets the outermost valid ray.
        """
        pixels = as_float64("pixels", pixels, 2).to(self.device)
        if pixels.ndim < 2:
            raise ValueError(f"pixels must have shape [..., N, 2], got {list(pixels.shape)}")
        x, y, _ = (_inverse(self.K) @ F.pad(pixels, (0, 1), value=1.0).mT).unbind(-2)
        x, y = undistort(self.table, x.contiguous(), y.contiguous(), self.active_lenses)
        return (_inverse(self.R) @ torch.stack([x, y, torch.ones_like(x)], -2)).mT

    def nudge(self, turn: ArrayLike, shift: ArrayLike) -> Cameras:
        """The cameras turned about their own axes (axis-angle), and moved by world metres."""
        R = _rotation(self._per_camera("turn", turn, 3)) @ self.R
        centers = self.centers + self._per_camera("shift", shift, 3)
        table = self.table.clone()
        table[..., ROTATION] = R.flatten(-2)
        table[..., TRANSLATION] = -(R @ centers[..., None])[..., 0]
        return _from_table(table, self.active_lenses)

    def resize(self, image_size: ArrayLike) -> Cameras:
        """The cameras of the same images, resized to (height, width)."""
        size = self._per_camera("image_size", image_size)
        scale = (size / self.table[..., IMAGE_SIZE]).flip(-1)
        return self._remap_pixels(scale, (scale - 1) / 2, size)

    def crop(self, corner: ArrayLike, image_size: ArrayLike) -> Cameras:
        """The cameras of the (height, width) window whose first pixel is at (top, left)."""
        shift = -self._per_camera("corner", corner).flip(-1)
        size = self._per_camera("image_size", image_size)
        return self._remap_pixels(torch.ones_like(shift), shift, size)

    def flip(self, where: ArrayLike = True) -> Cameras:
        """The cameras of the images mirrored left to right; `where` [V] or [B, V] picks which."""
        size = self.table[..., IMAGE_SIZE]
        mirrored = self._per_camera("where", as_float64("where", where)[..., None], 1) != 0
        mirrored = F.pad(mirrored, (0, 1)).double()  # per pixel axis (u, v)
        return self._remap_pixels(1 - 2 * mirrored, mirrored * (size.flip(-1) - 1), size)

    def flatten(self) -> Cameras:
        """All the cameras in one row."""
        return _from_table(self.table.reshape(-1, self.table.shape[-1]), self.active_lenses)

    def to(self, device: Destination, non_blocking: bool = False) -> Cameras:
        return _from_table(move(self.table, device, non_blocking), self.active_lenses)

    def __getitem__(self, index: Any) -> Cameras:
        """Indexes the camera axes as a tensor would."""
        index = index if isinstance(index, tuple) else (index,)
        table = self.table[(*index, slice(None))]
        if table.ndim > 3:
            raise IndexError(f"cameras have at most axes [B, V], got {list(table.shape[:-1])}")
        return _from_table(table, self.active_lenses)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single camera has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Cameras]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"Cameras(shape={list(self.shape)}, device='{self.device}')"

    def _per_camera(self, name: str, value: ArrayLike, count: int = 2) -> Tensor:
        values = as_float64(name, value, count).to(self.device)
        require_finite(**{name: values})
        if common_shape(cameras=self.shape, **{name: values.shape[:-1]}) != self.shape:
            raise ValueError(
                f"{name} must fit cameras {list(self.shape)}, got {list(values.shape)}"
            )
        return values.expand(*self.shape, count)

    def _remap_pixels(self, scale: Tensor, shift: Tensor, size: Tensor) -> Cameras:
        """The cameras whose pixels are `scale·(u, v) + shift`, in images of `size`."""
        check_image_size(on_host(size))
        rows = self.K[..., :2, :] * scale[..., None] + F.pad(shift[..., None], (2, 0))
        table = self.table.clone()
        table[..., INTRINSICS] = rows.flatten(-2)
        table[..., IMAGE_SIZE] = size
        return _from_table(table, self.active_lenses)


def _from_table(table: Tensor, active_lenses: tuple[int, ...]) -> Cameras:
    cameras = object.__new__(Cameras)
    cameras.table, cameras.active_lenses = table, active_lenses
    return cameras


def _inverse(matrices: Tensor) -> Tensor:
    return torch.linalg.inv_ex(matrices).inverse  # `inv` would synchronise


def _lens_names(indices: Any) -> Any:
    return [_lens_names(item) for item in indices] if isinstance(indices, list) else LENSES[indices]


def _rotation(axis_angle: Tensor) -> Tensor:
    """Rotation matrices [..., 3, 3] of axis-angle vectors [..., 3]."""
    x, y, z = axis_angle.unbind(-1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))
    return torch.linalg.matrix_exp(cross)
