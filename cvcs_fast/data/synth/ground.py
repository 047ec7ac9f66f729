"""What is painted on the ground: paving, grass, paths, markings and stains."""

import math
from typing import NamedTuple

from .dice import Dice
from .palette import BLACK, DRAB, GRASS, PAINT, SNOW, STONE, WHITE, YELLOW, shade
from .shapes import DECAL_COLUMNS, Array, Pattern, Point, Row, as_rows, decal, material, step_from

ENDLESS = 20_000  # metres


class Way(NamedTuple):
    """A straight path or road, which large things keep off."""

    x: float
    y: float
    heading: float
    width: float

    def place(self, along: float, across: float) -> Point:
        return step_from(self[:3], along, across)

    def clearance(self, x: float, y: float) -> float:
        across = (y - self.y) * math.cos(self.heading) - (x - self.x) * math.sin(self.heading)
        return abs(across) - self.width / 2


def paving(dice: Dice) -> Row:
    stone, width = dice.vary(dice.pick(STONE), hue=0.03), dice.scale(0.12, 1.5)
    period, joint = (width * dice.choice([1, 1, 1.5, 2, 3]), width), dice.scale(0.01, 0.04)
    if dice.chance(0.12):  # a grid of bands
        period, joint = (4 * width + 1, 4 * width + 1), dice.uniform(0.15, 0.5)
    fill = 1 - joint / period[0], 1 - joint / period[1]
    joints = shade(stone, dice.choice([0.45, 0.6, 0.75, 1.2]))
    stagger, variety = dice.choice([0, 0.5, 0.37]), dice.scale(0.015, 0.18)
    return material(
        joints, stone, Pattern.CELLS, period, fill, stagger, variety, dice.scale(0.03, 0.18)
    )


def asphalt(dice: Dice) -> Row:
    color = dice.vary(shade((1, 1, 1.03), dice.uniform(0.28, 0.75)), 0, 0.03)
    worn, fill = (
        shade(color, dice.uniform(0.8, 1.15)),
        (dice.uniform(0.2, 0.6), dice.scale(0.05, 1)),
    )
    return material(color, worn, Pattern.BLOTCHES, fill=fill, mottle=dice.scale(0.03, 0.14))


def grass(dice: Dice) -> Row:
    color = dice.vary(dice.pick(GRASS), hue=0.1)
    worn = dice.vary(dice.choice([color, color, (0.42, 0.38, 0.27)]))
    fill = dice.uniform(0.2, 0.5), dice.uniform(0.5, 1.5)
    return material(color, worn, Pattern.BLOTCHES, fill=fill, mottle=dice.uniform(0.1, 0.3))


def earth(dice: Dice) -> Row:
    return material(dice.vary((0.58, 0.5, 0.4), 0.35), mottle=dice.uniform(0.1, 0.3))


def _way(dice: Dice, way: Way, reach: float) -> list[Row]:
    look, middle, length = (
        dice.pick({asphalt: 5, paving: 3, earth: 1})(dice),
        way.place(0, 0),
        12 * reach,
    )
    decals = [decal(middle, (length, way.width), look, ragged=dice.choice([0, 0, 0.3]))]
    if dice.chance(0.6):
        kerb = material(dice.vary(dice.pick(STONE), 0.4))
        decals.append(
            decal(middle, (length, way.width + 0.3), kerb, outline=dice.uniform(0.15, 0.4))
        )
    if way.width < 4 or dice.chance(0.4):
        return decals
    paint, wear = material(dice.choice([WHITE, WHITE, YELLOW])), dice.uniform(0.4, 1)
    if dice.chance(0.6):
        decals.append(decal(middle, (length, way.width - 0.7), paint, outline=0.12, opacity=wear))
    if dice.chance(0.6):
        dash = dice.uniform(1, 3)
        places = [way.place(2.5 * dash * i, 0) for i in range(-12, 13)]
        decals += [decal(place, (dash, 0.13), paint, opacity=wear) for place in places]
    if dice.chance(0.4):
        along, bars = dice.around(reach / 2), int(way.width / 2)
        places = [way.place(along, i) for i in range(1 - bars, bars)]
        decals += [decal(place, (3, 0.5), paint, opacity=wear) for place in places]
    return decals


