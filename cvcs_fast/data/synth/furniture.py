"""Street furniture and vehicles, each drawn afresh for a scene. Many are the size of a person."""

import math
from collections.abc import Callable
from itertools import pairwise

from . import palette
from .dice import Dice
from .palette import BLACK, GLASS, ORANGE, PAINT, RED, STEEL, STONE, WHITE, WOOD, YELLOW
from .shapes import BALL, CONE, DOME, TUBE, Model, Pattern, Row, block, material, post, rod

Maker = Callable[[Dice], Model]
SIDES = (-1, 1)
CORNERS = [(x, y) for x in SIDES for y in SIDES]


def painted(dice: Dice, colors: palette.Palette = PAINT) -> Row:
    color = dice.vary(dice.pick(colors))
    return material(color, mottle=dice.uniform(0.05, 0.35), grain=dice.scale(0.08, 0.6))


def printed(dice: Dice) -> Row:
    """A poster, a notice or a covering: lines, checks or blotches of two colours."""
    colors = dice.vary(dice.pick(PAINT)), dice.vary(dice.pick(palette.BRIGHT))
    pattern = dice.choice([Pattern.BLOTCHES, Pattern.CELLS])
    period = dice.scale(0.08, 0.8), dice.scale(0.1, 0.7)
    fill = dice.uniform(0.3, 0.9), dice.uniform(0.2, 0.8)
    return material(*colors, pattern, period, fill, 0.37, 0.4, grain=dice.scale(0.1, 0.5))


def banded(dice: Dice, period: tuple[float, float], fill: tuple[float, float]) -> Row:
    colors = dice.choice([(RED, WHITE), (ORANGE, WHITE), (YELLOW, BLACK), (BLACK, WHITE)])
    return material(dice.vary(colors[0]), colors[1], Pattern.CELLS, period, fill)


def legs(x: float, y: float, height: float, radius: float, look: Row) -> list[Row]:
    return [post(i * x, j * y, 0, height, radius, look) for i, j in CORNERS]


def street_lamp(dice: Dice) -> Model:
    height, radius, look = dice.uniform(3, 9), dice.uniform(0.04, 0.09), painted(dice)
    solids = [post(0, 0, 0, height, radius, look), post(0, 0, 0, 1.1, 1.6 * radius, look)]
    arm, glass = dice.choice([0, dice.uniform(0.5, 1.5)]), material(WHITE, glow=0.5)
    if arm:
        solids.append(rod((0, 0, height), (arm, 0, height + 0.3), radius * 0.6, look))
        solids.append(block(arm, 0, height + 0.2, height + 0.36, (0.7, 0.28), glass, (0.7, 0.7)))
    else:
        solids.append(post(0, 0, height, height + 0.5, 0.22, glass, BALL))
    if dice.chance(0.35):
        solids.append(block(0.3, 0, height * 0.5, height * 0.75, (0.55, 0.04), printed(dice)))
    return Model(solids, 0.15, lamp=(arm, 0, height))


def sign(dice: Dice) -> Model:
    height, width, look = dice.uniform(1.1, 3.2), dice.uniform(0.3, 0.8), painted(dice)
    solids = [post(0, 0, 0, height, dice.uniform(0.025, 0.06), look)]
    if dice.chance(0.4):
        solids.append(rod((0, 0.04, height), (0, 0.08, height), width / 2, printed(dice)))
    else:  # a plate, a meter or a traffic light
        sides = width * 0.8, dice.choice([0.12, 0.12, 0.3])
        solids.append(block(0, 0, height - dice.uniform(0.3, 0.9), height, sides, printed(dice)))
    return Model(solids, 0.15)


def board(dice: Dice) -> Model:
    width, height, low = dice.uniform(0.5, 2.2), dice.uniform(1, 2.4), dice.choice([0, 0.6])
    if dice.chance(0.3):
        return Model([block(0, 0, 0, 1.05, (0.6, 0.55), printed(dice), (1, 0.1))], 0.4)
    frame = painted(dice)
    solids = [post(side * width / 2, 0, 0, height, 0.04, frame) for side in SIDES]
    return Model([*solids, block(0, 0, low, height, (width, 0.06), printed(dice))], 0.3, width)


