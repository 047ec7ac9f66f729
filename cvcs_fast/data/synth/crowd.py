"""Where people are. Each group follows a formula of time, so any frame costs the same."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..area import Area
from .dice import Dice
from .layout import SLIM, Layout
from .render import spread
from .settings import Settings
from .shapes import Array, directions, rotate

_SHORTEST_WALK = 3  # metres


class Moment(NamedTuple):
    """The people who are present."""

    who: NDArray[np.intp]  # [N]: their numbers in the crowd
    places: Array  # [N, 2]
    headings: Array  # [N]
    speeds: Array  # [N], in m/s
    seconds: float


class _Group(NamedTuple):
    x: float
    y: float
    heading: float
    speed: float  # 0 for those who stand
    pause: float  # how long it stays away between crossings, as a share of a crossing
    lead: float  # the share of its round that it is ahead by


def choose_size(dice: Dice, settings: Settings) -> int:
    """How many people a scene has at most. Small crowds are the commoner."""
    least, most = settings.people
    if least == 0 and dice.chance(0.03):
        return 0
    return min(int(dice.scale(least + 10, most + 11)) - 10, most)


def _formation(dice: Dice, kind: str, size: int, gap: float) -> list[tuple[float, float, float]]:
    """Each member's place (ahead, to the left) and heading, relative to the group's."""
    if kind == "queue":
        bend = dice.around(0.03)
        return [
            (-i * gap, bend * i * i + dice.around(0.15), dice.gauss(0, 0.5)) for i in range(size)
        ]
    if kind == "talk":
        radius = gap * (0.4 + 0.1 * size)
        angles = [math.tau * i / size + dice.around(0.3) for i in range(size)]
        return [(-radius * math.cos(angle), -radius * math.sin(angle), angle) for angle in angles]
    if kind == "audience":
        reach = gap * math.sqrt(size) * 0.35
        return [
            (dice.gauss(0, reach * 0.7), dice.gauss(0, reach * 1.4), dice.gauss(0, 0.5))
            for _ in range(size)
        ]
    abreast = min(size, dice.randint(2, 4))
    rows = [divmod(i, abreast) for i in range(size)]
    return [
        (dice.around(0.3) - 1.4 * gap * row, gap * (i - (abreast - 1) / 2), 0) for row, i in rows
    ]


def _form_groups(dice: Dice, layout: Layout, count: int) -> tuple[Array, Array]:
    """Groups [G, 6] as in `_Group`, and members [N, 4]: a group's number, and a place in it."""
    _, _, x_max, y_max = layout.grounds
    often = {"stroll": 3, "commute": 3, "march": 3, "talk": 1.5, "queue": 0.2, "audience": 0.2}
    kinds = {kind: weight * dice.random() ** 3 + 1e-3 for kind, weight in often.items()}
    spacing, sociable = dice.uniform(0.5, 1), dice.uniform(0.1, 0.65)
    # Marchers keep together on one way, at one pace.
    route, pace, pause = layout.ways[0], dice.uniform(0.8, 1.6), dice.uniform(0, 0.4)
    column = min(count / route.width * dice.scale(0.2, 1.5), x_max, y_max)

    groups: list[_Group] = []
    members: list[tuple[float, ...]] = []
    while len(members) < count:
        kind, size = dice.pick(kinds), 1
        while size < 6 and dice.chance(sociable):
            size += 1
        if kind in ("queue", "audience"):
            size = dice.randint(4, 14 if kind == "queue" else 10 + count // 3)
        size = min(size, count - len(members))
        speed = 0 if kind in ("talk", "queue", "audience") else dice.uniform(0.7, 1.7)
        place = dice.around(x_max * 0.95), dice.around(y_max * 0.95), dice.angle()
        timing = speed, dice.uniform(0, 0.8), dice.random()
        if kind == "march":
            place = route.place(dice.around(column), dice.around(route.width * 0.45))
            timing = pace + dice.around(0.04), pause, 0
        elif kind == "commute":
            way = dice.choice(layout.ways)
            x, y, heading = way.place(0, dice.around(way.width * 0.4))
            place = x, y, heading + dice.choice([0, math.pi])
        formation = _formation(dice, kind, size, spacing * dice.uniform(0.9, 1.3))
        members += [(len(groups), *member) for member in formation]
        groups.append(_Group(*place, *timing))
    return np.array(groups).reshape(-1, 6), np.array(members).reshape(-1, 4)


def _free_run(layout: Layout, starts: Array, toward: Array) -> tuple[Array, NDArray[np.bool_]]:
    """How far one can walk from `starts` [G, 2], and whether that is to the grounds' edge."""
    to_edge = (layout.grounds[2:] - starts * np.sign(toward)) / np.abs(toward).clip(1e-9)
    to_edge = to_edge.min(-1).clip(0)
    barriers = layout.obstacles[layout.obstacles[:, 2] >= SLIM]
    x, y = barriers[:, 0] - starts[:, :1], barriers[:, 1] - starts[:, 1:]  # [G, O]
    ahead, aside = x * toward[:, :1] + y * toward[:, 1:], x * toward[:, 1:] - y * toward[:, :1]
    reach = barriers[:, 2] + 0.3
    stops = np.where((ahead > 0) & (np.abs(aside) < reach), ahead - reach - 0.5, np.inf)
    to_barrier = stops.min(-1, initial=np.inf).clip(0)
    return np.minimum(to_edge, to_barrier), to_edge <= to_barrier


class Crowd:
    """Walkers pace a straight, free line. Where it crosses the whole grounds, they may leave at its
    end and come back later at its start, as long as `least` people stay.
    """

    def __init__(self, dice: Dice, layout: Layout, radii: Array, least: int, eyes: Array) -> None:
        self.radii, rng = radii, dice.arrays()
        x, y = layout.grounds.x_max - 0.2, layout.grounds.y_max - 0.2
        self.bounds = Area(-x, -y, x, y)  # nobody stands right on the edge
        low_cameras = eyes[eyes[:, 2] < 2.6] * (1, 1, 0) + (0, 0, 0.7)
        self.obstacles = np.concatenate([layout.obstacles, low_cameras]).astype(np.float32)
        groups, members = _form_groups(dice, layout, len(radii))
        group = members[:, 0].astype(int)

        anchors = spread(groups[:, :2], 0.3, self.obstacles, self.bounds).astype(float)
        heading, speed, pause, lead = groups[:, 2:].T
        toward = directions(heading)
        ahead, exits = _free_run(layout, anchors, toward)
        behind, enters = _free_run(layout, anchors, -toward)
        walks = (speed > 0) & (ahead + behind > _SHORTEST_WALK)
        leaves = walks & exits & enters
        least = max(least, round(len(radii) * dice.uniform(0, 0.7)))
        leaving = np.bincount(group, minlength=len(groups)) * leaves
        leaves &= leaving.cumsum() <= len(radii) - least
        length = np.maximum(ahead + behind, _SHORTEST_WALK)
        period = length + np.where(leaves, np.maximum(pause * length, _SHORTEST_WALK), length)
        # Marchers, who have no lead, pass their anchors together at this time.
        start = behind + walks * (lead * period - speed * dice.uniform(0, 25))

        offsets = rotate(members[:, 1:3], heading[group])
        self.origins = (anchors - toward * behind[:, None])[group] + offsets
        self.toward, self.headings = toward[group], heading[group] + members[:, 3]
        self.speeds, self.leaves = (speed * walks)[group], leaves[group]
        self.lengths, self.periods, self.starts = length[group], period[group], start[group]
        self.phases = rng.uniform(0, math.tau, (len(radii), 3))
        self.rates = rng.uniform(0.1, 0.5, (len(radii), 3))  # radians a second

    def at(self, seconds: float) -> Moment:
        walked = (self.starts + self.speeds * seconds) % self.periods
        walking, returning = self.speeds > 0, walked > self.lengths
        along = np.where(returning, self.periods - walked, walked)
        sway = np.sin(self.phases + self.rates * seconds)
        drift = sway[:, :2] * np.where(walking, 0.25, 0.06)[:, None]
        places = self.origins + self.toward * along[:, None] + drift
        # Those who stay turn round over the last metre of their line.
        to_end = np.minimum(along, self.lengths - along) * np.where(returning, -1, 1)
        turn = (0.5 - to_end).clip(0, 1) * (walking & ~self.leaves)
        headings = self.headings + math.pi * turn + sway[:, 2] * np.where(walking, 0.12, 0.4)
        who = np.flatnonzero(~(self.leaves & returning))
        places = spread(places[who], self.radii[who], self.obstacles, self.bounds)
        return Moment(who, places, headings[who], self.speeds[who], seconds)
