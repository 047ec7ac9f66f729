"""The count over time, and heat maps of the ground. Users' names are never read as markup."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch.nn.functional as F
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from ..data.check.plan import surroundings
from ..runtime.files import write_figure
from .counter import CrowdCounter
from .history import History

COLOURS = colormaps["inferno"].with_extremes(bad="0.85")
_MOST_CELLS = 1000  # along a side of a heat map; more are averaged
_MOST_NAMED = 12  # zones in a legend


def shown_density(density: Tensor, seen: Tensor) -> np.ndarray:
    """Small enough to draw, and NaN where nothing was seen."""
    size = min(len(density), _MOST_CELLS), min(density.shape[1], _MOST_CELLS)
    values, shares = (
        F.adaptive_avg_pool2d(layer.float()[None], size)[0] for layer in (density, seen)
    )
    return (values / shares).numpy()


def show_ground(axes: Axes, counter: CrowdCounter, values: np.ndarray, top: float) -> Any:
    """People per m² up to `top`, from `shown_density`, with the zones and the cameras."""
    site, half = counter.site, counter.model.config.cell / 2
    x, y, _ = counter.grid.origin.tolist()
    rows, columns = counter.grid.shape
    extent = x - half, x + (2 * columns - 1) * half, y - half, y + (2 * rows - 1) * half
    image = axes.imshow(values, COLOURS, origin="lower", extent=extent, vmin=0, vmax=top)
    for name, corners in site.zones.items():
        axes.fill(*corners.T, fill=False, edgecolor="deepskyblue")
        x, y = corners.mean(0).tolist()
        axes.text(x, y, name[:40], color="deepskyblue", ha="center", parse_math=False, clip_on=True)
    axes.plot(*site.cameras.centers[:, :2].T, "s", color="tab:green", markersize=4)
    x_min, y_min, x_max, y_max = surroundings(site.area, site.cameras)
    axes.set(xlim=(x_min, x_max), ylim=(y_min, y_max), xlabel="x (m)", ylabel="y (m)")
    return image


def draw_heat_map(
    path: Path, counter: CrowdCounter, density: Tensor, seen: Tensor, title: str
) -> None:
    figure = Figure((9, 7), layout="constrained")
    axes = figure.subplots()
    values = shown_density(density, seen)
    image = show_ground(axes, counter, values, max(np.nanmax(values), 0.1))
    axes.set_title(title)
    figure.colorbar(image, label="people per m²", shrink=0.7)
    _save(figure, path)


def draw_counts(path: Path, history: History, zones: list[str], fps: float | None) -> None:
    figure = Figure((12, 4.5), layout="constrained")
    axes = figure.subplots()
    times = history.frames / (fps or 1)
    axes.fill_between(times, history.lows, history.highs, alpha=0.25, linewidth=0)
    lines = axes.plot(times, history.means, marker=".", markersize=3)
    names = ["all", *(name[:40] for name in zones[:_MOST_NAMED])]
    if zones:
        legend = figure.legend(lines[: len(names)], ["-"] * len(names), loc="outside right upper")
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, parse_math=False)
    axes.set(xlabel="seconds" if fps else "frame", ylabel="people", ylim=(0, None))
    axes.grid(alpha=0.3)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings():  # a letter that the font lacks is drawn as a box
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        write_figure(path, figure)
