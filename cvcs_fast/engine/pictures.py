"""Loss curves, and predictions beside the truth."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from ..data import Batch, Sampling, Scene, UnreadableFrame
from ..data.augmentation import NO_AUGMENTATION
from ..models import CVCS
from ..runtime.files import write_figure
from .evaluation import predict

_POINTS = 200  # on a curve
_SHOWN_SCENES, _SHOWN_VIEWS = 3, 3


def draw_curves(path: Path, curves: Mapping[str, Sequence[float]]) -> None:
    """Of a `Journal`."""
    figure = Figure((10, 3.6), layout="constrained")
    panels = figure.subplots(1, 2)
    for stage, curve in curves.items():
        points = np.reshape(curve, (-1, 3))
        parts = np.array_split(points, min(len(points), _POINTS))
        steps, *means = np.transpose([part.mean(0) for part in parts])
        for axes, values in zip(panels, means, strict=True):
            axes.semilogy(steps, values, label=stage)
            axes.legend()
    for axes, title in zip(panels, ("loss", "count error per map"), strict=True):
        axes.set(title=title, xlabel="step")
    write_figure(path, figure)


def _examples(
    model: CVCS, scenes: Sequence[Scene], sampling: Sampling
) -> list[tuple[Batch, Tensor]]:
    """The middle frame of each of the first scenes, whole and unaltered, and its estimate."""
    whole = dataclasses.replace(sampling, patches=0, augmentation=NO_AUGMENTATION)
    examples = []
    for scene in scenes[:_SHOWN_SCENES]:
        with suppress(UnreadableFrame):
            frame = scene.frames[len(scene.frames) // 2]
            batch = whole.draw(scene, frame).to(model.statistics.device)
            examples.append((batch, predict(model, batch)))
    return examples


def draw_predictions(path: Path, model: CVCS, scenes: Sequence[Scene], sampling: Sampling) -> None:
    """A row for each example: some of its views, the truth and the estimate."""
    if not (examples := _examples(model, scenes, sampling)):
        return
    figure = Figure((15, 2.4 * len(examples)), layout="constrained")
    rows = figure.subplots(
        len(examples), _SHOWN_VIEWS + 2, squeeze=False, width_ratios=[3] * _SHOWN_VIEWS + [2, 2]
    )
    for row, (batch, estimate) in zip(rows, examples, strict=True):
        assert batch.density is not None
        for axes, image in zip(row[:_SHOWN_VIEWS], batch.images[0], strict=False):
            axes.imshow(image.permute(1, 2, 0).cpu().numpy())
        maps = {"truth": batch.density[0, 0].cpu(), "estimate": estimate[0, 0].cpu()}
        for axes, (name, density) in zip(row[_SHOWN_VIEWS:], maps.items(), strict=True):
            axes.imshow(
                density.numpy(), origin="lower", vmin=0, vmax=max(maps["truth"].max().item(), 0.04)
            )
            axes.set_title(f"{name}: {density.sum():.1f}")
        for axes in row:
            axes.set_axis_off()
    write_figure(path, figure)
