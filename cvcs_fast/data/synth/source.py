"""Generated scenes. Each is a pure function of its settings, split, seed and index."""

from __future__ import annotations

import operator
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np
import torch

from ...geometry import Cameras
from ...geometry.arrays import as_size
from ..area import Area
from ..scene import SPLITS, Image, People, Scene, Source
from .crowd import Crowd, choose_size
from .dice import Dice
from .figures import Figures, Posed
from .layout import Layout, lay_out
from .render import Light, World, count_clear, draw
from .rig import make_rig
from .settings import Settings, as_settings, require_number
from .shapes import Array
from .weather import choose_weather, light_lamps, make_light, make_look

_LEAST_MARKS = 2  # of a person's 16 must show; the head alone has three
_MOST = 2**64 - 1


class GeneratedSource(Source):
    """Builds each part of its scene when it is first needed, and pickles none of them."""

    def __init__(self, settings: Settings, key: str) -> None:
        self.settings, self.key = settings, key
        self.weather = choose_weather(self._dice("weather"), settings)
        self.crowd_size = choose_size(self._dice("size"), settings)
        self._latest = threading.local()  # the frame that each thread is on

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings, self.key)

    def _dice(self, purpose: str) -> Dice:
        return Dice(f"{self.key}/{purpose}")

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self._dice("layout"), self.settings, self.crowd_size, self.weather)

    @cached_property
    def counted_area(self) -> Area:
        """In half of the scenes it takes in buildings and waste ground, as users' rectangles do."""
        dice, area = self._dice("surroundings"), self.layout.area
        most = self.settings.surroundings * dice.chance(0.5)
        growth = [round(dice.uniform(0, most) * length) for length in area.extent * 2]
        return Area(*(area + np.multiply(growth, (-1, -1, 1, 1))).tolist())

    @cached_property
    def cameras(self) -> Cameras:
        return make_rig(self._dice("rig"), self.settings, self.layout)

    @cached_property
    def _eyes(self) -> Array:
        return self.cameras.centers.numpy()

    @cached_property
    def _lighting(self) -> tuple[Array, Light]:
        arguments = self._dice("light"), self.weather, self.layout
        return light_lamps(*arguments), make_light(*arguments)

    @cached_property
    def figures(self) -> Figures:
        return Figures(self._dice("figures"), self.crowd_size, self.weather, self.settings.extremes)

    @cached_property
    def crowd(self) -> Crowd:
        least = self.settings.people[0]
        return Crowd(self._dice("crowd"), self.layout, self.figures.radii, least, self._eyes)

    def posed(self, frame: int) -> Posed:
        latest = self._latest
        if getattr(latest, "frame", None) != frame:
            moment = self.crowd.at(frame * self.settings.seconds_per_frame)
            latest.frame, latest.posed = frame, self.figures.pose(moment)
        return latest.posed

    def world(self, frame: int) -> World:
        posed, layout = self.posed(frame), self.layout
        decals = np.concatenate([posed.shade, layout.decals])
        return World(layout.solids, posed.solids, decals, *self._lighting)

    def image(self, frame: int, view: int, size: tuple[int, int]) -> Image:
        look = make_look(self._dice(f"look/{view}"), self.weather)
        seed = self._dice(f"noise/{view}/{frame}").getrandbits(32)
        return draw(self.world(frame), self.cameras[view], as_size("size", size), look, seed)

    def labelled_frames(self) -> range:
        return range(self.settings.frames)

    def people(self, frame: int, views: Sequence[int]) -> People:
        posed = self.posed(frame)
        clear = count_clear(self.layout.solids, self._eyes[list(views), None], posed.marks)
        return People(
            torch.from_numpy(posed.heads).double(), torch.from_numpy(clear >= _LEAST_MARKS)
        )


def _check_origin(split: str, seed: int) -> None:
    if split not in SPLITS:
        raise ValueError(f"split must be one of {SPLITS}, got {split!r}")
    require_number("seed", seed, 0, _MOST, whole=True)


def generate_scene(
    index: int, split: str = "train", seed: int = 0, settings: Settings | str = "varied"
) -> Scene:
    """One of an endless series of scenes. `settings` may be the name of a preset."""
    _check_origin(split, seed)
    require_number("index", index, 0, _MOST, whole=True)
    settings = as_settings(settings)
    # The split is hashed along with the numbers, so no seed or index leads into the other split.
    source = GeneratedSource(settings, f"{split}/{seed}/{index}")
    views = [f"camera_{view:03}" for view in range(len(source.cameras))]
    name, frames = f"{split}/scene_{index:03}", range(settings.frames)
    return Scene(name, views, source.cameras, source.counted_area, frames, source)


@dataclass(frozen=True)
class _Scenes(Sequence[Scene]):
    indices: range
    split: str
    seed: int
    settings: Settings

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, index: int) -> Scene: ...
    @overload
    def __getitem__(self, index: slice) -> _Scenes: ...
    def __getitem__(self, index: int | slice) -> Scene | _Scenes:
        origin = self.split, self.seed, self.settings
        if isinstance(index, slice):
            return _Scenes(self.indices[index], *origin)
        return generate_scene(self.indices[operator.index(index)], *origin)


def generate_scenes(
    count: int, split: str = "train", seed: int = 0, settings: Settings | str = "varied"
) -> Sequence[Scene]:
    """The first `count` scenes. Each is made when it is indexed, and is not kept."""
    _check_origin(split, seed)
    require_number("count", count, 0, _MOST // 2, whole=True)
    return _Scenes(range(count), split, seed, as_settings(settings))


def split_counts(scenes: int) -> dict[str, int]:
    """How many of them train and how many test, in the paper's ratio of 23 to 8."""
    test = round(scenes * 8 / 31)
    return {"train": scenes - test, "test": test}
