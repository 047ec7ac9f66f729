"""The paper's test: seeded draws of views of every labelled frame, on the whole ground map."""

import itertools
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import ConcatDataset

from ..data import Batch, EveryFrame, Sampling, Scene, UnreadableFrame
from ..data.sizing import picture_size
from ..models import CVCS
from ..runtime.limits import MOST_DRAWS
from ..runtime.progress import progress_bar
from .loading import load
from .metrics import Outcome, game, summarise
from .sampling import sampling_for
from .world import World, joined


@torch.no_grad()
def predict(model: CVCS, batch: Batch) -> Tensor:
    inputs = batch.images, batch.cameras, batch.grid, batch.view_mask
    return model(*inputs, where=batch.counted, unmasked=batch.unmasked)


def evaluate(
    model: CVCS,
    scenes: Sequence[Scene],
    *,
    views: int | tuple[int, int] = 5,
    draws: int = 21,
    seed: int = 0,
    size: tuple[int, int] | None = None,
    device: str | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """The scores over all labelled frames, and under "scenes" those of each scene.

    The model is moved to `device`, by default a GPU if there is one. Under `torchrun` the ranks
    share the frames, and all return the same result.

    Args:
        draws: of `views` cameras for each frame; one, where a scene has no more cameras than that.
        size: of the pictures; by default the model's own, fitted to each scene's aspect ratio.
    """
    if draws > MOST_DRAWS:
        raise ValueError(f"draws must be at most {MOST_DRAWS}, got {draws}")
    labelled = Sampling().usable(scenes)
    parts = []
    for scene in labelled:
        fitted = size or picture_size(model.config, scene.cameras, scene.area)
        sampling = sampling_for(model.config, fitted, views=views)
        has_choice = len(scene.views) > sampling.view_range[0]
        parts.append(EveryFrame([scene], sampling, draws if has_choice else min(draws, 1), seed))

    was_training = model.training
    with joined(device) as world:
        try:
            own = _run(world, model.to(world.device).eval(), parts, world.workers(workers))
        finally:
            model.train(was_training)
        results = list(itertools.chain(*world.gather(own)))
    outcomes = sorted(result for result in results if isinstance(result, Outcome))
    if not outcomes:
        raise UnreadableFrame(f"no frame can be read: {results[0]}")
    by_scene = itertools.groupby(outcomes, lambda outcome: outcome.scene)

    def protocol(n: int) -> dict[str, Any]:
        most = min(parts[n].sampling.view_range[1], len(labelled[n].views))
        return {"name": labelled[n].name, "views": most, "draws": parts[n].draws}

    return summarise(outcomes) | {
        "unreadable_samples": len(results) - len(outcomes),
        "scenes": [protocol(n) | summarise(list(own)) for n, own in by_scene],
    }


def _run(world: World, model: CVCS, parts: list[EveryFrame], workers: int) -> list[Outcome | str]:
    """This rank's share: the outcome of each sample, or why it could not be read."""
    scene_of = [index for index, part in enumerate(parts) for _ in range(len(part))]
    share = range(world.rank, len(scene_of), world.size)
    results: list[Outcome | str] = []
    with (
        world.beside(workers),
        closing(
            load([ConcatDataset(parts)], ([n] for n in share), workers, world.device)
        ) as batches,
        progress_bar("testing", len(share), world.leads) as bar,
    ):
        for index, batch in zip(share, batches, strict=True):
            bar.update()
            if isinstance(batch, UnreadableFrame):
                results.append(str(batch))
            elif isinstance(batch, Exception):
                raise batch
            else:
                results.append(_outcome(model, batch[0], scene_of[index]))
    return results


def _outcome(model: CVCS, batch: Batch, scene: int) -> Outcome:
    assert batch.density is not None
    truth, estimate = (maps[0, 0].cpu().double() for maps in (batch.density, predict(model, batch)))
    name, frame, _ = batch.origins[0]
    if not estimate.isfinite().all():
        raise ValueError(f"the model's count is not finite in frame {frame} of {name}")
    area = batch.counted.sum().item() * model.config.cell**2
    counts = round(truth.sum().item()), estimate.sum().item()
    return Outcome(scene, frame, *counts, area, game(estimate - truth))
