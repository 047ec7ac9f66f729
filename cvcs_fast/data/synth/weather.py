"""A scene's light, and each camera's way of recording it."""

import math

import numpy as np

from .dice import Dice
from .layout import MOST_LAMPS, Layout
from .palette import shade
from .render import Light, Look, count_clear
from .settings import Settings
from .shapes import Array, Point

_HOW_COMMON = {"sun": 36, "overcast": 34, "dusk": 8, "night": 7, "fog": 4, "rain": 7, "snow": 4}


def choose_weather(dice: Dice, settings: Settings) -> str:
    return dice.pick({name: _HOW_COMMON[name] for name in settings.weather})


def _sunlit_share(layout: Layout, to_sun: Point) -> float:
    spots = layout.area.lattice(1, 6)[1:-1, 1:-1].reshape(-1, 3).numpy()
    return float(count_clear(layout.solids, 500 * np.array(to_sun), spots)) / len(spots)


def make_light(dice: Dice, weather: str, layout: Layout) -> Light:
    """By day the area gets about 1 on average, as a camera's exposure would see to."""
    azimuth = dice.angle()
    elevation = math.radians(dice.uniform(8, 20) if weather == "dusk" else dice.uniform(18, 75))
    rise, level = math.sin(elevation), math.cos(elevation)
    to_sun = level * math.cos(azimuth), level * math.sin(azimuth), rise
    direct, sun, ambient = 0.0, (1.05, 1.0, 0.88), (0.97, 1.0, 1.06)  # direct: the sun's share
    zenith, horizon = (0.2, 0.38, 0.8), shade((0.95, 0.98, 1.03), dice.uniform(0.6, 1.3))
    penumbra, clouds, fog, night = 0.04, 1.0, dice.scale(1e-4, 1e-3), 0.0
    if weather == "sun" or (weather == "snow" and dice.chance(0.3)):
        direct, ambient = dice.uniform(0.45, 0.85), (0.85, 0.98, 1.25)
        penumbra, clouds = dice.scale(0.003, 0.012), dice.uniform(0, 0.6)
    elif weather == "overcast":
        direct = dice.choice([0, dice.uniform(0.1, 0.35)])
    elif weather == "dusk":
        direct, sun, ambient = dice.uniform(0.1, 0.45), (0.9, 0.55, 0.3), (0.5, 0.54, 0.72)
        zenith, horizon, clouds, night = (0.1, 0.15, 0.35), (0.8, 0.52, 0.36), 0.3, 0.6
    elif weather == "night":
        ambient = dice.vary(shade((1, 0.95, 1), dice.scale(0.08, 0.3)), 0, 0.25)
        zenith, horizon, night = (0.002, 0.003, 0.008), (0.02, 0.017, 0.02), 1
    else:
        thickest = {"fog": 0.9, "rain": 0.25, "snow": 0.35}[weather]  # across the site
        fog = thickest * dice.uniform(0.25, 1) / (max(layout.grounds.extent) + 30)
        horizon = shade(horizon, 0.55)
    exposure = 1 / (1 - 0.8 * direct * (1 - _sunlit_share(layout, to_sun))) if direct else 1
    sun = shade(sun, exposure * direct / max(rise, 0.35))
    ambient = shade(ambient, exposure * (1 - direct))
    return Light(to_sun, sun, ambient, zenith, horizon, penumbra, clouds, fog, night)


def light_lamps(dice: Dice, weather: str, layout: Layout) -> Array:
    """Rows of position and colour. Floodlights out of sight make up for too few street lamps."""
    if weather != "night":
        return np.zeros((0, 6), np.float32)
    area, places = layout.area, layout.lamps.tolist()
    while len(places) < MOST_LAMPS / 2:
        places.append([dice.around(area.x_max), dice.around(area.y_max), dice.uniform(5, 10)])
    color = dice.choice([(1.2, 0.75, 0.3), (1.05, 0.95, 0.75), (0.85, 1.0, 1.1)])
    rows = [(*place, *shade(color, place[2] ** 2 * dice.uniform(0.3, 0.9))) for place in places]
    return np.array(rows, np.float32)


def make_look(dice: Dice, weather: str) -> Look:
    exposure, warmth, tint = dice.scale(0.75, 1.8), dice.gauss(0, 0.11), dice.gauss(0, 0.05)
    dark = weather in ("dusk", "night")
    falling = dice.scale(0.004, 0.03) if weather in ("rain", "snow") else 0
    return Look(
        gain=shade((math.exp(warmth), math.exp(tint), math.exp(-warmth)), exposure),
        saturation=0 if weather == "night" and dice.chance(0.2) else dice.uniform(0.6, 1.15),
        contrast=dice.uniform(-0.15, 0.45),
        vignette=dice.uniform(0, 0.45),
        flare=dice.scale(0.001, 0.005 if dark else 0.02),
        blur=dice.uniform(-0.25, 0.6),
        noise=dice.scale(1.5, 6) if dark else dice.scale(0.4, 2.5),
        flakes=falling,
        flake_length=dice.uniform(6, 18) if weather == "rain" else 1.5,
        flake_slant=dice.around(0.3),
    )
