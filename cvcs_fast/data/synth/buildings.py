"""Buildings. Each faces -y, with the middle of its front at the origin."""

from .dice import Dice
from .furniture import painted, printed
from .palette import DRAB, GLASS, WALL, shade
from .shapes import Model, Pattern, Row, block, material, post

DEPTH = 10  # metres


def windows(dice: Dice, storey: float) -> Row:
    wall = dice.vary(dice.pick(WALL))
    glass = dice.vary(shade(GLASS, dice.scale(0.7, 3)), hue=0.15)
    period = dice.uniform(1.2, 3.8), storey
    fill = dice.choice([dice.uniform(0.3, 0.7), 0.97]), dice.uniform(0.35, 0.75)
    mottle, grain = dice.uniform(0.04, 0.2), dice.scale(0.5, 2.5)
    return material(wall, glass, Pattern.WINDOWS, period, fill, 0, 0.6, mottle, grain)


def ground_floor(dice: Dice, storey: float) -> Row:
    """Shop fronts, panels or masonry."""
    wall = dice.vary(dice.pick(WALL))
    if dice.chance(0.5):
        period, glass = (dice.uniform(0.9, 3), storey), shade(GLASS, dice.scale(0.8, 2.5))
        fill, grain = (dice.uniform(0.6, 0.97), 0.9), dice.scale(0.25, 1)
        return material(wall, glass, Pattern.WINDOWS, period, fill, 0, 0.7, 0.15, grain)
    period = dice.choice([(dice.uniform(0.8, 2), storey), (0.3, 0.1), (0.8, 0.4)])
    fill = 1 - 0.025 / period[0], 1 - 0.02 / period[1]
    return material(shade(wall, 0.6), wall, Pattern.CELLS, period, fill, 0.5, 0.1, 0.08, 1.5)


def building(dice: Dice, detailed: bool = True) -> Model:
    length, storey = dice.uniform(8, 30), dice.uniform(2.8, 3.8)
    height, middle = storey * round(dice.scale(1, 7)), DEPTH / 2
    eaves, roofing = (length + 0.6, DEPTH + 0.6), painted(dice, {**WALL, **DRAB})
    solids = [block(0, middle, 0, height, (length, DEPTH), windows(dice, storey))]
    if dice.chance(0.4):
        ridge = dice.choice([1, 0.7]), 0.02
        solids.append(
            block(0, middle, height, height + dice.uniform(1.5, 4), eaves, roofing, ridge)
        )
    else:
        solids.append(block(0, middle, height, height + 0.4, eaves, roofing))
    if not detailed:
        return Model(solids, middle, length)

    if dice.chance(0.7):
        solids.append(
            block(0, middle, 0, storey, (length + 0.2, DEPTH + 0.2), ground_floor(dice, storey))
        )
    for _ in range(dice.randint(1, 5)):  # doors, posters, fascias and pipes
        x, low = dice.around(length / 2 - 2), dice.choice([0, 0, 0.8, storey - 0.6])
        if dice.chance(0.25):
            solids.append(post(x, -0.15, 0, height, 0.06, painted(dice)))
        else:
            sides, tall = (dice.uniform(0.6, 2 + low), dice.uniform(0.25, 0.5)), 2.1 - low * 0.45
            look = dice.choice([painted, printed])(dice)
            solids.append(block(x, 0, low, low + max(tall, 0.5), sides, look))
    if dice.chance(0.3):
        sides, look, count = (0.4, 0.6), painted(dice, WALL), int(length / 4) + 1
        for i in range(count + 1):
            solids.append(block(length * (i / count - 0.5), 0, 0, height, sides, look))
    return Model(solids, middle, length)
