"""A site: its area, and everything in and around it that stands still."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..area import Area
from .buildings import building
from .dice import Dice
from .furniture import FURNITURE, Maker, street_lamp, vehicle
from .ground import Way, paint_ground
from .plants import PLANTS, TREES, far_trees, hill
from .settings import Settings
from .shapes import (
    BASE,
    DECAL_COLUMNS,
    HEADING,
    SOLID_COLUMNS,
    TOP,
    Array,
    Model,
    Point,
    Row,
    as_rows,
    rotate,
    step_from,
)

ROOM = 1.5  # m² of area that there is at least for each person
SLIM = 0.3  # people step round things of less than this radius, which may thus stand on a way
MOST_LAMPS = 8


class Layout(NamedTuple):
    area: Area  # centred on the origin
    grounds: Area  # where people may be: the area and a margin
    ways: list[Way]
    solids: Array  # [S, SOLID_COLUMNS]
    decals: Array  # [D, DECAL_COLUMNS]
    obstacles: Array  # [O, 3]: discs (x, y, radius) that cover the things in the grounds
    lamps: Array  # [L, 3]: where the lamps nearest the middle are


class _Plan:
    """Things as they are placed, one by one."""

    def __init__(self, grounds: Area, ways: list[Way]) -> None:
        self.grounds, self.ways = grounds, ways
        self.rows: list[Row] = []
        self.first_rows: dict[int, tuple[int, Model]] = {}  # by the model's id
        self.copies: list[Row] = []  # first row, rows, x, y, heading
        self.obstacles: list[Row] = []
        self.lamps: list[Row] = []
        self.taken: set[tuple[int, int]] = set()  # squares of 1 m
        self.blocked = 0.0  # m² of the grounds

    def add(self, model: Model, place: Point) -> None:
        if id(model) not in self.first_rows:
            self.first_rows[id(model)] = len(self.rows), model
            self.rows += model.solids
        self.copies.append((self.first_rows[id(model)][0], len(model.solids), *place))
        if model.lamp:
            self.lamps.append((*step_from(place, *model.lamp[:2])[:2], model.lamp[2]))

    def add_if_free(self, model: Model, place: Point) -> None:
        radius = model.radius
        steps = math.ceil(model.length / (1.5 * radius))
        offsets = [model.length * (i / steps - 0.5) for i in range(steps + 1)] if steps else [0]
        spots = [step_from(place, along, 0)[:2] for along in offsets]
        on_a_way = (way.clearance(*spot) < radius for way in self.ways for spot in spots)
        if radius >= SLIM and any(on_a_way):
            return
        reach = range(-int(radius), int(radius) + 1)
        inner = spots[1:-1] or spots  # so that fences may meet end to end
        squares = {(round(x) + i, round(y) + j) for x, y in inner for i in reach for j in reach}
        x_max, y_max = self.grounds.x_max + radius + 0.5, self.grounds.y_max + radius + 0.5
        discs = [(x, y, radius) for x, y in spots if abs(x) < x_max and abs(y) < y_max]
        blocked = self.blocked + len(discs) * 3 * (radius + 0.2) ** 2
        if squares & self.taken or blocked > 0.2 * math.prod(self.grounds.extent):
            return
        self.taken |= squares
        self.obstacles += discs
        self.blocked = blocked
        self.add(model, place)

    def solids(self) -> Array:
        copies = np.array(self.copies).reshape(-1, 5)
        first, counts = copies[:, :2].astype(int).T
        index = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        solids = as_rows(self.rows, SOLID_COLUMNS)[index]
        places = np.repeat(copies[:, 2:], counts, 0).astype(np.float32)
        for end in BASE, TOP:
            solids[:, end] = rotate(solids[:, end], places[:, 2])
            solids[:, end.start : end.start + 2] += places[:, :2]
        solids[:, HEADING] += places[:, 2]
        return solids


def _scatter(dice: Dice, plan: _Plan, maker: Maker, half: tuple[float, float], most: int) -> None:
    """Up to `most` things of one kind: alone, in a huddle, or in a row, often beside a way."""
    models = [maker(dice) for _ in range(min(most, 3 if maker is vehicle else 1))]
    way, length, radius = dice.choice(plan.ways), models[0].length, models[0].radius
    middle = dice.around(half[0]), dice.around(half[1]), way.heading + dice.choice([0, math.pi / 2])
    if dice.chance(0.4):
        aside = dice.choice([-1, 1]) * (way.width / 2 + radius + 0.3)
        middle = way.place(dice.around(max(half)), aside)
    arrangement = dice.pick({"row": 3 if length else 1.5, "huddle": 1, "alone": 1})
    step = length + dice.choice([0, 1.5]) if length else 2 * radius + dice.scale(0.8, 8)
    if maker in TREES or maker is street_lamp:
        step += 4
    count = dice.randint(1, most)
    for index in range(count):
        if arrangement == "row":
            x, y, heading = step_from(middle, step * (index - count / 2), 0)
        elif arrangement == "huddle":
            x, y, heading = (
                middle[0] + dice.around(step),
                middle[1] + dice.around(step),
                dice.angle(),
            )
        else:
            x, y, heading = dice.around(half[0]), dice.around(half[1]), dice.angle()
        if maker in PLANTS and not length:
            heading = dice.angle()
        plan.add_if_free(dice.choice(models), (x, y, heading))


def _enclose(dice: Dice, plan: _Plan, clutter: float) -> tuple[float, float]:
    """Lines the sides with buildings. Returns how far the open ground reaches along x and y."""
    grounds, built_up = plan.grounds, dice.uniform(0.1, 1.1) * min(2 * clutter, 1)
    widest = 4 + max(grounds.extent) * 0.7
    fronts = [edge + dice.scale(1.2, widest) for edge in (grounds.y_max, grounds.x_max) * 2]
    for side, front in enumerate(fronts):
        facing = 0, 0, side * math.pi / 2
        along, end = -fronts[(side + 1) % 4] - 10, fronts[side - 1] + 10
        while along < end:
            length = dice.uniform(8, 25)
            if dice.chance(built_up):
                model = building(dice)
                length = model.length
                plan.add(model, step_from(facing, along + length / 2, front + dice.scale(0.1, 5)))
            along += length + dice.choice([0.3, dice.uniform(2, 10)])
    return max(fronts[1::2]), max(fronts[::2])


def _skyline(dice: Dice, plan: _Plan, nearest: float) -> None:
    makers: list[Maker] = [far_trees, partial(building, detailed=False)]
    urban = dice.random()
    models = [makers[dice.chance(urban)](dice) for _ in range(8)]
    for _ in range(dice.randint(30, 90)):
        x, y, heading = step_from((0, 0, dice.angle()), 0, nearest * dice.scale(1, 2.5))
        plan.add(dice.choice(models), (x, y, heading + dice.around(0.8)))
    hills = [hill(dice) for _ in range(3)]
    for side in range(dice.choice([0, 10, 10, 10])):
        place = step_from((0, 0, side * math.tau / 10), 0, 150 + nearest + side)
        plan.add(dice.choice(hills), place)


def _lay_ways(dice: Dice, x: float, y: float) -> list[Way]:
    ways = []
    for _ in range(dice.randint(1, 3)):
        heading = dice.angle() if dice.chance(0.5) else dice.choice([0, math.pi / 2])
        breadth = dice.uniform(2, min(3 + x / 2, 10))
        ways.append(Way(dice.around(x / 2), dice.around(y / 2), heading, breadth))
    return ways


def bare_layout(dice: Dice, area: Area) -> Layout:
    """Open ground with nothing on it."""
    nothing = (as_rows([], columns) for columns in (SOLID_COLUMNS, DECAL_COLUMNS, 3, 3))
    return Layout(area, area, _lay_ways(dice, area.x_max, area.y_max), *nothing)


def lay_out(dice: Dice, settings: Settings, people: int, weather: str) -> Layout:
    least, most = settings.area_side
    width = dice.scale(least, most)
    depth = min(max(width * dice.scale(0.6, 1.6), least), most)
    growth = max(math.sqrt(ROOM * people / (width * depth)), 1)
    x, y = (math.ceil(2 * side * growth) / 4 for side in (width, depth))  # whole half metres
    margin = dice.random() * min(settings.margin, width / 2)
    grounds = Area(-x - margin, -y - margin, x + margin, y + margin)
    ways = _lay_ways(dice, x, y)

    plan, clutter = _Plan(grounds, ways), settings.clutter
    half = _enclose(dice, plan, clutter)
    _skyline(dice, plan, math.hypot(*half) + 35)
    near, beyond = (x + margin + 2, y + margin + 2), (half[0] + 15, half[1] + 15)
    amount = clutter * dice.uniform(0.4, 1.3)
    if weather == "night":
        _scatter(dice, plan, street_lamp, near, 6)
    for kinds, reach, batches, batch in (
        (FURNITURE, near, 2 + (x + y) / 3, 5),
        (FURNITURE, half, 9 + sum(half) / 6, 9),
        (PLANTS, half, dice.uniform(0, 7), 6),
        ({**TREES, vehicle: 4}, beyond, 6, 10),
    ):
        for _ in range(round(amount * batches)):
            _scatter(dice, plan, dice.pick(kinds), reach, batch)

    lamps = sorted(plan.lamps, key=lambda lamp: math.hypot(*lamp))[:MOST_LAMPS]
    return Layout(
        Area(-x, -y, x, y),
        grounds,
        ways,
        plan.solids(),
        paint_ground(dice, half, ways, clutter, weather == "snow"),
        as_rows(plan.obstacles, 3),
        as_rows(lamps, 3),
    )
