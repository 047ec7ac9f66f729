"""Counting errors, and what guesses that ignore the pictures would score."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

GAME_LEVELS = 1, 2, 3


class Outcome(NamedTuple):
    """Of one draw of views of one frame."""

    scene: int
    frame: int
    truth: float
    estimate: float
    area: float  # square metres that were counted on
    game: tuple[float, ...]  # at each of GAME_LEVELS


def game(error: Tensor) -> tuple[float, ...]:
    """For each level L, the absolute errors of the counts in 2^L by 2^L parts of a map, summed."""

    def at(parts: int) -> float:
        bands = error.double().tensor_split(parts)
        return sum(abs(p.sum().item()) for band in bands for p in band.sum(0).tensor_split(parts))

    return tuple(at(2**level) for level in GAME_LEVELS)


def _median(values: NDArray[Any], weights: NDArray[Any]) -> float:
    """The number whose weighted absolute distance from `values` is least."""
    order = values.argsort()
    return float(values[order][weights[order].cumsum().searchsorted(weights.sum() / 2)])


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Every frame weighs the same, however many draws it had."""
    scene, frame, truth, estimate, area, games = map(np.array, zip(*outcomes, strict=True))
    _, group, draws = np.unique([scene, frame], axis=1, return_inverse=True, return_counts=True)
    weights = 1 / draws[group.ravel()]

    def mean(values: NDArray[Any], where: Any = slice(None)) -> float:
        return float(np.average(values[where], weights=weights[where]))

    error, peopled = estimate - truth, truth > 0
    per_area = _median(truth / area.clip(1e-9), weights * area)
    return {
        "mae": mean(abs(error)),
        "nae": mean(abs(error) / truth.clip(1), peopled) if peopled.any() else None,
        "rmse": mean(error**2) ** 0.5,
        "game": {str(level): mean(own) for level, own in zip(GAME_LEVELS, games.T, strict=True)},
        "bias": mean(error),
        "mean_count": mean(truth),
        "constant_mae": mean(abs(truth - _median(truth, weights))),
        "area_mae": mean(abs(truth - per_area * area)),
        "frames": len(draws),
        "samples": len(outcomes),
        "empty_samples": int((~peopled).sum()),
    }
