"""Checks that cameras, area and zones make one believable site. All lengths are metres, z up."""

import logging
import math

import numpy as np
import torch
from torch import Tensor

from ..geometry import Cameras
from .area import HEAD_HEIGHT, Area

logger = logging.getLogger(__name__)

# Heights of a camera. One at 2 m, given in cm and read as m, is at 200 m: so it takes a stated
# unit to fly higher than that.
LOWEST, HIGHEST_UNSTATED, HIGHEST = 0.3, 200.0, 1000.0
SMALLEST_AREA = 1.0  # its longer side
SMALLEST_ZONE = 0.01  # m²

_UNITS = "are units right, and the same for the area and the calibration?"


def reorient(camera: Cameras, *, z_sign: int = 1, depth_sign: int = 1) -> Cameras:
    """The camera in a world whose z is multiplied by `z_sign`, and its depth by `depth_sign`."""
    if z_sign == depth_sign == 1:
        return camera
    R = camera.R * torch.tensor([1, 1, z_sign])
    pose = camera.K, R, camera.t, camera.image_size, camera.distortion
    return Cameras(*pose, depth_sign=depth_sign, lens=camera.lens, cropped=True)


def check_height(camera: Cameras, area: Area, units_stated: bool) -> None:
    """A camera's centre does not depend on its depth sign, so no choice of that hides a fault."""
    height = camera.centers[2].item()
    if height < 0:
        raise ValueError(
            f"stands {-height:,.4g} m below the ground; is z_axis right, and is tvec the t of "
            "Xc = R·Xw + t rather than the camera's position?"
        )
    if height < LOWEST:
        raise ValueError(f"stands only {height * 100:.2g} cm above the ground; {_UNITS}")
    if height > HIGHEST or (height > HIGHEST_UNSTATED and max(area.extent) > HIGHEST):
        raise ValueError(f"stands {height:,.0f} m above the ground; {_UNITS}")
    if height > HIGHEST_UNSTATED and not units_stated:
        raise ValueError(f"stands {height:,.0f} m above the ground; state the units, even if m")


def check_area(area: Area, centers: Tensor) -> None:
    """Refuses an impossible area, and queries one that dwarfs the cameras at `centers` [V, 3]."""
    size = "{:,.4g} m by {:,.4g} m".format(*area.extent)
    if max(area.extent) < SMALLEST_AREA:
        raise ValueError(f"is only {size}; {_UNITS}")
    try:
        area.grid()
    except ValueError as error:
        raise ValueError(f"{error}; {_UNITS}") from error
    span = max((centers.amax(0) - centers.amin(0)).max().item(), centers[:, 2].max().item())
    if max(area.extent) > max(25 * span, 500):
        logger.warning("the area is %s, but the cameras span only %.0f m; %s", size, span, _UNITS)


def _sees(camera: Cameras, area: Area, depth_sign: int) -> bool:
    """Whether any foot or head on the area is in the picture. The first search usually tells."""
    center = camera.centers
    x, y, height = center.tolist()
    for reach, side in (math.inf, 9), (math.inf, 257), (10 * height, 257):
        around = [x - reach, y - reach], [x + reach, y + reach]
        part = Area(*np.clip(around, area[:2], area[2:]).flat)
        for z in 0, HEAD_HEIGHT:
            # A point's mirror image in the centre has the same pixel at the opposite depth.
            if camera.project(center + depth_sign * (part.lattice(z, side) - center))[1].any():
                return True
    return False


def face_area(camera: Cameras, area: Area, sign_stated: bool) -> Cameras:
    """The camera with the depth sign under which it sees the area."""
    signs = [1] if sign_stated else _credible_signs(camera)
    seeing = [sign for sign in signs if _sees(camera, area, sign)]
    if len(seeing) > 1:
        raise ValueError("has the area on both sides and is not upright; set depth_sign: 1 or -1")
    if not seeing:
        x, y, z = camera.centers.tolist()
        behind = len(signs) == 1 and _sees(camera, area, -signs[0])
        unclear = f"{_UNITS} Do R and t map the world to the camera?"
        cause = "it faces away, unless depth_sign says otherwise" if behind else unclear
        raise ValueError(f"sees none of the area from ({x:.1f}, {y:.1f}, {z:.1f}) m; {cause}")
    return reorient(camera, depth_sign=seeing[0])


def _credible_signs(camera: Cameras) -> list[int]:
    """Under the wrong sign, the ground behind a camera shows upside down in its sky."""
    _, picture_down, forward = camera.R[:, 2].tolist()  # the world z of the camera's axes
    picture_down *= math.copysign(1, camera.K[1, 1].item())
    # Upright to within 60°, or looking down by 10° or more.
    credible = [sign for sign in (1, -1) if sign * picture_down < -0.5 or sign * forward < -0.17]
    return credible or [1, -1]


def check_zone(corners: Tensor, area: Area) -> None:
    """`corners` [N, 2] must outline some ground at the area, without crossing themselves."""
    if len(corners) < 3:
        raise ValueError(f"needs at least 3 corners, got {len(corners)}")
    start = corners - corners[0]  # keeps precision at map coordinates
    end = start.roll(-1, 0)
    edge = (end - start)[:, None]
    sides = _cross(edge, start - start[:, None]) * _cross(edge, end - start[:, None])
    straddles = sides < -1e-12  # [N, N]: edge j has an end on each side of edge i
    if (straddles & straddles.T).any():
        raise ValueError("its edges cross; list the corners in order around it")
    surface = _cross(start, end).sum().abs().item() / 2
    if surface < SMALLEST_ZONE:
        raise ValueError(f"encloses {surface:.2g} m²; are its corners in line, or in other units?")
    (x_min, y_min), (x_max, y_max) = corners.amin(0).tolist(), corners.amax(0).tolist()
    if x_min >= area.x_max or x_max <= area.x_min or y_min >= area.y_max or y_max <= area.y_min:
        raise ValueError("lies outside the area; is it in pixels, or in other units?")
    if max(x_max - x_min, y_max - y_min) > 10 * max(area.extent):
        raise ValueError("is over ten times as long as the area; is it in other units?")


def _cross(first: Tensor, second: Tensor) -> Tensor:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
