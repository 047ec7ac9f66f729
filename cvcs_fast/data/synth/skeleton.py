"""Poses: where each person's joints are, from their gait and habits."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .crowd import Moment
from .shapes import Array

STANDARD_HEIGHT = 1.75  # metres: lengths here and in wardrobe.py are for someone this tall


class Joint(IntEnum):
    """From HIP on, each is the left one, and the right one follows it."""

    FLOOR, PELVIS, COLLAR, CHIN, CROWN, ALOFT = range(6)
    HIP, KNEE, ANKLE, TOE, SHOULDER, ELBOW, WRIST = range(6, 20, 2)


JOINTS = 20
_SIDES = np.array([1, -1], np.float32)

# Radians of the upper arm forwards and outwards, of the forearm likewise; and how much it swings.
SWINGING, CARRYING, HOLDING_UP = (
    (0, 0.1, 0.25, 0.03, 1),
    (0, 0.17, 0.05, 0.1, 0.25),
    (0.3, 0.1, 2.1, -0.5, 0),
)
_ARM_HABITS = {
    SWINGING: 10,
    (-0.22, 0.2, 0.65, -0.3, 0.1): 4,  # in a pocket
    (0.1, 0.08, 1.7, -0.35, 0.1): 2,  # holding a telephone or a strap
    (0.2, 0.1, 1.6, -1.2, 0): 1,  # folded
    (-0.35, 0.1, -0.2, -0.6, 0): 0.6,  # behind the back
    (0.8, 0.35, 3.0, -0.4, 0): 0.5,  # at the ear
    (1.2, 0.4, 1.8, 0.3, 0.3): 0.2,  # pointing
}


class Builds(NamedTuple):
    """What stays the same about each person's body. All are [N], unless noted."""

    scale: Array  # of STANDARD_HEIGHT
    head_scale: Array  # times `scale`: children's heads are large
    girth: Array
    stoop: Array  # radians
    neck: Array  # from the collar to the chin
    stride: Array  # radians that a thigh swings
    stance: Array  # radians that a leg stands out
    phase: Array
    sits: Array  # 1 for those who sit on the ground unless they walk
    arms: Array  # [N, 2, 5], as in SWINGING


def make_builds(rng: np.random.Generator, count: int) -> Builds:
    def uniform(least: float, most: float) -> Array:
        return rng.uniform(least, most, count)

    child = rng.random(count) < rng.choice([0, 0.04, 0.2])
    height = rng.normal(rng.uniform(1.64, 1.78), 0.09, count).clip(1.42, 2.03)
    scale = np.where(child, uniform(1, 1.5), height) / STANDARD_HEIGHT
    girth = (rng.uniform(0.92, 1.15) * np.exp(rng.normal(0, 0.11, count))).clip(0.8, 1.5)
    weights = np.array(list(_ARM_HABITS.values()))
    habits = rng.choice(len(weights), (count, 2), p=weights / weights.sum())
    habits[:, 1] = np.where(rng.random(count) < 0.65, habits[:, 0], habits[:, 1])
    arms = np.array(list(_ARM_HABITS))[habits] + rng.normal(0, 0.05, (count, 2, 5))
    stoop = rng.normal(0.03, 0.04, count) + (rng.random(count) < 0.06) * uniform(0.1, 0.35)
    sits = (rng.random(count) < rng.choice([0, 0, 0.15])).astype(float)
    neck, stride, stance = uniform(0.005, 0.05), uniform(0.28, 0.44), uniform(-0.01, 0.09)
    traits = neck, stride, stance, uniform(0, math.tau), sits, arms
    return Builds(*(a.astype(np.float32) for a in (scale, scale**-0.55, girth, stoop, *traits)))


def _bone(length: Array | float, forwards: Array, outwards: Array) -> Array:
    """A pair of bones [N, 2, 3] that hang down, then swing by these angles [N, 2]."""
    level = length * np.cos(outwards)
    outward = length * np.sin(outwards) * _SIDES
    return np.stack([level * np.sin(forwards), outward, -level * np.cos(forwards)], -1)


