"""Generated people on a real site: drawn through its cameras, over its own backgrounds."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..area import Area
from ..images import resized
from ..scene import Image, People, Scene, Source
from .crowd import Crowd, Moment
from .dice import Dice
from .figures import Figures
from .layout import ROOM, bare_layout
from .render import Light, World, draw, spread
from .shapes import Array
from .weather import make_light

_CROWDS = 100_000
_REACH = 64  # metres
_BLUR = 2 * 0.6**2  # m²: twice the variance of a person in a sighting
_UNDERFLOW = 746  # exp(-x) is 0 from here on, and slow to find
_EMPTY = 0.15  # of the crowds that echo no real one
_MOST = 1000  # people in a sighting that a crowd is sized by
_WEATHERS = {"sun": 4, "overcast": 5, "rain": 0.5}
_DAYLIGHT = 110  # the mean level of a picture that people are lit fully in


class Sighting(NamedTuple):
    """Where a model found people in one real frame."""

    places: Array  # [N, 2]
    people: Array  # [N]: how many at each


class Haunts(NamedTuple):
    sightings: Sequence[Sighting]
    ground: Array  # [N, 2]: places all over the ground that is in sight
    echoes: float = 0.6  # the share of crowds that stand as a real one did, in other numbers


class _Staged(NamedTuple):
    frame: int
    middle: Array  # [3]: where on the site the world's origin is, since the renderer is float32
    world: World
    heads: Array  # [N, 3], on the site


class _Extras(Source):
    """Each frame is a new crowd, which follows from the seed and its number."""

    def __init__(
        self, site: Scene, backgrounds: Sequence[Sequence[Image]], haunts: Haunts | None, seed: int
    ) -> None:
        self.cameras, self.whole, self.mask_of = site.cameras, site.area, site.source.mask
        self.backgrounds, self.haunts, self.seed = backgrounds, haunts, seed
        self.latest: _Staged | None = None

    def image(self, frame: int, view: int, size: tuple[int, int]) -> Image:
        own, moment = self.backgrounds[view], Dice(f"{self.seed}/{frame}/stretch").random()
        background = resized(own[int(moment * len(own))], size)
        if self.haunts is None:
            return background.copy()
        _, middle, world, _ = self._stage(frame, self.haunts)
        light = _matched(Dice(f"{self.seed}/{frame}/{view}"), world.light, background)
        camera = self.cameras[view].nudge([0, 0, 0], -middle)
        return draw(world._replace(light=light), camera, size, background=background)

    def mask(self, view: int) -> NDArray[np.bool_] | None:
        return self.mask_of(view)

    def area(self, frame: int) -> Area | None:
        """Of a vast site, only the part around the crowd."""
        if self.haunts is None:
            return None
        middle = self._stage(frame, self.haunts).middle[:2].clip(self.whole[:2], self.whole[2:])
        low, high = (
            np.maximum(self.whole[:2], middle - _REACH),
            np.minimum(self.whole[2:], middle + _REACH),
        )
        return Area(*low.tolist(), *high.tolist())

    def labelled_frames(self) -> range:
        return range(_CROWDS)

    def people(self, frame: int, views: Sequence[int]) -> People:
        heads = np.zeros((0, 3)) if self.haunts is None else self._stage(frame, self.haunts).heads
        return People(torch.from_numpy(heads), torch.ones(len(views), len(heads), dtype=torch.bool))

    def _stage(self, frame: int, haunts: Haunts) -> _Staged:
        if (latest := self.latest) and latest.frame == frame:
            return latest
        dice = Dice(f"{self.seed}/{frame}")
        seen, rng = dice.choice(haunts.sightings), dice.arrays()
        weather, found = dice.pick(_WEATHERS), float(seen.people.sum())
        echoes = found > 0.5 and dice.chance(haunts.echoes)
        if echoes:
            count = round(min(found, _MOST) * dice.scale(0.6, 1.4))
        else:
            most = min(max(own.people.sum() for own in haunts.sightings), _MOST)
            count = 0 if dice.chance(_EMPTY) else round(dice.scale(4, 2 * most + 12)) - 3
        nearby = found > 0.5 and (echoes or dice.chance(0.5))
        spot = (
            rng.choice(seen.places, p=seen.people / seen.people.sum())
            if nearby
            else rng.choice(haunts.ground)
        )
        middle, figures = np.append(spot, 0), Figures(dice, count, weather, extremes=1)
        tightest = max(math.sqrt(ROOM * count), 4)
        side = dice.scale(tightest, max(min(max(self.whole.extent), 6 * tightest), 2 * tightest))
        x, y = (side / 2 * dice.scale(1, 1.5) for _ in range(2))
        layout = bare_layout(dice, Area(-x, -y, x, y))
        if echoes:
            moment = _gathered(dice, _peaks(rng, seen, count) - spot)
        else:
            crowd = Crowd(dice, layout, figures.radii, 0, self.cameras.centers.numpy() - middle)
            moment = crowd.at(dice.uniform(0, 25))
        posed, no_lamps = figures.pose(moment), np.zeros((0, 6), np.float32)
        world = World(
            layout.solids, posed.solids, posed.shade, no_lamps, make_light(dice, weather, layout)
        )
        self.latest = _Staged(frame, middle, world, posed.heads + middle)
        return self.latest


def _peaks(rng: np.random.Generator, seen: Sighting, count: int) -> Array:
    """Places [count, 2] that explain a sighting one by one. Independent draws would clump."""
    left: Array = seen.people * count / seen.people.sum()
    places, (x, y) = np.empty((count, 2)), np.ascontiguousarray(seen.places.T)
    for person in range(count):
        places[person] = seen.places[(left * rng.uniform(0.7, 1, len(left))).argmax()]
        squares = np.square(x - places[person, 0]) + np.square(y - places[person, 1])
        near, shares = np.flatnonzero(squares < _UNDERFLOW * _BLUR), np.zeros(len(left))
        shares[near] = seen.people[near] * np.exp(-squares[near] / _BLUR)
        left[near] -= shares[near] / shares.sum()
    return places


def _gathered(dice: Dice, spots: Array) -> Moment:
    """People near `spots` [N, 2] who keep some distance, and more or less go one way."""
    rng, count = dice.arrays(), len(spots)
    near, everywhere = spots + rng.uniform(-0.25, 0.25, spots.shape), Area(-1e4, -1e4, 1e4, 1e4)
    places = spread(near, dice.uniform(0.25, 0.5), np.zeros((0, 3), np.float32), everywhere)
    headings = rng.normal(dice.angle(), dice.scale(0.15, 3), count)
    speeds = rng.uniform(0.7, 1.7, count) * (rng.random(count) < dice.uniform(0.3, 1.5))
    return Moment(np.arange(count), places, headings, speeds, dice.uniform(0, 25))


def _matched(dice: Dice, light: Light, background: Image) -> Light:
    """About as bright as a picture, tinted like its highlights, and with a little haze."""
    levels = background[::8, ::8].reshape(-1, 3).astype(float) + 1
    brightness = levels.mean(-1)
    white = levels[brightness >= np.quantile(brightness, 0.7)].mean(0)
    gains = (white / white.mean()).clip(0.8, 1.2) ** dice.uniform(
        0, 2
    )  # light is the square of a level
    gains *= dice.scale(0.6, 1.8) * min(brightness.mean() / _DAYLIGHT, 1.2) ** 2
    sun, ambient, haze = (
        tuple(gains * colour) for colour in (light.sun, light.ambient, (0.5, 0.5, 0.5))
    )
    return light._replace(sun=sun, ambient=ambient, horizon=haze, fog=dice.scale(1e-4, 2e-3))


def with_extras(
    site: Scene, backgrounds: Sequence[Sequence[Image]], haunts: Haunts | None, seed: int = 0
) -> Scene:
    """The site with labelled, generated crowds in place of its footage; with no `haunts`, empty."""
    source = _Extras(site, backgrounds, haunts, seed)
    return dataclasses.replace(site, frames=range(_CROWDS), source=source, fps=None)
