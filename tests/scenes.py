"""A scene whose pictures show nothing but a bright spot on each head."""

import numpy as np
import torch

from cvcs_fast.bench.workloads import ring_cameras
from cvcs_fast.data import Area, People, Scene, Source, UnreadableFrame


class Spots(Source):
    def __init__(self, cameras, heads, broken):
        self.cameras, self.heads, self.broken = cameras, heads, broken

    def image(self, frame, view, size):
        if (frame, view) in self.broken:
            raise UnreadableFrame(f"picture {frame}, {view} is broken")
        pixels, seen = self.cameras[view].resize(size).project(self.heads)
        rows, columns = np.ogrid[: size[0], : size[1]]
        image = np.zeros(size)
        for u, v in pixels[seen].tolist():
            image += 250 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 8)
        return image.clip(0, 255).round().astype(np.uint8)[..., None].repeat(3, -1)

    def labelled_frames(self):
        return range(0, 100, 2)

    def people(self, frame, views):
        everyone = torch.ones(len(views), len(self.heads), dtype=torch.bool)
        return None if frame % 2 else People(self.heads, everyone)


def spot_scene(views=6, people=30, area=(-10, -7, 10, 7), broken=(), seed=0):
    """`people` is a number, or heads [N, 3]. Frames 0 to 5, of which the even ones have labels."""
    generator = torch.Generator().manual_seed(seed)
    cameras, area = ring_cameras(views, 16, (90, 160), generator), Area(*area)
    if isinstance(people, int):
        spots = area.lattice(1.75, side=21).flatten(0, 1)
        people = spots[torch.randperm(len(spots), generator=generator)[:people]]
    source = Spots(cameras, torch.as_tensor(people, dtype=torch.float64), broken)
    return Scene("spots", [f"c{n}" for n in range(views)], cameras, area, range(6), source)
