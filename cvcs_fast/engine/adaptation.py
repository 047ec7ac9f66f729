"""Adapting a trained model to a site, from its frames alone."""

import dataclasses
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Dataset

from ..data import Batch, RandomSamples, Scene, generate_scenes
from ..data.background import NoBackground
from ..data.images import write_picture
from ..models import CVCS
from ..runtime.files import File, as_file_name
from .config import AdaptConfig, load_adapt_config
from .folder import SURVEY, RunFolder, digest, opened
from .loop import Job, Stage, run_job
from .objectives import Adversarial, MultiView, Objective
from .sites import open_sites
from .survey import Survey, drawn_error, survey, unpacked
from .world import joined

logger = logging.getLogger(__name__)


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
    config = config or load_adapt_config()
    given = model if isinstance(model, CVCS) else CVCS.load(model)
    start = CVCS(given.config, view_chunk=4, backend=config.run.backend).eval()
    start.load_state_dict(given.state_dict())
    sites, size, footage = open_sites(data, config.frames, start.config)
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
        _show_backgrounds(Path(out) / "backgrounds", surveys)

    with (
        joined(config.run.device) as world,
        opened(
            Path(out), config, f"{footage} from weights {digest(start)}", world, start
        ) as folder,
    ):
        if config.method == "discriminator":
            cells = max(math.prod(site.area.grid(start.config.cell).shape) for site in sites)
            patches = max(config.patches, int(cells > math.prod(config.patch_shape)))
            objective = partial(Adversarial, strength=config.strength)
            stages = [stage(objective, sites, labels=False, patches=patches)]
            job = Job(start.config, begin, stages, generated)
        else:
            start.to(world.device)
            found = world.from_leader(
                _surveys(folder, start, sites, size, config) if world.leads else []
            )
            if isinstance(found, str):
                if world.leads:
                    folder.decline(start, found)
                return Adapted(start, found)
            drawn = [own.drawn(config.seed) for own in found]
            job = Job(start.config, partial(begin, surveys=found), [stage(_Drawn, drawn)], drawn)
        if world.leads:
            folder.clear_declined()
        return Adapted(run_job(folder, config, job, world).model, None)


class _Drawn(MultiView):
    name = "adaptation"


def _surveys(
    folder: RunFolder,
    model: CVCS,
    sites: Sequence[Scene],
    size: tuple[int, int],
    config: AdaptConfig,
) -> list[Survey] | str:
    """As `_survey`, but kept in the folder for when the run resumes."""
    if folder.checkpoint:
        with suppress(FileNotFoundError, ValueError):  # it can be made again
            return [unpacked(sites[n], own) for n, own in folder.read(SURVEY)["sites"].items()]
    if isinstance(found := _survey(model, sites, size, config), str):
        return found
    folder.write(SURVEY, {"sites": {n: own.packed() for n, own in found.items()}})
    return list(found.values())


def _survey(
    model: CVCS, sites: Sequence[Scene], size: tuple[int, int], config: AdaptConfig
) -> dict[int, Survey] | str:
    """Of each site that has clean backgrounds, by its index; or the reason not to adapt."""
    found, faults = {}, []
    for index, site in enumerate(sites):
        try:
            found[index] = survey(model, site, size, config.staying)
        except NoBackground as fault:
            faults.append(f"{site.name} gives no clean background: {fault}")
    if not found:
        return f"{faults[0]}. It needs footage in which everyone comes and goes"
    if config.method == "auto" and all(own.phantoms < 1 for own in found.values()):
        # Drawn people are not quite real ones, so learning from them can only mend a larger fault.
        error = max(drawn_error(model, own, size) for own in found.values())
        if error <= config.tolerance:
            return (
                "the model finds nobody in the site's backgrounds, and counts people who are "
                f"drawn there to {error:.0%}, so it could lose as much as it gains. The method "
                "drawn adapts all the same"
            )
    for reason in faults:
        logger.warning("%s; it is left out", reason)
    return found


def _show_backgrounds(folder: Path, surveys: Sequence[Survey]) -> None:
    """So that the user can see whether anybody is left in them."""
    for index, found in enumerate(surveys):
        for view, pictures in enumerate(found.backgrounds):
            name = f"{index}_{view:03}_{as_file_name(found.site.views[view])}.png"
            write_picture(folder / name, np.hstack(pictures))
