"""Adapting a trained model to a site, from its frames alone."""

import dataclasses
import hashlib
import logging
import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch.utils.data import Dataset

from ..data import Batch, RandomSamples, Scene, generate_scenes, open_scenes
from ..data.background import NoBackground
from ..data.images import write_picture
from ..data.numbering import between
from ..data.synth.extras import with_extras
from ..geometry.calibration import File
from ..models import CVCS
from .config import AdaptConfig, load_adapt_config
from .corpus import fingerprint
from .folder import CHECKPOINT, MODEL, claimed
from .loop import Job, Stage, run_job
from .objectives import Adversarial, MultiView, Objective
from .sizing import picture_size
from .survey import Survey, survey
from .world import World, joined

logger = logging.getLogger(__name__)
_SHOWN_BACKGROUNDS = 16


class Adapted(NamedTuple):
    model: CVCS  # as it was saved
    declined: str | None  # why it is the model that was given, unchanged


def adapt(
    out: File,
    data: File | Sequence[Scene],
    model: CVCS | File | None = None,
    config: AdaptConfig | None = None,
) -> Adapted:
    """Adapts into the folder `out`, or resumes the run that is there. It reads no labels of `data`.

    Args:
        data: a scene file, a dataset's folder or scenes.
        model: a model, which is left as it is, or its file; by default the bundled weights.
        config: from `load_adapt_config`.

    Raises:
        Interrupted: as `train` does.
    """
    config, folder = config or load_adapt_config(), Path(out)
    given = model if isinstance(model, CVCS) else CVCS.load(model)
    start = CVCS(given.config, view_chunk=4, backend=config.run.backend).eval()
    start.load_state_dict(given.state_dict())
    sites = _chosen_frames(data, config.frames)
    size = picture_size(start.config, sites[0].cameras, sites[0].area)
    identity = f"{fingerprint(sites, labels=False)} from weights {_digest(start)}"
    on_site = config.sampling(start.config, size)
    source = config.sampling(
        start.config, min(config.source_size, start.config.image_size, key=math.prod)
    )
    settings = dataclasses.replace(config.generator, size=source.size)
    generated = generate_scenes(settings.scenes, "train", config.seed, settings)

    def stage(objective: Callable[[CVCS], Objective], scenes: list[Scene], labels: bool) -> Stage:
        def samples(objective: Objective, length: int) -> list[Dataset[Batch]]:
            own = dataclasses.replace(on_site, labels=labels)
            return [
                RandomSamples(generated, source, length, config.seed),
                RandomSamples(scenes, own, length, config.seed + 1),
            ]

        return Stage(objective, samples, config.steps)

    def begin(model: CVCS, surveys: Sequence[Survey] = ()) -> None:
        model.load_state_dict(start.state_dict())
        if surveys:
            _show_backgrounds(folder, surveys[0])

    with joined(config.run.device) as world:
        if config.method == "discriminator":
            stages = [stage(partial(Adversarial, strength=config.strength), sites, labels=False)]
            job = Job(start.config, begin, stages, identity, generated)
        else:
            found = world.from_leader(_survey(start, sites, size, world) if world.leads else {})
            if isinstance(found, str):
                return _decline(folder, start, found, world)
            drawn = [with_extras(sites[n], *own, config.seed) for n, own in found.items()]
            showing = partial(begin, surveys=list(found.values()))
            job = Job(start.config, showing, [stage(_Drawn, drawn, labels=True)], identity, drawn)
        return Adapted(run_job(folder, config, job, world).model, None)


class _Drawn(MultiView):
    name = "adaptation"


def _chosen_frames(data: File | Sequence[Scene], span: tuple[int, int] | None) -> list[Scene]:
    scenes = open_scenes(data) if isinstance(data, str | os.PathLike) else data
    cut = (dataclasses.replace(scene, frames=between(scene.frames, span)) for scene in scenes)
    if sites := [scene for scene in cut if scene.frames]:
        return sites
    raise ValueError("found no frames" + (f" from {span[0]} to {span[1]}" if span else ""))


def _digest(model: CVCS) -> str:
    digest = hashlib.sha256()
    for weights in model.state_dict().values():
        digest.update(weights.cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _survey(
    model: CVCS, sites: Sequence[Scene], size: tuple[int, int], world: World
) -> dict[int, Survey] | str:
    """Of each site that has clean backgrounds, by its index; if none has, the reason."""
    found, faults = {}, []
    for index, site in enumerate(sites):
        try:
            found[index] = survey(model.to(world.device), site, size, world.device)
        except NoBackground as fault:
            faults.append(f"{site.name} gives no clean background: {fault}")
    if not found:
        return faults[0]
    for reason in faults:
        logger.warning("%s; it is left out", reason)
    return found


def _was_declined(folder: Path, model: CVCS) -> bool:
    """Whether all that the folder holds of a run is a copy of the model."""
    alone = (folder / MODEL).exists() and not (folder / CHECKPOINT).exists()
    return alone and _digest(CVCS.load(folder / MODEL)) == _digest(model)


def _decline(folder: Path, model: CVCS, reason: str, world: World) -> Adapted:
    if world.leads:
        with claimed(folder):
            if not _was_declined(folder, model):
                if (folder / MODEL).exists() or (folder / CHECKPOINT).exists():
                    raise ValueError(
                        f"{folder}: holds another run's work; adapt into another folder"
                    )
                model.save(folder / MODEL)
    return Adapted(model, reason)


def _show_backgrounds(folder: Path, found: Survey) -> None:
    """So that the user can see whether anybody is left in them."""
    pictures = [own[0] for own in found.backgrounds[:_SHOWN_BACKGROUNDS]]
    columns = math.ceil(math.sqrt(len(pictures)))
    pictures += [np.zeros_like(pictures[0])] * (-len(pictures) % columns)
    rows = [np.hstack(pictures[n : n + columns]) for n in range(0, len(pictures), columns)]
    write_picture(folder / "backgrounds.png", np.vstack(rows))