def bollard(dice: Dice) -> Model:
    height, radius = dice.uniform(0.5, 1.3), dice.scale(0.04, 0.2)
    look = banded(dice, (1, height / 2), (1, 0.25)) if dice.chance(0.25) else painted(dice)
    solids = [post(0, 0, 0, height, radius, look, dice.choice([TUBE, (1, 0.85, 0.6)]))]
    if dice.chance(0.5):
        knob = radius * dice.uniform(0.7, 1.3)
        solids.append(post(0, 0, height - knob / 2, height + 1.5 * knob, knob, painted(dice), BALL))
    return Model(solids, radius + 0.04)


def traffic_cone(dice: Dice) -> Model:
    height = dice.uniform(0.4, 0.95)
    look = banded(dice, (1, height), (1, dice.choice([0, 0.3])))
    foot = block(0, 0, 0, 0.04, (0.4, 0.4), material(dice.choice([BLACK, ORANGE])))
    return Model([post(0, 0, 0, height, dice.uniform(0.13, 0.25), look, CONE), foot], 0.25)


def litter_bin(dice: Dice) -> Model:
    height, radius, look = dice.uniform(0.7, 1.3), dice.uniform(0.18, 0.36), painted(dice)
    if dice.chance(0.5):
        lid = post(
            0, 0, height, height + radius * dice.uniform(0.2, 1), radius, painted(dice), DOME
        )
        return Model([post(0, 0, 0, height, radius, look, (0.85, 1, 1)), lid], radius)
    sides = 2 * radius, 1.8 * radius
    lid = block(0, 0, height, height + 0.1, sides, painted(dice), (0.8, 0.8))
    return Model([block(0, 0, 0.03, height, sides, look), lid], 1.35 * radius)


def cabinet(dice: Dice) -> Model:
    sides, height = (dice.uniform(0.4, 1.5), dice.uniform(0.3, 0.8)), dice.uniform(0.6, 2.2)
    look = dice.choice([painted, printed])(dice)
    return Model([block(0, 0, 0, height, sides, look)], math.hypot(*sides) / 2)


def tripod(dice: Dice) -> Model:
    height, look = dice.uniform(1.1, 2), material(dice.choice([BLACK, BLACK, STEEL, YELLOW]))
    feet = [(0.45 * math.cos(angle), 0.45 * math.sin(angle), 0.0) for angle in (0, 2.1, 4.2)]
    solids = [rod(foot, (0, 0, height), 0.02, look) for foot in feet]
    return Model([*solids, block(0, 0, height, height + 0.2, (0.3, 0.15), painted(dice))], 0.45)


def stack(dice: Dice) -> Model:
    """Lumps on top of each other: a pump, a hydrant, a sculpture, a furled parasol."""
    solids, low, widest = [], 0.0, dice.uniform(0.15, 0.4)
    for _ in range(dice.randint(2, 4)):
        high, radius = low + dice.uniform(0.25, 0.8), widest * dice.uniform(0.3, 1)
        look = dice.choice([painted, painted, printed])(dice)
        if dice.chance(0.35):
            solids.append(block(0, 0, low, high, (1.6 * radius, 1.2 * radius), look))
        else:
            profile = dice.choice([TUBE, (0.5, 1, 0.5), (1, 0.8, 0.4), (0.6, 0.9, 1)])
            solids.append(post(dice.around(0.04), 0, low, high, radius, look, profile))
        low = high
    return Model(solids, widest)


def heap(dice: Dice) -> Model:
    """Sacks, bags or boulders."""
    colors, solids = dice.choice([palette.DRAB, PAINT, STONE]), []
    for _ in range(dice.randint(1, 4)):
        place, height = (dice.around(0.3), dice.around(0.3)), dice.uniform(0.25, 0.8)
        solids.append(
            post(*place, -0.1, height, dice.uniform(0.15, 0.35), painted(dice, colors), BALL)
        )
    return Model(solids, 0.6)


def bench(dice: Dice) -> Model:
    length = dice.uniform(1.3, 2.4)
    if dice.chance(0.3):
        return Model([block(0, 0, 0, 0.45, (length, 0.55), painted(dice, STONE))], 0.35, length)
    color = dice.vary(dice.choice([WOOD, dice.pick(PAINT)]))
    slats = material(color, None, Pattern.BARS, (length, 0.13), (0.92, 0.3))
    seat = block(0, 0, 0.41, 0.46, (length, 0.48), material(color))
    back = block(0, 0.24, 0.5, 0.9, (length, 0.04), slats)
    return Model([seat, back, *legs(length * 0.42, 0.2, 0.42, 0.03, painted(dice))], 0.35, length)


