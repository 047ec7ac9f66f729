"""Trees, bushes and hedges."""

import math

from .dice import Dice
from .furniture import Maker, painted
from .palette import FOLIAGE, STONE, WALL, shade
from .shapes import BALL, CONE, Model, Pattern, Row, block, material, post, rod

TAPERED = 1, 0.7, 0.35


def foliage(dice: Dice, grain: float, holes: float) -> Row:
    color = dice.vary(dice.pick(FOLIAGE), hue=0.12)
    colors = shade(color, 0.55), shade(color, 1.2)
    return material(*colors, Pattern.BLOTCHES, fill=(0.5, 1), mottle=0.5, grain=grain, holes=holes)


def bark(dice: Dice) -> Row:
    return material(dice.vary((0.33, 0.28, 0.23), 0.5), mottle=0.35, grain=0.15)


def leafy_tree(dice: Dice) -> Model:
    trunk, crown = dice.uniform(2.2, 4), dice.uniform(1.2, 3.5)
    leaves, wood = foliage(dice, dice.uniform(0.25, 0.5), dice.uniform(0.15, 0.55)), bark(dice)
    solids = [post(0, 0, 0, trunk + crown, crown * 0.08, wood, TAPERED)]
    for _ in range(dice.randint(4, 7)):
        x, y, low = (
            dice.around(crown * 0.6),
            dice.around(crown * 0.6),
            trunk + dice.random() * crown,
        )
        radius = crown * dice.uniform(0.45, 0.75)
        solids.append(post(x, y, low, low + 1.8 * radius, radius, leaves, BALL))
        solids.append(rod((0, 0, trunk * 0.8), (x, y, low + radius), crown * 0.03, wood, TAPERED))
    return Model(solids, crown * 0.08)


def bare_tree(dice: Dice) -> Model:
    height, wood = dice.uniform(3, 11), bark(dice)
    solids = [post(0, 0, 0, height, height * 0.02, wood, (1, 0.6, 0.1))]
    for _ in range(dice.randint(8, 14)):
        start, angle = (0.0, 0.0, max(height * dice.uniform(0.25, 0.8), 2)), dice.angle()
        reach, radius = (height - start[2]) * dice.uniform(0.3, 0.55), height * 0.006
        for _ in range(3):  # a bough, then twigs from half way along it
            x, y = start[0] + reach * math.cos(angle), start[1] + reach * math.sin(angle)
            end = x, y, start[2] + reach * dice.uniform(0.4, 1.3)
            solids.append(rod(start, end, radius, wood, TAPERED))
            start = (start[0] + x) / 2, (start[1] + y) / 2, (start[2] + end[2]) / 2
            angle, reach, radius = angle + dice.around(1.3), reach * 0.75, radius * 0.65
    return Model(solids, height * 0.02)


def conifer(dice: Dice) -> Model:
    height = dice.scale(1.5, 12)
    radius, needles = height * dice.uniform(0.14, 0.28), foliage(dice, 0.06 + height * 0.025, 0.15)
    solids = [post(0, 0, 0, height / 2, height * 0.02, bark(dice))]
    for tier in range(4):
        low = height * (0.08 + 0.17 * tier)
        solids.append(
            post(0, 0, low, low + height * 0.45, radius * (1 - 0.2 * tier), needles, CONE)
        )
    return Model(solids, radius * 0.9)


def bush(dice: Dice) -> Model:
    radius, height = dice.uniform(0.25, 1), dice.uniform(0.5, 2)
    leaves = foliage(dice, dice.uniform(0.08, 0.2), dice.uniform(0.05, 0.4))
    solids, low = [], -0.1
    if dice.chance(0.35):  # in a tub
        low = dice.uniform(0.3, 0.7)
        solids.append(post(0, 0, 0, low + 0.1, radius * 0.8, painted(dice, STONE), (0.7, 0.87, 1)))
    for _ in range(dice.randint(1, 3)):
        x, y, top = dice.around(radius / 3), dice.around(radius / 3), height * dice.uniform(0.7, 1)
        solids.append(post(x, y, low, low + top, radius, leaves, (0.5, 1, 0)))
    return Model(solids, radius * 1.2)


def hedge(dice: Dice) -> Model:
    length, height, leaves = dice.uniform(2, 5), dice.uniform(0.5, 1.7), foliage(dice, 0.12, 0)
    top = rod((-length / 2, 0, height), (length / 2, 0, height), 0.42, foliage(dice, 0.15, 0.2))
    return Model([block(0, 0, 0, height, (length, 0.85), leaves, (1, 0.9)), top], 0.5, length)


def far_trees(dice: Dice) -> Model:
    """A clump on the skyline."""
    leaves, solids = foliage(dice, dice.uniform(0.6, 1.4), dice.uniform(0.1, 0.4)), []
    for x in (-9, -3, 3, 9):
        profile = dice.choice([BALL, BALL, CONE])
        solids.append(
            post(x, dice.around(3), -1, dice.uniform(6, 17), dice.uniform(4, 6), leaves, profile)
        )
    return Model(solids, 6, 18)


def hill(dice: Dice) -> Model:
    """Wooded, or dotted with houses; it closes the horizon."""
    woods, houses = dice.vary(dice.pick(FOLIAGE)), dice.vary(dice.pick(WALL))
    fill, grain = (dice.uniform(0, 0.45), 0.1), dice.scale(1.5, 5)
    look = material(woods, houses, Pattern.BLOTCHES, fill=fill, mottle=0.6, grain=grain)
    height = dice.scale(6, 40)
    return Model([block(0, 25, 0, height, (260, 50), look, (dice.uniform(0.3, 0.8), 0.1))], 25, 260)


TREES: dict[Maker, float] = {leafy_tree: 4, bare_tree: 2, conifer: 1.5}
PLANTS: dict[Maker, float] = {**TREES, bush: 4, hedge: 1}
