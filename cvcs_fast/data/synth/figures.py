"""Dressed, posed people, as solids to draw and as points to label."""

from typing import NamedTuple

import numpy as np

from . import shapes
from .crowd import Moment
from .dice import Dice
from .palette import BLACK
from .render import SIGHTLINES
from .shapes import Array, rotate
from .skeleton import Joint, make_builds, pose
from .wardrobe import dress

# What is looked for to tell whether someone shows, from head to shins: points that lie some share
# of the way between two joints, and some metres off that line, so that no thin pole hides them all.
_MARKS = [
    *((Joint.CHIN, Joint.CROWN, share, 0.05) for share in (0.8, 0.55, 0.3)),
    *((Joint.PELVIS, Joint.COLLAR, share, 0.13) for share in (0.85, 0.6, 0.3)),
    *((Joint.SHOULDER + i, Joint.ELBOW + i, share, 0.04) for share in (0, 0.8) for i in (0, 1)),
    *((Joint.HIP + i, Joint.KNEE + i, share, 0.07) for share in (0.1, 0.7) for i in (0, 1)),
    *((Joint.KNEE + i, Joint.ANKLE + i, 0.5, 0.04) for i in (0, 1)),
]
_EXTREMES = (0.94, 1.14), (0.97, 1.2), (0.8, 2.4)  # factors of height, girth and creases
_FROM, _TO, _SHARES, _ASIDE = map(np.array, zip(*_MARKS, strict=True))
_OFFSETS = rotate(np.outer(_ASIDE, (1, 0, 0)), 2.1 * np.arange(SIGHTLINES))


class Posed(NamedTuple):
    solids: Array  # [S, SOLID_COLUMNS]
    shade: Array  # [N, DECAL_COLUMNS]: the dim ground under each
    heads: Array  # [N, 3]: their centres
    marks: Array  # [N, SIGHTLINES, 3]


class Figures:
    def __init__(self, dice: Dice, count: int, weather: str, extremes: float = 0) -> None:
        rng = dice.arrays()
        # Real crowds wear more, and stand taller or shorter than a rough calibration says.
        taller, broader, creased = (
            dice.scale(*span) ** extremes if extremes else 1 for span in _EXTREMES
        )
        builds = make_builds(rng, count)
        self.builds = builds._replace(scale=builds.scale * taller, girth=builds.girth * broader)
        parts = dress(rng, self.builds, weather)
        scale = self.builds.scale
        self.radii = (0.08 + 0.16 * self.builds.girth) * scale  # of the ground that each takes
        look = shapes.material(BLACK, mottle=0)
        opacity = dice.uniform(0.1, 0.45)
        self.shade = shapes.decal(
            (0, 0, 0), (0.6, 0.6), look, rounding=1, feather=0.6, opacity=opacity
        )

        rows = np.zeros((len(parts), count, shapes.SOLID_COLUMNS), np.float32)
        numbers = np.zeros((len(parts), 7, count), np.float32)  # span, half size and shift
        worn = np.zeros((len(parts), count), bool)
        for index, part in enumerate(parts):
            rows[index, :, shapes.IS_BOX], rows[index, :, shapes.PROFILE] = (
                part.is_box,
                part.profile,
            )
            rows[index, :, shapes.MATERIAL], worn[index] = part.material, part.worn
            for column, value in enumerate((*part.span, *part.half_size, *part.shift)):
                numbers[index, column] = value
        numbers[:, 2:] *= scale
        rows[..., shapes.MATERIAL][..., shapes.MOTTLE] *= creased

        # From here on, one row for each part that is worn.
        kind, self.owners = worn.nonzero()
        self.rows, values = rows[worn], numbers[kind, :, self.owners]
        self.spans, self.rows[:, shapes.HALF_SIZE], self.shifts = np.split(values, [2, 4], -1)
        self.joints = np.array([part.joints for part in parts])[kind]

    def pose(self, moment: Moment) -> Posed:
        joints, turns = pose(self.builds, moment)
        headings = moment.headings.astype(np.float32)
        joints = rotate(joints, headings[:, None])
        joints[..., :2] += moment.places[:, None]

        slots = np.full(len(self.radii), -1)
        slots[moment.who] = np.arange(len(moment.who))
        present = np.flatnonzero(slots[self.owners] >= 0)
        person, (first, second) = slots[self.owners[present]], self.joints[present].T
        solids, spans = self.rows[present], self.spans[present]
        solids[:, shapes.HEADING] = headings[person] + turns[person] * (first == Joint.CHIN)
        start = joints[person, first]
        bone = joints[person, second] - start
        start += rotate(self.shifts[present], solids[:, shapes.HEADING])
        solids[:, shapes.BASE] = start + bone * spans[:, :1]
        solids[:, shapes.TOP] = start + bone * spans[:, 1:]

        shade = np.tile(np.array(self.shade, np.float32), (len(joints), 1))
        shade[:, :2] = moment.places
        marks = joints[:, _FROM] + (joints[:, _TO] - joints[:, _FROM]) * _SHARES[:, None] + _OFFSETS
        return Posed(solids, shade, joints[:, [Joint.CHIN, Joint.CROWN]].mean(1), marks)
