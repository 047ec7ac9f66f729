"""A first look at a site, with no labels: its backgrounds, and where the model finds people."""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data import Batch, Scene, UnreadableFrame
from ..data.background import NoBackground, backgrounds, spread_over
from ..data.scene import Image
from ..data.subset import unlabelled
from ..data.synth.extras import Haunts, Sighting, with_extras
from ..models import CVCS
from .evaluation import predict
from .sampling import sampling_for

_FRAMES, _VIEWS = 20, 8  # that the model is run on
_CROWDS = 60
_PATCH = 512, 512  # cells; of a larger area, each frame shows the model a part
_FAINT = 0.003  # people per cell
_FEW = 2  # people; so many may always seem to stay


logger = logging.getLogger(__name__)


class Survey(NamedTuple):
    site: Scene  # with the cameras that have a background
    views: list[int]  # which of the surveyed scene's those are
    backgrounds: list[list[Image]]
    haunts: Haunts
    phantoms: float  # what the model counts in the backgrounds

    def drawn(self, seed: int) -> Scene:
        return with_extras(self.site, self.backgrounds, self.haunts, seed)

    def packed(self) -> dict[str, Any]:
        """All but the site, as `torch.load` reads it without running code."""
        return {
            "views": self.views,
            "backgrounds": [torch.from_numpy(np.stack(own)) for own in self.backgrounds],
            "sightings": [list(map(torch.from_numpy, own)) for own in self.haunts.sightings],
            "ground": torch.from_numpy(self.haunts.ground),
            "phantoms": self.phantoms,
        }


def unpacked(scene: Scene, packed: Mapping[str, Any]) -> Survey:
    """The survey of `scene` that was packed."""
    views, pictures = packed["views"], [list(own.numpy()) for own in packed["backgrounds"]]
    sightings = [Sighting(places.numpy(), people.numpy()) for places, people in packed["sightings"]]
    haunts = Haunts(sightings, packed["ground"].numpy())
    return Survey(unlabelled(scene, views), views, pictures, haunts, packed["phantoms"])


def survey(model: CVCS, scene: Scene, size: tuple[int, int], most_staying: float) -> Survey:
    """Raises `NoBackground` where drawing over the footage could teach the model to miss people.

    Args:
        most_staying: the share of the frames' count that the backgrounds may hold.
    """
    found = _backgrounds(scene, size)
    scene, pictures = unlabelled(scene, list(found)), list(found.values())
    config, device = model.config, model.statistics.device
    large = torch.Size(scene.area.grid(config.cell).shape).numel() > _PATCH[0] * _PATCH[1]
    sampling = sampling_for(
        config, size, views=_VIEWS, patches=int(large), patch_shape=_PATCH, labels=False
    )
    # Those who stand just off the counted ground are in the pictures too, and are to be drawn.
    around = dataclasses.replace(scene, labelled_by=None)
    when_empty = _when_empty(model, with_extras(around, pictures, None), size)

    sightings, ground, counts = [], [], []
    for seed, frame in enumerate(spread_over(scene.frames, _FRAMES)):
        with suppress(UnreadableFrame):
            batch = sampling.draw(around, frame, seed)
            full, bare = predict(model, batch.to(device)).cpu().double(), when_empty(batch)
            places, moving = batch.grid.points()[..., :2], full - bare > _FAINT
            counted = batch.counted & scene.counts_at(scene.area, places)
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
    return Survey(scene, list(found), pictures, Haunts(sightings, np.array(ground)), staying)


def _when_empty(model: CVCS, empty: Scene, size: tuple[int, int]) -> Callable[[Batch], Tensor]:
    """From a sample to the density that its views and grid give with backgrounds for pictures."""
    known: dict[tuple[object, ...], Tensor] = {}

    def density(batch: Batch) -> Tensor:
        ((_, _, views),) = batch.origins
        key = frozenset(views), batch.grid.shape, *batch.grid.basis.flatten().tolist()
        if key not in known:
            images = torch.stack(empty.read(0, views, size).images)[None]
            bare = batch._replace(images=images).to(model.statistics.device)
            known[key] = predict(model, bare).cpu().double()
        return known[key]

    return density


def drawn_error(model: CVCS, found: Survey, size: tuple[int, int]) -> float:
    """The model's errors on drawn crowds that stand as the site's do, as a share of the people."""
    lifelike = found._replace(haunts=found.haunts._replace(echoes=1))
    scene, config, errors, people = lifelike.drawn(seed=0), model.config, 0.0, 0.0
    sampling = sampling_for(config, size, views=_VIEWS)
    for frame in range(_CROWDS):
        batch = sampling.draw(scene, frame, frame).to(model.statistics.device)
        assert batch.density is not None
        people += (truth := batch.density.sum().item())
        errors += abs(predict(model, batch).sum().item() - truth)
    return errors / max(people, 1)


def _backgrounds(scene: Scene, size: tuple[int, int]) -> dict[int, list[Image]]:
    """Of the cameras that have any, if those are most of them."""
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
    return found
