"""Adapting a trained model to a site, from its frames alone."""

import dataclasses
import hashlib
import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Dataset

from ..data import Batch, RandomSamples, Scene, generate_scenes
from ..data.background import NoBackground
from ..data.images import write_picture
from ..models import CVCS
from ..runtime.files import File, as_file_name, write_atomically
from .config import AdaptConfig, load_adapt_config
from .folder import CHECKPOINT, MODEL, claimed
from .loop import Job, Stage, run_job
from .objectives import Adversarial, MultiView, Objective
from .sites import open_sites
from .survey import Survey, drawn_error, survey
from .world import joined

logger = logging.getLogger(__name__)
_DECLINED = "declined.txt"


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
    sites, size, footage = open_sites(data, config.frames, start.config)
    identity = f"{footage} from weights {_digest(start)}"
    source = config.sampling(
        start.config, min(config.source_size, start.config.image_size, key=math.prod)
    )
    settings = dataclasses.replace(config.generator, size=source.size)
    generated = generate_scenes(settings.scenes, "train", config.seed, settings)

    def stage(objective: Callable[[CVCS], Objective], scenes: list[Scene], **changes: Any) -> Stage:
        on_site = dataclasses.replace(config.sampling(start.config, size), **changes)

        def samples(objective: Objective, length: int) -> list[Dataset[Batch]]:
            return [
                RandomSamples(generated, source, length, config.seed),
                RandomSamples(scenes, on_site, length, config.seed + 1),
            ]

        return Stage(objective, samples, config.steps)

    def begin(model: CVCS, surveys: Sequence[Survey] = ()) -> None:
        model.load_state_dict(start.state_dict())
        _show_backgrounds(folder / "backgrounds", surveys)

    with joined(config.run.device) as world:
        if config.method == "discriminator":
            cells = max(math.prod(site.area.grid(start.config.cell).shape) for site in sites)
            patches = max(config.patches, int(cells > math.prod(config.patch_shape)))
            objective = partial(Adversarial, strength=config.strength)
            stages = [stage(objective, sites, labels=False, patches=patches)]
            job = Job(start.config, begin, stages, identity, generated)
        else:
            start.to(world.device)
            found = world.from_leader(_survey(start, sites, size, config) if world.leads else [])
            if isinstance(found, str):
                if world.leads:
                    _decline(folder, start, found)
                return Adapted(start, found)
            drawn = [own.drawn(config.seed) for own in found]
            job = Job(
                start.config, partial(begin, surveys=found), [stage(_Drawn, drawn)], identity, drawn
            )
        if world.leads and (folder / _DECLINED).exists():
            with claimed(folder):
                if _holds_only(folder, start):  # the copy that an earlier attempt left
                    (folder / MODEL).unlink()
                    (folder / _DECLINED).unlink()
        return Adapted(run_job(folder, config, job, world).model, None)


class _Drawn(MultiView):
    name = "adaptation"


def _digest(model: CVCS) -> str:
    digest = hashlib.sha256()
    for weights in model.state_dict().values():
        digest.update(weights.cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _survey(
    model: CVCS, sites: Sequence[Scene], size: tuple[int, int], config: AdaptConfig
) -> list[Survey] | str:
    """Of each site that has clean backgrounds; or the reason not to adapt."""
    found, faults = [], []
    for site in sites:
        try:
            found.append(survey(model, site, size, config.staying))
        except NoBackground as fault:
            faults.append(f"{site.name} gives no clean background: {fault}")
    if not found:
        return f"{faults[0]}. It needs footage in which everyone comes and goes"
    if config.method == "auto" and all(own.phantoms < 1 for own in found):
        # Drawn people are not quite real ones, so learning from them can only mend a larger fault.
        error = max(drawn_error(model, own, size) for own in found)
        if error <= config.tolerance:
            return (
                "the model finds nobody in the site's backgrounds, and counts people who are "
                f"drawn there to {error:.0%}, so it could lose as much as it gains. The method "
                "drawn adapts all the same"
            )
    for reason in faults:
        logger.warning("%s; it is left out", reason)
    return found


def _holds_only(folder: Path, model: CVCS) -> bool:
    alone = (folder / MODEL).exists() and not (folder / CHECKPOINT).exists()
    return alone and _digest(CVCS.load(folder / MODEL)) == _digest(model)


def _decline(folder: Path, model: CVCS, reason: str) -> None:
    """Leaves the model unchanged where the adapted one would be."""
    with claimed(folder):
        if _holds_only(folder, model):
            return
        if (folder / MODEL).exists() or (folder / CHECKPOINT).exists():
            raise ValueError(f"{folder}: holds another run's work; adapt into another folder")
        write_atomically(folder / _DECLINED, f"{reason}\n".encode())
        model.save(folder / MODEL)


def _show_backgrounds(folder: Path, surveys: Sequence[Survey]) -> None:
    """So that the user can see whether anybody is left in them."""
    for index, found in enumerate(surveys):
        for view, pictures in enumerate(found.backgrounds):
            name = f"{index}_{view:03}_{as_file_name(found.site.views[view])}.png"
            write_picture(folder / name, np.hstack(pictures))
