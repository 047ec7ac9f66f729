"""Loss curves, and predictions beside the truth."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from ..data import Batch

_POINTS = 200  # on a curve
_SHOWN_VIEWS = 3


def draw_curves(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    figure = Figure((10, 3.6), layout="constrained")
    titles = {"loss": "loss", "count_error": "count error per map"}
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        taken = (row for row in rows if row.get("loss") is not None)
        for stage, own in itertools.groupby(taken, lambda row: row["stage"]):
            points = np.array([(row["step"], row[name]) for row in own])
            means = [part.mean(0) for part in np.array_split(points, min(len(points), _POINTS))]
            axes.semilogy(*np.transpose(means), label=stage)
            axes.legend()
        axes.set(title=title, xlabel="step")
    figure.savefig(path)


def draw_predictions(path: Path, examples: Sequence[tuple[Batch, Tensor]]) -> None:
    """A row for each batch of one: some of its views, the truth and the estimate [1, 1, h, w]."""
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
    figure.savefig(path)
