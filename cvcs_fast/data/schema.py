"""What a scene file may say."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from ..geometry.arrays import MAX_SIDE
from .sections import Section, read_yaml, validated

MAX_CAMERAS = 1000
MAX_CORNERS = 2000  # of a zone, whose edges are checked in pairs


def _flatten(value: Any) -> list[Any]:
    """Rows, columns and flat lists alike, as `tolist()` gives OpenCV's arrays."""
    return (
        [leaf for item in value for leaf in _flatten(item)] if isinstance(value, list) else [value]
    )


def _count(*counts: int) -> AfterValidator:
    def check(numbers: list[Any]) -> list[Any]:
        if len(numbers) not in counts:
            expected = " or ".join(map(str, counts))
            raise ValueError(f"must hold {expected} numbers, got {len(numbers)}")
        return numbers

    return AfterValidator(check)


def _sign(value: int) -> int:
    if abs(value) != 1:
        raise ValueError(f"must be 1 or -1, got {value}")
    return value


Text = Annotated[str, Field(min_length=1)]
Units = Literal["m", "cm", "mm"]
Rate = Annotated[float, Field(ge=1e-6, le=1e6)]
Numbers = Annotated[list[float], BeforeValidator(_flatten)]
Vector = Annotated[Numbers, _count(3)]
Matrix = Annotated[Numbers, _count(9)]
Side = Annotated[int, Field(gt=0, le=MAX_SIDE)]
Polygon = Annotated[list[Annotated[list[float], _count(2)]], Field(max_length=MAX_CORNERS)]


class InlineCalibration(Section):
    K: Matrix
    rvec: Vector | None = None
    R: Matrix | None = None
    tvec: Vector
    distortion: Numbers | None = None

    @model_validator(mode="after")
    def _one_rotation(self) -> "InlineCalibration":
        if (self.rvec is None) == (self.R is None):
            raise ValueError("needs either rvec or R")
        return self

    def entries(self) -> dict[str, Any]:
        """As `read_opencv_entries` gives those of a file."""
        pose = {"rotation": self.rvec or self.R, "translation": self.tvec}
        return {"camera_matrix": self.K, "distortion": self.distortion or None, **pose}


_INLINE, _FILES = "<inline>", "<files>"  # pydantic puts these in an error's location
Calibration = Annotated[
    Annotated[InlineCalibration, Tag(_INLINE)]
    | Annotated[list[Text], Field(min_length=1), BeforeValidator(_flatten), Tag(_FILES)],
    Discriminator(lambda value: _INLINE if isinstance(value, dict) else _FILES),
]


class CameraSection(Section):
    name: Text
    frames: Text
    calibration: Calibration
    image_size: Annotated[list[Side], _count(2)] | None = None
    lens: Literal["opencv", "fisheye"] | None = None
    depth_sign: Annotated[int, AfterValidator(_sign)] | None = None
    units: Units | None = None
    cropped: bool = False
    stretched: bool = False
    mask: Text | None = None
    fps: Rate | None = None
    offset: Annotated[float, Field(ge=-1e10, le=1e10)] = 0  # seconds


class SceneSection(Section):
    units: Units = "m"
    z_axis: Literal["up", "down"] = "up"
    area: Annotated[list[float], _count(4)]
    cameras: Annotated[list[CameraSection], Field(min_length=1, max_length=MAX_CAMERAS)]
    fps: Rate | None = None
    zones: dict[Text, Polygon] = Field(default_factory=dict)
    labels: Text | None = None

    @field_validator("area")
    @classmethod
    def _corners_in_order(cls, area: list[float]) -> list[float]:
        if area[0] >= area[2] or area[1] >= area[3]:
            raise ValueError(f"must be [x_min, y_min, x_max, y_max], but {area} is empty")
        return area

    @field_validator("cameras")
    @classmethod
    def _distinct_names(cls, cameras: list[CameraSection]) -> list[CameraSection]:
        for name, count in Counter(camera.name for camera in cameras).items():
            if count > 1:
                raise ValueError(f"{count} cameras have the name {name!r}")
            if "|" in name:
                raise ValueError(f"the name {name!r} holds a |, which separates names in labels")
        return cameras


def read_sections(path: Path) -> SceneSection:
    """Raises a ValueError of one line that names the field, or the line, at fault."""
    return validated(SceneSection, read_yaml(path))
