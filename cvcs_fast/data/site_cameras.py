"""From a scene file's calibration to the camera of the frames as they are stored."""

from pathlib import Path
from typing import Any

from ..geometry import Cameras, read_tsai_calibration
from ..geometry.calibration import camera_from_entries, read_opencv_entries
from ..geometry.tsai import is_tsai_file
from .images import describe_size, same_shape
from .schema import CameraSection, InlineCalibration


def calibrated_camera(
    section: CameraSection, files: list[Path], units: str, frame_size: tuple[int, int]
) -> tuple[Cameras, bool]:
    """The camera at the size that it was calibrated at, and whether its depth sign was stated.

    `files` is empty for an inline calibration. `units` are the scene's.
    """
    size = (section.image_size[0], section.image_size[1]) if section.image_size else None
    if isinstance(section.calibration, InlineCalibration):
        entries = section.calibration.entries()
    elif len(files) == 1 and is_tsai_file(files[0]):
        return _tsai_camera(section, files[0], units, size), section.depth_sign is not None
    else:
        entries = read_opencv_entries(files)
    entries.setdefault("units", section.units or units)
    doubted = "image_height" not in entries and not section.cropped
    if size is None and "image_height" not in entries:
        size = frame_size
        if doubted:  # first, since `Cameras` would blame an image_size that the user never gave
            _check_size(entries, size)
    camera = camera_from_entries(
        entries, size, section.units, section.depth_sign, section.lens, section.cropped
    )
    if doubted and size and section.image_size:
        _check_size(entries, size)
    return camera, section.depth_sign is not None or "depth_sign" in entries


def _tsai_camera(
    section: CameraSection, file: Path, units: str, size: tuple[int, int] | None
) -> Cameras:
    if section.lens:
        raise ValueError(f"lens is {section.lens!r}, but {file} describes a Tsai lens")
    sign = section.depth_sign or 1
    camera = read_tsai_calibration(file, units=section.units or units, depth_sign=sign)
    stated = tuple(camera.image_size.tolist())
    if size not in (None, stated):
        raise ValueError(f"image_size is {size}, but {file} says {stated}, as (height, width)")
    return camera


def _check_size(entries: dict[str, Any], size: tuple[int, int]) -> None:
    """Stricter than `Cameras`: this also catches 1080p frames cut to 900p."""
    K = entries.get("camera_matrix", ())
    if len(K) != 9 or max(K[2], K[5]) <= 1:  # malformed, which `Cameras` explains
        return
    low, high = sorted([(2 * K[2] + 1) / size[1], (2 * K[5] + 1) / size[0]])  # 1 in the middle
    if low > 1.15 or high < 0.87 or low < 0.6 or high > 1.4:
        raise ValueError(
            f"the principal point ({K[2]:.0f}, {K[5]:.0f}) does not fit frames "
            f"{describe_size(size)}; set image_size to the [height, width] that was calibrated "
            "(or cropped: true, if the point really lies there)"
        )


def fit_to_frames(camera: Cameras, frame_size: tuple[int, int], stretched: bool) -> Cameras:
    """A new aspect ratio may come from stretching, cropping or padding; sizes cannot tell which."""
    calibrated = tuple(camera.image_size.tolist())
    if not (stretched or same_shape(calibrated, frame_size)):
        cause = (
            "is it [height, width], and were the frames turned since?"
            if same_shape(calibrated[::-1], frame_size)
            else "set stretched: true if they show the whole view, or else calibrate them again"
        )
        raise ValueError(
            f"the calibration is {describe_size(calibrated)}, but the frames are "
            f"{describe_size(frame_size)}; {cause}"
        )
    return camera if calibrated == frame_size else camera.resize(frame_size)
