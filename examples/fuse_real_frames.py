"""Fuses VGG-16 features of three real PETS2009 views on the ground, and draws the result.

    python examples/fuse_real_frames.py PETS_FOLDER

PETS_FOLDER is the dataset's root, with its calibration files; the first sequence is used.
"""

import argparse
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import cvcs_fast as cf
from cvcs_fast.bench.measure import in_turns
from cvcs_fast.data import open_scenes
from cvcs_fast.data.area import HEAD_HEIGHT

VIEWS = "View_001", "View_002", "View_003"
CORNER, EXTENT = (-28.0, -29.0), (48.0, 44.0)  # (x, y) of the ground to cover, in metres


def read_views(folder: Path, number: int) -> tuple[Tensor, cf.Cameras]:
    """RGB [V, 3, 288, 384] from 0 to 1, and their cameras."""
    scene = open_scenes(folder)[0]
    if number not in scene.frames or len(scene.views) != len(VIEWS):
        raise ValueError(f"{folder} must hold frame {number} of {', '.join(VIEWS)}")
    instant = scene.read(number, size=(288, 384))
    for reason in instant.left_out.values():
        raise ValueError(reason)
    return torch.stack(instant.images) / 255, instant.cameras


@torch.no_grad()
def vgg_features(frames: Tensor, weights: str | None) -> Tensor:
    """Channels-last [V, 256, H/4, W/4], from the first seven convolutions of VGG-16."""
    model = cf.models.CVCS().load_vgg16(weights).to(frames.device)
    return model.extractor(model.normalise(frames))


def ground(cell: float, z: float) -> cf.GroundGrid:
    shape = round(EXTENT[1] / cell), round(EXTENT[0] / cell)
    return cf.GroundGrid([CORNER[0] + cell / 2, CORNER[1] + cell / 2, z], cell, shape)


def compare(features: Tensor, scores: Tensor, cameras: cf.Cameras, grid: cf.GroundGrid) -> None:
    """Prints how far the tuned backend is from the float64 reference, and how much faster."""

    def step(backend: str, dtype: torch.dtype, backward: bool) -> tuple[Tensor, ...]:
        leaves = [maps.detach().to(dtype).requires_grad_(backward) for maps in (features, scores)]
        fused = cf.fuse_views(leaves[0], cameras, grid, scores=leaves[1], backend=backend)
        # The gradient of half the sum of squares.
        return (fused, *torch.autograd.grad(fused, leaves, fused)) if backward else (fused,)

    tuned = cf.available_backends(features.device)[0]
    print(f"backend {tuned}: features {list(features.shape)} onto {grid.shape} cells")
    names = "output", "gradient of features", "gradient of scores"
    results = step("auto", torch.float32, True), step("reference", torch.float64, True)
    for name, got, exact in zip(names, *results, strict=True):
        mean = (got - exact).abs().mean() / exact.abs().mean()
        worst = (got - exact).abs().max() / exact.abs().max()
        print(f"{name}: relative difference from the reference {mean:.1e} (worst {worst:.1e})")

    for name, backward in ("forward", False), ("forward + backward", True):
        runs = [partial(step, way, torch.float32, backward) for way in ("auto", "reference")]
        ours, reference = in_turns(runs, features.device, seconds=1)
        print(
            f"{name}: {ours:.2f} ms, reference {reference:.2f} ms, speed-up {reference / ours:.1f}x"
        )


def draw(frames: Tensor, scores: Tensor, fused: Tensor, cameras: cf.Cameras) -> np.ndarray:
    """BGR panels with y up: each view on the ground, two blends of them, and the fused features."""
    grid = ground(cell=0.1, z=0)  # the road is at z = 0
    panels = dict(zip(VIEWS, cf.project_views(frames[None], cameras, grid)[0], strict=True))
    panels["mean of views"] = cf.fuse_views(frames[None], cameras, grid, reduce="mean")[0]
    nearest = cf.fuse_views(frames[None], cameras, grid, scores=scores, reduce="sum")
    panels["weighted by distance"] = nearest[0]
    energy = F.interpolate(fused.norm(dim=1, keepdim=True), grid.shape)[0]
    panels["fused VGG features at head height"] = (energy / energy.max()).expand(3, -1, -1)

    pictures = []
    for title, panel in panels.items():
        picture = (panel.flip(0, 1).movedim(0, -1) * 255).round().byte().contiguous().cpu().numpy()
        cv2.putText(picture, title, (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 255, 255), 1)
        pictures.append(picture)
    return np.vstack([np.hstack(pictures[:3]), np.hstack(pictures[3:])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="PETS_FOLDER")
    parser.add_argument("--frame", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("fused_ground.png"))
    parser.add_argument("--vgg", help="a safetensors file; default: timm/vgg16.tv_in1k (550 MB)")
    options = parser.parse_args()
    if not cv2.haveImageWriter(str(options.out)):
        parser.error(f"--out must name a picture such as ground.png, got {options.out}")

    device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        frames, cameras = (part.to(device) for part in read_views(options.folder, options.frame))
        features = vgg_features(frames, options.vgg)[None]
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")

    grid = ground(cell=0.25, z=HEAD_HEIGHT).to(device)
    scores = cf.distance_maps(cameras, features.shape[-2:], HEAD_HEIGHT)[None]
    compare(features, scores, cameras, grid)

    picture = draw(frames, scores, cf.fuse_views(features, cameras, grid, scores=scores), cameras)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_bytes(cv2.imencode(options.out.suffix, picture)[1].tobytes())
    print(f"wrote {options.out}")


if __name__ == "__main__":
    main()
