"""What people are made of: body parts, clothes and what they carry, each hung on two joints."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import palette, shapes
from .palette import BRIGHT, DENIM, DRAB
from .shapes import BALL, DOME, TUBE, Array, Pattern, Point
from .skeleton import CARRYING, HOLDING_UP, Builds, Joint

Mask = NDArray[np.bool_]
Number = Array | float  # one for each person, or one for all


class Part(NamedTuple):
    name: str
    joints: tuple[int, int]
    span: tuple[Number, Number]  # of its base and top, as shares of the way between the joints
    half_size: tuple[Number, Number]  # width and depth
    profile: Point
    material: Array  # [N, MATERIAL_COLUMNS]
    worn: Mask | bool = True
    shift: tuple[Number, Number, Number] = (0, 0, 0)  # ahead, left and up
    is_box: bool = False


class _Tailor:
    """Draws one value for each person."""

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng, self.count = rng, count
        self.drab = rng.choice([0.35, 0.6, 0.75, 0.85, 0.95])
        self.plain = np.tile(np.array(shapes.material((0, 0, 0)), np.float32), (count, 1))

    def some(self, share: Number) -> Mask:
        return self.rng.random(self.count) < share

    def uniform(self, least: float, most: float) -> Array:
        return self.rng.uniform(least, most, self.count)

    def colors(self, *mixture: tuple[palette.Palette, float], hue: float = 0.1) -> Array:
        colors = np.array([color for source, _ in mixture for color in source])
        weights = [(np.array(list(source.values())), share) for source, share in mixture]
        steps = np.concatenate([share * each / each.sum() for each, share in weights]).cumsum()
        chosen = colors[steps.searchsorted(self.uniform(0, steps[-1]))]
        faded = self.uniform(0, 5 * hue)[:, None]
        chosen += faded * (chosen.mean(-1, keepdims=True) - chosen)
        variation = self.rng.uniform(1 - hue, 1 + hue, (self.count, 3))
        return (chosen * variation * self.uniform(0.8, 1.2)[:, None]).clip(0, 0.95)

    def material(self, colors: Array, mottle: Number, grain: Number) -> Array:
        rows = self.plain.copy()
        rows[:, shapes.COLOR] = rows[:, shapes.ACCENT] = colors
        rows[:, shapes.MOTTLE], rows[:, shapes.GRAIN] = mottle, grain
        return rows

    def cloth(self, denim: float = 0.05, patterned: float = 0) -> Array:
        bright = (1 - self.drab) * (1 - denim) ** 2
        colors = self.colors((DRAB, self.drab), (BRIGHT, bright), (DENIM, denim))
        creases = self.uniform(0.4, 1.3) * (0.1 + 0.05 / (colors.mean(-1) + 0.03))
        rows = self.material(colors, creases, self.uniform(0.07, 0.22))
        if patterned:  # stripes, checks and prints
            kinds = self.rng.choice([Pattern.CELLS, Pattern.CELLS, Pattern.BLOTCHES], self.count)
            rows[:, shapes.PATTERN] = kinds * self.some(patterned)
            rows[:, shapes.ACCENT] = self.colors((DRAB, 1), (BRIGHT, 1))
            rows[:, shapes.PERIOD] = np.exp(self.rng.uniform(-3, -0.5, (self.count, 2)))
            fills = self.rng.uniform((0.3, 0.15), (1.5, 0.7), (self.count, 2))
            rows[:, shapes.FILL] = fills.clip(0, 1)  # cells that meet side by side are stripes
        return rows


def _either(where: Mask, these: Array, others: Array) -> Array:
    return np.where(where[:, None], these, others)


def _both_sides(part: Part) -> list[Part]:
    return [part, part._replace(joints=(part.joints[0] + 1, part.joints[1] + 1))]


def _body(tailor: _Tailor, girth: Array, skin: Array, top: Array, cold: float) -> list[Part]:
    some, uniform = tailor.some, tailor.uniform
    padded, bottom = some(cold), tailor.cloth(denim=0.5, patterned=0.03)
    coat, bare_legs = padded & some(0.35), some(0.45 * (1 - cold) ** 2)
    skirt, tails = ~coat & some(0.12), uniform(-1, -0.35)
    bulk = girth * np.where(padded, uniform(1.05, 1.25), 1)
    leg = girth * np.where(bare_legs | skirt, 0.95, uniform(0.95, 1.3))
    arm = bulk * np.where(padded, 1.15, 1)
    shins = _either(bare_legs | (skirt & some(0.6)), skin, bottom)
    sleeves = _either(some(0.1), tailor.cloth(), top)
    forearms = _either(~padded & some(0.8 - 0.7 * cold), skin, sleeves)
    drape = _either(coat | some(0.4), top, tailor.cloth(patterned=0.3))
    shoes = tailor.material(tailor.colors((DRAB, 3), ({palette.WHITE: 1}, 1)), 0.2, 0.05)

    front, unzipped = top.copy(), padded & some(0.35)  # a strip of the shirt shows
    front[unzipped, shapes.PATTERN], front[unzipped, shapes.PERIOD] = Pattern.CELLS, (1.2, 0.9)
    front[unzipped, shapes.FILL] = 0.91, 1
    front[unzipped, shapes.ACCENT] = top[unzipped, shapes.COLOR]
    front[unzipped, shapes.COLOR] = top[unzipped, shapes.ACCENT]

    limbs = [
        Part(
            "thigh",
            (Joint.KNEE, Joint.HIP),
            (-0.08, 1.05),
            (0.08 * leg, 0.09 * leg),
            (0.76, 0.98, 0.9),
            _either(skirt | (coat & (tails < -0.65)), drape, bottom),
        ),
        Part(
            "shin",
            (Joint.ANKLE, Joint.KNEE),
            (-0.03, 1.08),
            (0.06 * leg, 0.066 * leg),
            (0.82, 0.98, 0.98),
            shins,
        ),
        Part(
            "shoe",
            (Joint.ANKLE, Joint.TOE),
            (-0.42, 1.1),
            (0.052, 0.048),
            (0.6, 1, 0.45),
            shoes,
            shift=(0, 0, -0.015),
        ),
        Part(
            "upper arm",
            (Joint.ELBOW, Joint.SHOULDER),
            (-0.1, 0.92),
            (0.05 * arm, 0.055 * arm),
            (0.8, 0.97, 1),
            sleeves,
        ),
        Part(
            "shoulder",
            (Joint.ELBOW, Joint.SHOULDER),
            (0.68, 1.12),
            (0.052 * arm, 0.057 * arm),
            BALL,
            sleeves,
        ),
        Part(
            "forearm",
            (Joint.WRIST, Joint.ELBOW),
            (0, 1.1),
            (0.043 * arm, 0.043 * arm),
            (0.7, 0.97, 0.9),
            forearms,
        ),
        Part(
            "hand",
            (Joint.ELBOW, Joint.WRIST),
            (0.9, 1.55),
            (0.028, 0.042),
            BALL,
            _either(some(0.25 * cold), shoes, skin),
        ),
    ]
    trunk, chest = (Joint.PELVIS, Joint.COLLAR), (0.172 * bulk, 0.12 * bulk * girth**0.5)
    hem = np.where(padded, uniform(-0.18, 0.08), uniform(-0.02, 0.2))
    return [
        *(part for limb in limbs for part in _both_sides(limb)),
        Part("hips", trunk, (-0.2, 0.3), (0.168 * girth, 0.113 * girth), (0.8, 1, 0.8), bottom),
        Part("chest", trunk, (hem, 0.85), chest, (1.06, 1.04, 0.94), front),
        Part(
            "yoke", trunk, (0.84, 1.05), (0.06 + 0.13 * bulk, 0.95 * chest[1]), (1, 0.78, 0.2), top
        ),
        Part(
            "skirt or coat tails",
            trunk,
            (tails, 0.25),
            chest,
            (1.3, 1.2, 0.98),
            drape,
            coat | skirt,
        ),
        Part("neck", (Joint.COLLAR, Joint.CROWN), (-0.1, 0.4), (0.05, 0.052), TUBE, skin),
        Part(
            "scarf or collar",
            trunk,
            (0.85, 1.13),
            (0.11, 0.11),
            (0.5, 1, 0.6),
            _either(some(0.6), top, tailor.cloth()),
            padded & some(0.6),
            (-0.025, 0, 0),
        ),
    ]


def _head(tailor: _Tailor, size: Array, skin: Array, top: Array, cold: float) -> list[Part]:
    some, uniform, joints = tailor.some, tailor.uniform, (Joint.CHIN, Joint.CROWN)
    face = skin.copy()
    face[:, shapes.PATTERN], face[:, shapes.ACCENT] = Pattern.FACE, 0.35 * skin[:, shapes.COLOR]
    hair = tailor.material(tailor.colors((palette.HAIR, 1), hue=0.04), 0.3, 0.04)
    hooded, long = some(0.03 + 0.08 * cold), some(0.3)
    hair, volume = _either(hooded, top, hair), size * np.where(hooded, 1.25, uniform(0.98, 1.15))
    hat, hatted = tailor.cloth(), ~hooded & some(tailor.rng.uniform(0.03, 0.3))
    brim, peaked = uniform(0.12, 0.19), some(0.7)
    return [
        Part("face", joints, (0, 1), (0.078 * size, 0.096 * size), BALL, face),
        Part(
            "hair or hood",
            joints,
            (0.2, 1.07),
            (0.085 * volume, 0.098 * volume),
            BALL,
            hair,
            hooded | long | some(0.93),
            (-0.02 * volume, 0, 0),
        ),
        Part(
            "long hair",
            joints,
            (uniform(-0.8, 0), 0.75),
            (0.094 * volume, 0.07 * volume),
            (0.75, 1, 0.85),
            hair,
            long | hooded,
            (-0.05 * size, 0, 0),
        ),
        Part(
            "hat",
            joints,
            (0.66, uniform(1.1, 1.25)),
            (0.098 * volume, 0.112 * volume),
            DOME,
            hat,
            hatted,
            (-0.008, 0, 0),
        ),
        Part(
            "brim or peak",
            joints,
            (0.68, 0.74),
            (np.where(peaked, 0.08, brim), np.where(peaked, 0.1, brim)),
            TUBE,
            hat,
            hatted & some(0.55),
            (0.08 * peaked, 0, 0),
        ),
    ]


def _luggage(tailor: _Tailor, builds: Builds, rain: bool) -> list[Part]:
    """Also sets the arms that hold it."""
    some, uniform, rng = tailor.some, tailor.uniform, tailor.rng
    trunk, girth = (Joint.PELVIS, Joint.COLLAR), builds.girth
    laden, bag = rng.uniform(0.3, 1.6), tailor.cloth(patterned=0.15)
    shopping, wheeling = some(0.15 * laden), some(0.025 * laden)
    sheltered = some(rng.uniform(0.15, 0.6) if rain else 0.006)
    builds.arms[shopping | wheeling, 0], builds.arms[sheltered, 1] = CARRYING, HOLDING_UP
    pack, canopy = uniform(0.07, 0.13), uniform(0.42, 0.55)
    beside = rng.choice([-1, 1], tailor.count) * (0.19 * girth + 0.04)
    return [
        Part(
            "backpack",
            trunk,
            (uniform(0.05, 0.35), 0.95),
            (uniform(0.13, 0.18), pack),
            (0.85, 1, 0.55),
            bag,
            some(0.22 * laden),
            (-0.11 * girth - 0.8 * pack, 0, 0),
        ),
        Part(
            "shoulder bag",
            trunk,
            (-0.2, uniform(0.2, 0.4)),
            (0.06, uniform(0.12, 0.2)),
            (0.9, 1, 0.7),
            bag,
            some(0.17 * laden),
            (-0.04, beside, 0),
        ),
        Part(
            "carrier bag",
            (Joint.ELBOW, Joint.WRIST),
            (uniform(2.3, 3), 1.45),
            (0.06, uniform(0.12, 0.2)),
            (0.6, 0.9, 1),
            _either(some(0.4), bag, tailor.cloth()),
            shopping & ~wheeling,
            is_box=True,
        ),
        Part(
            "suitcase",
            (Joint.FLOOR, Joint.PELVIS),
            (0.03, uniform(0.55, 0.8)),
            (0.18, 0.11),
            TUBE,
            bag,
            wheeling,
            (-0.3, 0.33, 0),
            is_box=True,
        ),
        Part(
            "umbrella",
            (Joint.CROWN, Joint.ALOFT),
            (0.3, 1.05),
            (canopy, canopy),
            DOME,
            bag,
            sheltered,
        ),
        Part(
            "umbrella's stick",
            (Joint.WRIST + 1, Joint.ALOFT),
            (0, 1),
            (0.01, 0.01),
            TUBE,
            bag,
            sheltered,
        ),
    ]


def dress(rng: np.random.Generator, builds: Builds, weather: str) -> list[Part]:
    tailor = _Tailor(rng, len(builds.scale))
    # The share who wear a jacket.
    cold = 0.95 if weather in ("rain", "snow") else rng.choice([0.1, 0.5, 0.8, 0.95])
    skin = tailor.material(tailor.colors((palette.SKIN, 1), hue=0.03), 0.04, 0.1)
    top = tailor.cloth(patterned=0.16)
    return [
        *_head(tailor, builds.head_scale, skin, top, cold),
        *_body(tailor, builds.girth, skin, top, cold),
        *_luggage(tailor, builds, weather == "rain"),
    ]