def cafe_table(dice: Dice) -> Model:
    frame, seats = material(dice.choice([BLACK, STEEL])), painted(dice)
    solids = [post(0, 0, 0.7, 0.74, 0.4, painted(dice)), post(0, 0, 0, 0.7, 0.035, frame)]
    for x, y in dice.sample(CORNERS, dice.randint(2, 4)):
        solids.append(post(0.5 * x, 0.5 * y, 0.42, 0.47, 0.21, seats))
        solids.append(block(0.5 * x, 0.7 * y, 0.55, 0.88, (0.4, 0.04), seats))
        for dx, dy in CORNERS:
            solids.append(post(0.5 * x + 0.16 * dx, 0.5 * y + 0.17 * dy, 0, 0.55, 0.014, frame))
    if dice.chance(0.4):
        solids.append(post(0, 0, 0.7, 2.2, 0.025, frame))
        solids.append(post(0, 0, 2.1, 2.6, 1.3, painted(dice, palette.BRIGHT), CONE))
    return Model(solids, 1)


def fence(dice: Dice) -> Model:
    length, height, color = dice.uniform(2, 4), dice.uniform(0.8, 1.9), dice.vary(dice.pick(PAINT))
    period = dice.choice([dice.uniform(0.1, 0.25), length]), height / dice.choice([1, 1, 2, 3])
    gaps = 1 - dice.uniform(0.02, 0.06) / period[0], 1 - 0.07 / period[1]
    bars = block(
        0, 0, 0.1, height, (length, 0.02), material(color, None, Pattern.BARS, period, gaps)
    )
    ends = [post(side * length / 2, 0, 0, height + 0.05, 0.035, material(color)) for side in SIDES]
    return Model([bars, *ends], 0.3, length)


def low_wall(dice: Dice) -> Model:
    length, height = dice.uniform(2, 5), dice.uniform(0.35, 1.4)
    look = printed(dice) if dice.chance(0.2) else painted(dice, palette.WALL)
    coping = block(0, 0, height, height + 0.06, (length, 0.42), painted(dice, STONE))
    return Model([block(0, 0, 0, height, (length, 0.34), look), coping], 0.3, length)


def taped_posts(dice: Dice) -> Model:
    length, height, look = dice.uniform(2, 5), dice.uniform(0.7, 1.1), painted(dice)
    tape = banded(dice, (dice.uniform(0.3, 0.8), 1), (0.5, 1))
    band = block(0, 0, height - dice.choice([0.07, 0.2]), height, (length, 0.01), tape)
    ends = [post(side * length / 2, 0, 0, height + 0.05, 0.03, look) for side in SIDES]
    return Model([band, *ends], 0.3, length)


def hoop(dice: Dice) -> Model:
    """A cycle stand, a gate or a goal."""
    half, height, look = dice.uniform(0.3, 1.2), dice.uniform(0.7, 2.2), painted(dice)
    radius = dice.uniform(0.025, 0.08)
    sides = [post(side * half, 0, 0, height, radius, look) for side in SIDES]
    return Model([*sides, rod((-half, 0, height), (half, 0, height), radius, look)], 0.3, 2 * half)


def bicycle(dice: Dice) -> Model:
    """Or, with a body, a scooter."""
    frame, dark, motor = painted(dice), material(BLACK), dice.chance(0.35)
    solids, tyre = [], 0.06 if motor else 0.025
    for hub in -0.52, 0.52:
        rim = [
            (hub + 0.32 * math.cos(i * 0.7), 0, 0.32 + 0.32 * math.sin(i * 0.7)) for i in range(10)
        ]
        solids += [rod(start, end, tyre, dark) for start, end in pairwise(rim)]
    joints = [(-0.52, 0, 0.32), (-0.22, 0, 0.88), (-0.05, 0, 0.3), (0.38, 0, 0.95), (0.52, 0, 0.32)]
    solids += [rod(start, end, 0.022, frame) for start, end in pairwise(joints)]
    solids.append(rod((0.38, -0.28, 1), (0.38, 0.28, 1), 0.02, dark))
    solids.append(rod((-0.38, 0, 0.9), (-0.1, 0, 0.9), 0.06, dark, BALL))
    if motor:
        solids.append(rod((-0.85, 0, 0.68), (0.2, 0, 0.55), 0.24, frame, BALL))
        solids.append(rod((0.4, 0, 0.3), (0.38, 0, 1.1), 0.2, frame, BALL))
    return Model(solids, 0.3, 1.4)


