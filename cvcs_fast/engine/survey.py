"""A first look at a site, with no labels: its backgrounds, and where the model finds people."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from ..data import Sampling, Scene, UnreadableFrame
from ..data.background import NoBackground, backgrounds, seconds_of, spread_over
from ..data.scene import Image
from ..data.synth.extras import Haunts, with_extras
from ..models import CVCS
from .evaluation import predict

_FRAMES, _VIEWS = 12, 8  # that the model is run on
_PATCH = 512, 512  # cells; of a larger area, each frame shows the model a part
_ANYWHERE = 0.25  # the share of crowds that are put where nobody was seen to go
_LONG = 600  # seconds: whatever stays in one place for most of so long is taken for scenery
_MOST_PEOPLE = 1000


class Survey(NamedTuple):
    backgrounds: list[list[Image]]
    haunts: Haunts


def survey(model: CVCS, scene: Scene, size: tuple[int, int], device: torch.device) -> Survey:
    """Raises `NoBackground` where drawing over the footage could teach the model to miss people."""
    pictures, config = backgrounds(scene, size), model.config
    large = torch.Size(scene.area.grid(config.cell).shape).numel() > _PATCH[0] * _PATCH[1]
    sampling = Sampling(_VIEWS, size, config.cell, config.heights, int(large), _PATCH, labels=False)
    empty = with_extras(scene, pictures, None)

    places, moving, counts = [], [], []
    for seed, frame in enumerate(spread_over(scene.frames, _FRAMES)):
        with suppress(UnreadableFrame):
            batches = sampling.draw(scene, frame, seed), sampling.draw(empty, 0, seed)
            full, bare = (predict(model, batch.to(device)).cpu() for batch in batches)
            counted = batches[0].counted
            places.append(batches[0].grid.points()[counted][:, :2])
            moving.append((full - bare)[counted].clamp_min(0))
            counts.append([full.sum().item(), bare.sum().item()])
    if not sum(map(len, places)):
        raise NoBackground("no camera sees any of the area")
    in_frames, staying = torch.tensor(counts).mean(0).tolist()
    if staying > max(in_frames / 2, 1) and seconds_of(scene) < _LONG:
        raise NoBackground(
            f"of {in_frames:.0f} people, {staying:.0f} seem to stay in place throughout"
        )
    most = min(max(max(counts)[0], 0), _MOST_PEOPLE)
    return Survey(pictures, Haunts(torch.cat(places).numpy(), _chances(moving).numpy(), most))


def _chances(densities: Sequence[Tensor]) -> Tensor:
    people = torch.cat(list(densities)).double() + 1e-12
    return (1 - _ANYWHERE) * people / people.sum() + _ANYWHERE / len(people)