def pose(builds: Builds, moment: Moment) -> tuple[Array, Array]:
    """Joints [N, JOINTS, 3] as (ahead, left, up) from below the head, and each head's turn [N]."""
    scale, head_scale, girth, stoop, neck, stride, stance, phase, sits, arms = (
        trait[moment.who] for trait in builds
    )
    speed, count = moment.speeds, len(scale)
    cycle = (phase + speed * moment.seconds * math.tau / (1.4 * scale)) % math.tau
    cycle = cycle.astype(np.float32)[:, None] + np.array([0, math.pi], np.float32)
    vigour = np.minimum(speed / 1.3, 1.2).astype(np.float32)[:, None]
    seated = (sits * (speed == 0))[:, None]
    swing = stride[:, None] * np.sin(cycle) * np.maximum(vigour, 0.25)
    thigh = (swing + 0.1 * vigour) * (1 - seated) + 2.1 * seated
    shin = thigh - vigour * (0.12 + 0.85 * np.maximum(np.cos(cycle + 0.55), 0) ** 2) - 1.2 * seated
    splay = stance[:, None] * (1 - 0.6 * vigour) + 0.25 * seated + np.zeros_like(cycle)

    joints = np.zeros((count, JOINTS, 3), np.float32)

    def pair(joint: Joint) -> Array:
        return joints[:, joint : joint + 2]

    def upward(length: Array | float, lean: Array) -> Array:
        return np.stack([length * np.sin(lean), np.zeros_like(lean), length * np.cos(lean)], -1)

    pair(Joint.HIP)[..., 1] = 0.085 * girth[:, None] * _SIDES
    pair(Joint.KNEE)[:] = pair(Joint.HIP) + _bone(0.43, thigh, splay)
    pair(Joint.ANKLE)[:] = pair(Joint.KNEE) + _bone(0.42, shin, splay * 0.4)
    pair(Joint.TOE)[:] = pair(Joint.ANKLE) + _bone(
        0.18, 1.42 + 0.6 * shin.clip(-1, 0.3), splay + 0.12
    )

    lean = stoop + 0.04 * vigour[:, 0] + 0.15 * seated[:, 0]
    nod = 1.3 * lean + 0.1
    joints[:, Joint.COLLAR] = upward(0.555, lean)
    joints[:, Joint.CHIN] = joints[:, Joint.COLLAR] + upward(neck, nod + 0.3)
    joints[:, Joint.CROWN] = joints[:, Joint.CHIN] + upward(0.235 * head_scale, nod)
    pair(Joint.SHOULDER)[:] = 0.89 * joints[:, Joint.COLLAR, None]
    pair(Joint.SHOULDER)[..., 1] = (0.06 + 0.125 * girth[:, None]) * _SIDES
    reach = -swing * vigour * arms[..., 4]
    pair(Joint.ELBOW)[:] = pair(Joint.SHOULDER) + _bone(
        0.29, arms[..., 0] + 0.8 * reach, arms[..., 1]
    )
    pair(Joint.WRIST)[:] = pair(Joint.ELBOW) + _bone(0.26, arms[..., 2] + 1.3 * reach, arms[..., 3])
    joints[:, Joint.ALOFT] = joints[:, Joint.CROWN] + np.array([0.08, -0.08, 0.3], np.float32)

    joints[..., 2] += np.maximum(0.07 - pair(Joint.ANKLE)[..., 2].min(1, keepdims=True), 0.12)
    joints[:, Joint.FLOOR] = 0
    joints[..., 0] -= (joints[:, Joint.CHIN, :1] + joints[:, Joint.CROWN, :1]) / 2
    turn = 0.6 * np.sin(7 * phase + 0.4 * moment.seconds) ** 3
    return joints * scale[:, None, None], turn
