"""What generated scenes may be like."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

WEATHERS = ("sun", "overcast", "dusk", "night", "fog", "rain", "snow")


@dataclass(frozen=True)
class Settings:
    """Pairs are (least, most), both included, except `size`. Lengths are in metres."""

    scenes: int = 8  # how many are written, unless a number is given
    frames: int = 50
    size: tuple[int, int] = (360, 640)  # (height, width) that the cameras are calibrated at
    cameras: tuple[int, int] = (5, 12)
    people: tuple[int, int] = (0, 400)  # in any frame, on the area or off it
    extremes: float = 0  # up to 1: how much whole crowds differ in height, girth and creases
    area_side: tuple[float, float] = (6, 70)  # more, if the crowd needs the room
    margin: float = 6  # the furthest that people walk outside the area
    surroundings: float = 0  # the most that the area takes in on a side, as a share of its length
    camera_height: tuple[float, float] = (1.6, 30)
    field_of_view: tuple[float, float] = (15, 100)  # degrees across the longer side; not fisheye
    distortion: float = 1  # 0 for none, 1 for as much as cheap wide lenses have
    fisheye: float = 0.05  # the share of cameras
    clutter: float = 1  # scales the number of things that are not people
    weather: tuple[str, ...] = WEATHERS
    seconds_per_frame: float = 0.5

    def __post_init__(self) -> None:
        require_number("scenes", self.scenes, 1, 10**9, whole=True)
        require_number("frames", self.frames, 1, 10**9, whole=True)
        require_number("margin", self.margin, 0, 50)
        require_number("surroundings", self.surroundings, 0, 5)
        require_number("distortion", self.distortion, 0, 1)
        require_number("extremes", self.extremes, 0, 1)
        require_number("fisheye", self.fisheye, 0, 1)
        require_number("clutter", self.clutter, 0, 5)
        require_number("seconds_per_frame", self.seconds_per_frame, 0.001, 3600)
        self._check_pair("size", 8, 8192, whole=True, ordered=False)
        self._check_pair("cameras", 1, 1000, whole=True)
        self._check_pair("people", 0, 5000, whole=True)
        self._check_pair("area_side", 3, 300)
        self._check_pair("camera_height", 1, 100)
        self._check_pair("field_of_view", 5, 120)
        weather = self.weather
        if not isinstance(weather, tuple | list) or not weather or set(weather) - set(WEATHERS):
            raise ValueError(f"weather must list some of {', '.join(WEATHERS)}; got {weather!r}")
        object.__setattr__(self, "weather", tuple(weather))

    def _check_pair(
        self, name: str, least: int, most: int, *, whole: bool = False, ordered: bool = True
    ) -> None:
        pair = getattr(self, name)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"{name} must be a pair of numbers, got {pair!r}")
        for value in pair:
            require_number(name, value, least, most, whole=whole)
        if ordered and pair[0] > pair[1]:
            raise ValueError(f"{name} must be (least, most), got {tuple(pair)}")
        object.__setattr__(self, name, tuple(map(int if whole else float, pair)))


def require_number(name: str, value: Any, least: float, most: float, whole: bool = False) -> None:
    kind: Any = Integral if whole else Real
    if isinstance(value, bool) or not isinstance(value, kind) or not least <= value <= most:
        noun = "a whole number" if whole else "a number"
        raise ValueError(f"{name} must be {noun} from {least:,} to {most:,}, got {value!r}")


PRESETS = {
    "varied": Settings(),
    "paper": Settings(
        scenes=31,
        frames=100,
        cameras=(60, 120),
        people=(90, 180),
        area_side=(25, 70),
        margin=0,
        camera_height=(4, 30),
        field_of_view=(30, 90),
        distortion=0,
        fisheye=0,
    ),
    "tiny": Settings(
        frames=20,
        size=(96, 160),
        cameras=(4, 6),
        people=(6, 50),
        area_side=(10, 14),
        margin=0,
        camera_height=(4, 9),
        field_of_view=(45, 70),
        distortion=0,
        fisheye=0,
        clutter=0.15,
        weather=("overcast",),
    ),
}


def as_settings(settings: Settings | str) -> Settings:
    if isinstance(settings, Settings):
        return settings
    if not isinstance(settings, str) or settings not in PRESETS:
        raise ValueError(f"settings must be Settings or one of {list(PRESETS)}, got {settings!r}")
    return PRESETS[settings]
