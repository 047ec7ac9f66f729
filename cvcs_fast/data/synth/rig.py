"""A site's cameras: where they stand, where they look, and their lenses."""

import math
from typing import NamedTuple

import numpy as np

from ...geometry import Cameras
from .dice import Dice
from .layout import Layout
from .render import SIGHTLINES, count_clear
from .settings import Settings
from .shapes import Array, directions, rotate

_CLEAR_ENOUGH = 12  # of SIGHTLINES
_ATTEMPTS = 8


class _Poses(NamedTuple):
    eyes: Array  # [V, 3]
    targets: Array  # [V, 3], on the area
    half_angles: Array  # [V]: radians from the middle of the picture to its shorter sides
    fisheye: Array  # [V]: 1 or 0


def _propose(
    rng: np.random.Generator, settings: Settings, layout: Layout, heights: Array
) -> _Poses:
    count, half = len(heights), np.array(layout.area[2:])
    side = 2 * math.sqrt(half.prod())
    fisheye = rng.random(count) < settings.fisheye
    outward = directions(rng.uniform(0, math.tau, count))
    edge = (half / np.abs(outward).clip(1e-6)).min(-1)
    beyond = rng.random(count) ** 2 * (0.3 * side + 3 * heights)
    beyond -= rng.uniform(0, 0.15 * side, count)
    distance = np.where(fisheye, edge * rng.uniform(0.5, 1, count), edge + beyond)
    eyes = np.column_stack([outward * distance[:, None], heights])
    targets = np.column_stack([half * rng.uniform(-0.45, 0.45, (count, 2)), np.ones(count)])
    covered = side * np.exp(rng.uniform(math.log(0.55), math.log(1.6), count))
    half_angles = np.arctan(covered / 2 / np.linalg.norm(targets - eyes, axis=-1))
    half_angles = half_angles.clip(*np.radians(settings.field_of_view) / 2)
    return _Poses(eyes, targets, half_angles, fisheye.astype(float))


def _clearness(rng: np.random.Generator, layout: Layout, poses: _Poses) -> Array:
    """How many of some points that fill each view of the area are not behind scenery.

    Anything right in front of the lens counts against it too.
    """
    sight = poses.targets - poses.eyes
    reach = np.linalg.norm(sight, axis=-1) * np.tan(poses.half_angles)
    fan = np.zeros((len(reach), SIGHTLINES, 3))
    fan[..., :2] = rng.uniform(-0.8, 0.8, (len(reach), SIGHTLINES, 2)) * reach[:, None, None]
    points = poses.targets[:, None] + rotate(fan, np.arctan2(sight[:, 1:2], sight[:, :1]))
    points[..., :2] = points[..., :2].clip(layout.area[:2], layout.area[2:])
    ahead = sight / np.linalg.norm(sight, axis=-1, keepdims=True)
    close = (poses.eyes + 2.5 * ahead)[:, None] + rng.uniform(-1.5, 1.5, fan.shape)
    far, near = count_clear(layout.solids, poses.eyes, np.stack([points, close])).astype(float)
    return far - 2 * (SIGHTLINES - near)


def _place(dice: Dice, rng: np.random.Generator, settings: Settings, layout: Layout) -> _Poses:
    """Cameras whose view is blocked try elsewhere, and keep the best place that they found."""
    count, (lowest, highest) = dice.randint(*settings.cameras), settings.camera_height
    highest = min(highest, max(1.5 * lowest, 0.55 * max(layout.area.extent)))
    usual = dice.scale(0.8 * lowest, highest)  # the cameras of one site tend to be alike
    drawn = [
        usual * dice.scale(0.75, 1.35) if dice.chance(0.7) else dice.scale(lowest, highest)
        for _ in range(count)
    ]
    heights = np.clip(drawn, lowest * rng.uniform(1, 1.25, count), highest)
    best = _propose(rng, settings, layout, heights)
    scores = _clearness(rng, layout, best)
    for _ in range(_ATTEMPTS):
        blocked = np.flatnonzero(scores < _CLEAR_ENOUGH)
        if not len(blocked):
            break
        others = _propose(rng, settings, layout, heights[blocked])
        other_scores = _clearness(rng, layout, others)
        better = other_scores > scores[blocked]
        for kept, found in zip((*best, scores), (*others, other_scores), strict=True):
            kept[blocked[better]] = found[better]
    return best


def _rotations(yaw: Array, pitch: Array, roll: Array) -> Array:
    """World to camera [V, 3, 3], for a pitch that is positive downwards."""
    forward = np.column_stack([directions(yaw) * np.cos(pitch)[:, None], -np.sin(pitch)])
    right = np.column_stack([np.sin(yaw), -np.cos(yaw), np.zeros_like(yaw)])
    axes = np.stack([right, np.cross(forward, right), forward], -1)
    return rotate(axes, roll[:, None]).transpose(0, 2, 1)


def make_rig(dice: Dice, settings: Settings, layout: Layout) -> Cameras:
    rng = dice.arrays()
    eyes, targets, half_angles, is_fisheye = _place(dice, rng, settings, layout)
    count, fisheye, (height, width) = len(eyes), is_fisheye > 0, settings.size
    corner = math.hypot(height, width) / 2  # pixels from the middle
    focal = max(height, width) / 2 / np.tan(half_angles)
    focal = np.where(fisheye, corner / np.radians(rng.uniform(55, 78, count)), focal)
    K = np.zeros((count, 3, 3))
    K[:, 0, 0], K[:, 1, 1], K[:, 2, 2] = focal, focal * rng.uniform(0.98, 1.02, count), 1
    K[:, :2, 2] = (width, height) * rng.uniform(0.48, 0.52, (count, 2)) - 0.5

    # k1 is set by how far it moves the corners; with this k2, no barrel lens folds back.
    strength = settings.distortion * (rng.random(count) < 0.75)
    k1 = strength * rng.uniform(-0.24, 0.08, count) / np.maximum((corner / focal) ** 2, 0.6)
    distortion = np.zeros((count, 5))
    distortion[:, 0], distortion[:, 1] = k1, 0.8 * np.minimum(k1, 0) ** 2
    distortion[:, 2:4] = strength[:, None] * rng.uniform(-0.002, 0.002, (count, 2))
    distortion[fisheye] = 0
    distortion[fisheye, 0] = rng.uniform(-0.01, 0.03, fisheye.sum())

    # Low cameras are tipped down, so as to spend less of the picture on the sky.
    sight = targets - eyes
    pitch = np.arctan2(-sight[:, 2], np.hypot(sight[:, 0], sight[:, 1]))
    half_tall = np.arctan(height / 2 / focal)
    pitch += rng.uniform(-0.1, 0.2, count) * half_tall
    pitch += rng.uniform(0.1, 0.55, count) * np.maximum(half_tall - pitch, 0)
    roll = rng.normal(0, 0.02, count) * np.where(rng.random(count) < 0.15, 5, 1)
    R = _rotations(np.arctan2(sight[:, 1], sight[:, 0]), pitch, roll)
    lenses = ["fisheye" if wide else "opencv" for wide in fisheye]
    return Cameras(K, R, -(R @ eyes[..., None])[..., 0], settings.size, distortion, lens=lenses)