def vehicle(dice: Dice) -> Model:
    # Length, width, height of the body and of the roof; the cabin's share of the length.
    car, van, bus = (4.3, 1.75, 0.88, 1.42, 0.66), (5, 1.9, 1.15, 2, 0.88), (10, 2.5, 1.4, 2.9, 1)
    length, width, waist, roof, cabin = dice.pick({car: 8, van: 3, bus: 0.7})
    length *= dice.uniform(0.88, 1.1)
    color = dice.vary(dice.pick({**PAINT, WHITE: 18, STEEL: 14}))
    paint, tyre, hub = material(color, mottle=0.1, grain=1), material(BLACK), material(STEEL)
    panes = material(color, GLASS, Pattern.CELLS, (1.3, roof - waist), (0.9, 0.75), 0, 0.4, grain=1)
    lights = material(
        color, dice.choice([RED, WHITE]), Pattern.CELLS, (width * 0.7, 0.2), (0.35, 0.7)
    )
    taper = min(cabin + 0.02, 1), 0.85
    solids = [
        block(0, 0, 0.22, waist - 0.15, (length, width), paint),
        block(0, 0, waist - 0.15, waist, (length, width), paint, (0.93, 0.94)),
        block(
            length * (cabin - 1) * 0.3,
            0,
            waist,
            roof,
            (length * cabin * 0.93, width * 0.93),
            panes,
            taper,
        ),
        block(0, 0, waist - 0.36, waist - 0.16, (length + 0.03, width - 0.05), lights),
        block(0, 0, 0.14, 0.36, (length + 0.06, width - 0.1), tyre),
    ]
    for x, y in CORNERS:
        axle, outside = x * length * 0.31, y * width / 2
        solids.append(rod((axle, outside * 0.75, 0.32), (axle, outside * 1.01, 0.32), 0.33, tyre))
        solids.append(rod((axle, outside, 0.32), (axle, outside * 1.03, 0.32), 0.18, hub))
    return Model(solids, width * 0.58, length - width * 0.6)


def stall(dice: Dice) -> Model:
    side, height = dice.uniform(1.8, 3.2), dice.uniform(2, 2.5)
    roof = block(
        0, 0, height, height + dice.uniform(0.2, 1), (side, side), printed(dice), (0.1, 0.1)
    )
    counter = block(0, 0, 0, dice.choice([0.9, height]), (side * 0.85, side * 0.7), printed(dice))
    frame = legs(side * 0.46, side * 0.46, height, 0.03, painted(dice))
    return Model([roof, counter, *frame], side * 0.7, lamp=(side, 0, height))


def pillar(dice: Dice) -> Model:
    height, radius, look = dice.uniform(2, 6), dice.uniform(0.12, 0.4), painted(dice, palette.WALL)
    steps = [block(0, 0, 0, 0.2 * i, (radius * (5 - i),) * 2, look) for i in (1, 2)]
    top = post(0, 0, height, height + 2.5 * radius, 1.3 * radius, painted(dice), BALL)
    return Model([*steps, post(0, 0, 0, height, radius, look, (1, 0.95, 0.8)), top], 2.8 * radius)


FURNITURE: dict[Maker, float] = {
    street_lamp: 3,
    sign: 3,
    board: 2,
    bollard: 4,
    traffic_cone: 2,
    litter_bin: 3,
    cabinet: 2,
    tripod: 1.2,
    stack: 4,
    heap: 1.5,
    bench: 2,
    cafe_table: 1.5,
    fence: 2.5,
    low_wall: 1.5,
    taped_posts: 1.2,
    hoop: 1.2,
    bicycle: 2,
    vehicle: 2,
    stall: 0.7,
    pillar: 0.8,
}
