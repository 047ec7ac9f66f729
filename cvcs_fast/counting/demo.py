"""Counting one generated instant, and a picture of it."""

import dataclasses
import time
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from ..data import generate_scene, synth
from ..runtime.files import write_figure
from .counter import CrowdCounter
from .plots import show_ground, shown_density

_SETTINGS = dataclasses.replace(
    synth.PRESETS["paper"], cameras=(6, 6), area_side=(25, 40), weather=("sun", "overcast")
)
_FRAME = 10


class Shown(NamedTuple):
    truth: int
    estimate: float
    cameras: int
    seconds: float


def demonstrate(picture: Path, seed: int) -> Shown:
    """The scene is of the test split, which no training draws from."""
    scene = generate_scene(0, "test", seed, _SETTINGS)
    images, people = scene.read(_FRAME).images, scene.people(_FRAME)
    assert people is not None
    counter, heads = CrowdCounter.for_scene(scene), people.counted(scene.area)
    counter(images)  # the first call also sets kernels up
    began = time.perf_counter()
    counted = counter(images)
    shown = Shown(len(heads), counted.count, counted.cameras, time.perf_counter() - began)

    figure = Figure((12, 5.4), layout="constrained")
    panels = figure.subplot_mosaic("01M;23M;45M", width_ratios=[1, 1, 1.85])
    for view, image in enumerate(images):
        panels[str(view)].imshow(image.movedim(0, -1).numpy())
        panels[str(view)].set_axis_off()
    show_ground(
        ground := panels["M"], counter, shown_density(counted.density, counted.seen), top=2.5
    )
    ground.plot(*heads[:, :2].T, ".", color="cyan", markersize=2.5)
    ground.set(xlim=scene.area[::2], ylim=scene.area[1::2])
    ground.set_title(f"Estimate {shown.estimate:.1f} (heat), truth {shown.truth} (dots)")
    picture.parent.mkdir(parents=True, exist_ok=True)
    write_figure(picture, figure, bbox_inches="tight")
    return shown
