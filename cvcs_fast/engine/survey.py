"""A first look at a site, with no labels: its backgrounds, and where the model finds people."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from ..data import Sampling, Scene, UnreadableFrame
from ..data.background import NoBackground, backgrounds, spread_over
from ..data.scene import Image
from ..data.subset import unlabelled
from ..data.synth.extras import Haunts, with_extras
from ..models import CVCS
from .evaluation import predict

_FRAMES, _VIEWS = 12, 8  # that the model is run on
_PATCH = 512, 512  # cells; of a larger area, each frame shows the model a part
_ANYWHERE = 0.25  # the share of crowds that are put where nobody was seen to go
_FEW = 2  # people; so many may always seem to stay
_MOST_PEOPLE = 1000


logger = logging.getLogger(__name__)


class Survey(NamedTuple):
    site: Scene  # with the cameras that have a background
    backgrounds: list[list[Image]]
    haunts: Haunts


def survey(model: CVCS, scene: Scene, size: tuple[int, int], most_staying: float) -> Survey:
    """Raises `NoBackground` where drawing over the footage could teach the model to miss people.

    Args:
        most_staying: the share of the frames' count that the backgrounds may hold.
    """
    scene, pictures = _with_backgrounds(scene, size)
    config, device = model.config, model.statistics.device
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
    if staying > max(most_staying * in_frames, _FEW):
        raise NoBackground(
            f"of {in_frames:.0f} people, {staying:.0f} seem to stay in place throughout (if they "
            "are not people, set staying=9)"
        )
    if staying >= 1:
        logger.warning(
            "%s: what counts as %.0f people stays in place, and is learnt as scenery",
            scene.name,
            staying,
        )
    most = min(max(max(counts)[0], 0), _MOST_PEOPLE)
    return Survey(
        scene, pictures, Haunts(torch.cat(places).numpy(), _chances(moving).numpy(), most)
    )


def _with_backgrounds(scene: Scene, size: tuple[int, int]) -> tuple[Scene, list[list[Image]]]:
    """The cameras that have any, if those are most of them."""
    found, faults = {}, []
    for view, name in enumerate(scene.views):
        try:
            found[view] = backgrounds(scene, view, size)
        except NoBackground as fault:
            faults.append(f"camera {name} {fault}")
            if 2 * len(faults) >= len(scene.views):
                raise NoBackground(faults[0]) from None
    for reason in faults:
        logger.warning("%s: %s; it is left out", scene.name, reason)
    return unlabelled(scene, list(found)), list(found.values())


def _chances(densities: Sequence[Tensor]) -> Tensor:
    people = torch.cat(list(densities)).double() + 1e-12
    return (1 - _ANYWHERE) * people / people.sum() + _ANYWHERE / len(people)
