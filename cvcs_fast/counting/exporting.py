"""A counter as an ONNX graph of standard operators, with its rig's geometry as constants."""

import json
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.scene import MASKED
from ..runtime.files import File, write_atomically
from .counter import CrowdCounter, at_one_size
from .tiles import Tile

OPSET = 18
_MOST_CONSTANTS = 2**27  # float32 values: well inside the 2 GB of one ONNX file


class Baked(nn.Module):
    """What `CrowdCounter` does with all of its cameras, on the whole grid at once."""

    def __init__(self, counter: CrowdCounter) -> None:
        super().__init__()
        self.model, self.plan, self.zones = counter.model, counter.plan(), counter.zones
        self.inputs: dict[tuple[int, int], list[int]] = {}  # the views of each size
        for view, size in enumerate(counter.sizes):
            self.inputs.setdefault(size, []).append(view)
        self.masks = [_masks(counter, group.views) for group in self.plan.groups]
        self.paint = torch.tensor(MASKED, dtype=torch.float32)[:, None, None]

        rows, columns = counter.grid.shape
        whole = slice(0, rows), slice(0, columns)
        ground = counter.lay_out(Tile(whole, whole), self.plan)
        cameras, points = ground.cameras[0], ground.planes.points()[0].flatten(0, 1)
        pixels, seen = cameras.project(points)  # the heights lie one below the other
        places = (pixels + 0.5) / cameras.image_size.flip(-1)[:, None, None] * 2 - 1
        self.places = places.where(seen[..., None], 0).float().split(1)
        self.weights = ground.weights[0].transpose(0, 1).flatten(1, 2).split(1)
        self.seen = ground.seen

    def forward(self, *images: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.inputs, images, strict=True))
        maps = []
        for group, masks in zip(self.plan.groups, self.masks, strict=True):
            first = self.inputs[group.size].index(group.views[0])
            pictures = (
                given[group.size][first : first + len(group.views)].permute(0, 3, 1, 2).float()
            )
            if masks is not None:
                pictures = pictures.where(masks, self.paint)
            maps.append(group.extract(self.model.normalise(pictures / 255)))

        # No feature is negative, so a view of weight 0 is as good as left out of the maximum.
        pooled = None
        views = (view for own in at_one_size(maps) for view in own.split(1))
        for features, places, weights in zip(views, self.places, self.weights, strict=True):
            samples = F.grid_sample(features, places, "bilinear", "border", False) * weights
            pooled = samples if pooled is None else pooled.maximum(samples)
        assert pooled is not None
        fused = pooled.unflatten(2, (-1, self.seen.shape[1])).transpose(1, 2).flatten(1, 2)
        people = self.model.decode(fused, self.seen)[0]
        results = people.sum(), people / self.model.config.cell**2
        totals = [
            zone.total(people) + (0 if name in self.plan.zones else math.nan)
            for name, zone in self.zones.items()
        ]
        return (*results, torch.stack(totals)) if totals else results


def _masks(counter: CrowdCounter, views: list[int]) -> Tensor | None:
    """bool [N, 1, H, W], unless none of the views has one."""
    if not counter.site.has_masks(views):
        return None
    size = counter.sizes[views[0]]
    masks = (counter.site.mask(view, size) for view in views)
    stacked = np.stack([np.ones(size, bool) if mask is None else mask for mask in masks])
    return torch.from_numpy(stacked)[:, None]


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of packages that we do not use, and of its own internals."""
    levels = {log: log.level for log in map(logging.getLogger, ("torch.onnx", "onnxscript"))}
    try:
        for log in levels:
            log.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)


def export_onnx(counter: CrowdCounter, file: File, *, overwrite: bool = False) -> dict[str, Any]:
    """Writes one file, for a counter on the CPU. Returns the description that is also in it.

    The input `images` is uint8 RGB [V, H, W, 3]; cameras of other shapes get `images_2` and so on.
    The outputs are `count`, `density` [h, w] in people per m², and `zones` if there are any.
    """
    if (path := Path(file)).exists() and not overwrite:
        raise FileExistsError(f"{path} exists; name another file, or pass --overwrite")
    if counter.device.type != "cpu":
        raise ValueError(f'counter must be made with device="cpu", got {counter.device}')
    pairs = len(counter.sizes) * counter.model.config.levels * math.prod(counter.grid.shape)
    if 3 * pairs > _MOST_CONSTANTS:
        raise ValueError(
            f"cameras × heights × cells is {pairs:,}, but one ONNX file holds at most "
            f"{_MOST_CONSTANTS // 3:,}; export parts of the area"
        )
    baked = Baked(counter).eval()
    names = ["images", *(f"images_{n + 1}" for n in range(1, len(baked.inputs)))]
    shapes = [(len(views), *size, 3) for size, views in baked.inputs.items()]
    outputs = ["count", "density", *["zones"] * bool(counter.zones)]
    about = {
        "inputs": {
            name: {"cameras": views, "shape": list(shape)}
            for name, views, shape in zip(names, baked.inputs.values(), shapes, strict=True)
        },
        "zones": list(counter.zones),
        "origin": counter.grid.origin[:2].tolist(),
        "cell": counter.model.config.cell,
    }
    examples = tuple(torch.zeros(shape, dtype=torch.uint8) for shape in shapes)
    with _quietly(), torch.no_grad():
        program = torch.onnx.export(
            baked,
            examples,
            input_names=names,
            output_names=outputs,
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:  # its stack traces name this machine's folders
        node.metadata_props.clear()
    program.model.metadata_props["cvcs_fast"] = json.dumps(about)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, program.model_proto.SerializeToString())
    return about