def _mark(dice: Dice, place: Point) -> list[Row]:
    """A stain, a drain, litter, a painted shape or parking bays."""
    kind = dice.pick({"stain": 5, "drain": 2, "litter": 4, "shape": 1, "bays": 0.5})
    size = dice.scale(0.3, 3)
    if kind == "stain":
        look, sides = material(dice.choice([BLACK, BLACK, WHITE])), (size * dice.scale(1, 3), size)
        return [
            decal(place, sides, look, 1, 0, size * dice.random(), size / 2, dice.uniform(0.08, 0.4))
        ]
    if kind == "drain":
        look = material(BLACK, dice.pick(DRAB), Pattern.CELLS, (0.08, 0.3), (0.6, 0.85))
        return [
            decal(place, (0.65, dice.choice([0.3, 0.65])), look, dice.choice([0, 1]), opacity=0.8)
        ]
    if kind == "litter":
        sides = dice.scale(0.08, 0.5), dice.scale(0.06, 0.25)
        return [decal(place, sides, material(dice.pick(PAINT)), dice.random())]
    paint, wear = material(dice.choice([WHITE, WHITE, YELLOW, BLACK])), dice.uniform(0.3, 0.9)
    if kind == "shape":
        sides = size * dice.scale(1, 6), 2 * size
        return [
            decal(place, sides, paint, dice.choice([0, 1]), dice.scale(0.05, 0.2), opacity=wear)
        ]
    return [decal(step_from(place, 0, 2.4 * i), (4.8, 0.1), paint, opacity=wear) for i in range(6)]


def paint_ground(
    dice: Dice, half: tuple[float, float], ways: list[Way], clutter: float, snow: bool
) -> Array:
    """Decals, topmost first, for open ground that reaches `half` metres along x and y."""
    reach, grain = max(half), ways[0].heading
    surfaces = {paving: 4.0, asphalt: 2.0, grass: 3.0, earth: 0.5}

    def somewhere() -> Point:
        heading = grain if dice.chance(0.5) else dice.angle()
        return dice.around(half[0]), dice.around(half[1]), heading

    base = dice.pick(surfaces)
    decals = [decal((0, 0, grain), (ENDLESS, ENDLESS), base(dice))]
    for _ in range(dice.randint(3, 8)):  # lawns and yards further off
        plot = step_from((0, 0, grain), dice.around(3 * reach), dice.choice([-2, 2]) * reach)
        sides = reach * dice.uniform(0.5, 3), reach * dice.uniform(0.5, 2)
        decals.append(decal(plot, sides, dice.pick(surfaces)(dice), dice.choice([0, 0.3])))
    for _ in range(dice.randint(0, 5)):
        place, rounding = somewhere(), dice.choice([0, 0.3, 1])
        sides = reach * dice.uniform(0.2, 1.2), reach * dice.uniform(0.2, 0.8)
        decals.append(
            decal(place, sides, dice.pick(surfaces)(dice), rounding, ragged=dice.choice([0, 0.4]))
        )
        if dice.chance(0.5):
            decals.append(decal(place, sides, paving(dice), rounding, dice.scale(0.15, 2.5)))
    for way in ways:
        if base is grass or dice.chance(0.5):
            decals += _way(dice, way, reach)
    for _ in range(round(clutter * dice.uniform(0.2, 1) * (15 + reach))):
        decals += _mark(dice, somewhere())
    if snow:
        for _ in range(dice.randint(2, 8)):
            sides = reach * dice.uniform(0.3, 3), reach * dice.uniform(0.3, 1.5)
            decals.append(decal(somewhere(), sides, material(SNOW, mottle=0.05), 1, 0, 1, 3, 0.95))
    return as_rows(decals[::-1], DECAL_COLUMNS)
