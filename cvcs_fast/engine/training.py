"""Training from labels: single-view pretraining, then the whole model."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch.utils.data import Dataset

from ..data import Batch, Scene
from ..models import CVCS
from ..runtime.files import File
from .config import TrainConfig, load_config
from .corpus import Corpus, open_corpus
from .folder import opened
from .loop import Job, Stage, Trained, run_job
from .objectives import MultiView, Objective, SingleView
from .world import joined

_NARROWING_PICTURES = 16


def train(
    out: File, config: TrainConfig | str = "default", data: File | Sequence[Scene] | None = None
) -> Trained:
    """Trains into the folder `out`, or resumes the run that is there.

    Args:
        config: from `load_config`, or a preset's name.
        data: a scene file, a dataset's folder or scenes; by default, generated scenes.

    Raises:
        Interrupted: after SIGINT, SIGTERM or SIGHUP, once the checkpoint is written.
    """
    config = load_config(config) if isinstance(config, str) else config
    with joined(config.run.device) as world:
        corpus = open_corpus(data, config)
        model = dataclasses.replace(config.model, image_size=corpus.size)

        def samples(objective: Objective, length: int) -> list[Dataset[Batch]]:
            return [corpus.samples(objective.sampling(config.sampling(model)), config, length)]

        stages = [
            Stage(SingleView, samples, config.pretrain_steps),
            Stage(MultiView, samples, config.steps),
        ]
        start = partial(_start_weights, config=config, corpus=corpus)
        job = Job(model, start, stages, corpus.scenes, corpus.held_out)
        with opened(Path(out), config, corpus.fingerprint, world) as folder:
            return run_job(folder, config, job, world)


def _start_weights(model: CVCS, config: TrainConfig, corpus: Corpus) -> None:
    if config.init:
        weights = CVCS.load(None if config.init == "bundled" else config.init).state_dict()
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise ValueError(
                f"init: {config.init} has other layers than the model settings describe"
            ) from error
    elif config.vgg != "none":
        pictures = None
        if model.config.extractor_width < 1:
            single = dataclasses.replace(config.sampling(model.config), views=1)
            samples = corpus.samples(single, config, _NARROWING_PICTURES)
            pictures = torch.cat([samples[n].images[0] for n in range(_NARROWING_PICTURES)])
        model.load_vgg16(None if config.vgg == "hub" else config.vgg, pictures)
