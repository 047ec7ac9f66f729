"""A first look at a site, with no labels: its backgrounds, and where the model finds people."""

import dataclasses
import logging
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch

from ..data import Sampling, Scene, UnreadableFrame
from ..data.background import NoBackground, backgrounds, spread_over
from ..data.scene import Image
from ..data.subset import unlabelled
from ..data.synth.extras import Haunts, Sighting, with_extras
from ..models import CVCS
from .evaluation import predict

_FRAMES, _VIEWS = 20, 8  # that the model is run on
_CROWDS = 60
_PATCH = 512, 512  # cells; of a larger area, each frame shows the model a part
_FAINT = 0.003  # people per cell
_FEW = 2  # people; so many may always seem to stay


logger = logging.getLogger(__name__)


class Survey(NamedTuple):
    site: Scene  # with the cameras that have a background
    backgrounds: list[list[Image]]
    haunts: Haunts
    phantoms: float  # what the model counts in the backgrounds

    def drawn(self, seed: int) -> Scene:
        return with_extras(self.site, self.backgrounds, self.haunts, seed)


def survey(model: CVCS, scene: Scene, size: tuple[int, int], most_staying: float) -> Survey:
    """Raises `NoBackground` where drawing over the footage could teach the model to miss people.

    Args:
        most_staying: the share of the frames' count that the backgrounds may hold.
    """
    scene, pictures = _with_backgrounds(scene, size)
    config, device = model.config, model.statistics.device
    large = torch.Size(scene.area.grid(config.cell).shape).numel() > _PATCH[0] * _PATCH[1]
    sampling = Sampling(_VIEWS, size, config.cell, config.heights, int(large), _PATCH, labels=False)
    # Those who stand just off the counted ground are in the pictures too, and are to be drawn.
    around = dataclasses.replace(scene, labelled_by=None)
    empty = with_extras(around, pictures, None)

    sightings, ground, counts = [], [], []
    for seed, frame in enumerate(spread_over(scene.frames, _FRAMES)):
        with suppress(UnreadableFrame):
            batches = sampling.draw(around, frame, seed), sampling.draw(empty, 0, seed)
            full, bare = (predict(model, batch.to(device)).cpu().double() for batch in batches)
            places = batches[0].grid.points()[..., :2]
            moving, counted = (
                full - bare > _FAINT,
                batches[0].counted & scene.counts_at(scene.area, places),
            )
            sightings.append(Sighting(places[moving].numpy(), (full - bare)[moving].numpy()))
            ground += spread_over(places[counted].tolist(), 500)
            counts.append([full[counted].sum().item(), bare[counted].sum().item()])
    if not ground:
        raise NoBackground("no camera sees any of the area")
    in_frames, staying = torch.tensor(counts).mean(0).tolist()
    if staying > max(most_staying * in_frames, _FEW):
        raise NoBackground(
            f"of {in_frames:.0f} people, {staying:.0f} seem to stay in place throughout (if they "
            "are not people, set staying=9)"
        )
    if staying >= 1:
        logger.warning(
            "%s: what counts as %.1f people stays in place, and is learnt as scenery",
            scene.name,
            staying,
        )
    return Survey(scene, pictures, Haunts(sightings, np.array(ground)), staying)


def drawn_error(model: CVCS, found: Survey, size: tuple[int, int]) -> float:
    """The model's errors on drawn crowds that stand as the site's do, as a share of the people."""
    lifelike = found._replace(haunts=found.haunts._replace(echoes=1))
    scene, config, errors, people = lifelike.drawn(seed=0), model.config, 0.0, 0.0
    sampling = Sampling(_VIEWS, size, config.cell, config.heights)
    for frame in range(_CROWDS):
        batch = sampling.draw(scene, frame, frame).to(model.statistics.device)
        assert batch.density is not None
        people += (truth := batch.density.sum().item())
        errors += abs(predict(model, batch).sum().item() - truth)
    return errors / max(people, 1)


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
