"""Knocks one camera off by 1° and 20 cm, and finds its pose again by descending through the op.

Four cameras look at patterned ground. Projected onto it their pictures must agree, so the loss is
the disagreement between the knocked camera and the others. No labels or matches are needed.
"""

import argparse
import math

import torch
import torch.nn.functional as F
from torch import Tensor

import cvcs_fast as cf
from cvcs_fast.bench.workloads import ring_cameras

IMAGE_SIZE = 360, 640
GRID = cf.GroundGrid(origin=(-9.95, -9.95, 0), cell=0.1, shape=(200, 200))  # metres


def photograph(cameras: cf.Cameras) -> Tensor:
    """What the cameras see of 40 m × 40 m of ground with blotches 0.6 to 5 m wide: [V, 3, H, W]."""
    octaves = (torch.randn(1, 3, side, side) for side in (8, 16, 32, 64))
    ground = sum(F.interpolate(octave, 800, mode="bicubic") for octave in octaves)
    to_world = torch.tensor([[0.05, 0, -20], [0, 0.05, -20], [0, 0, 0], [0, 0, 1]]).double()
    to_image = cameras.K @ torch.cat([cameras.R, cameras.t[..., None]], -1) @ to_world
    return cf.warp_perspective(ground.expand(len(cameras), -1, -1, -1), to_image, IMAGE_SIZE)


def moved(camera: cf.Cameras, turn: Tensor, shift: Tensor) -> cf.Cameras:
    """Turned about its own centre by an axis-angle vector in degrees, and shifted in metres."""
    spin = torch.linalg.cross(torch.eye(3).double(), turn.deg2rad().expand(3, 3))
    R = torch.linalg.matrix_exp(spin) @ camera.R
    return cf.Cameras(camera.K, R, -R @ (camera.centers + shift), IMAGE_SIZE)


def describe_error(camera: cf.Cameras, truth: cf.Cameras) -> str:
    degrees = math.degrees((camera.R - truth.R).norm().item() / math.sqrt(2))  # for small angles
    centimetres = 100 * (camera.centers - truth.centers).norm().item()
    return f"off by {degrees:.4f} degrees and {centimetres:.2f} cm"


def recover(knocked: cf.Cameras, picture: Tensor, ground: Tensor, known: Tensor) -> cf.Cameras:
    """The pose at which `picture` [3, H, W] matches `ground` [1, 3, h, w] where that is `known`."""
    turn, shift = (torch.zeros(3, dtype=torch.float64, requires_grad=True) for _ in range(2))

    def disagreement(blur: int) -> Tensor:
        camera = moved(knocked, turn, shift)
        projected = cf.project_views(picture[None, None], camera, GRID)[:, 0]
        difference = (projected - ground) * known
        loss = F.avg_pool2d(difference, blur).square().sum()
        turn.grad, shift.grad = torch.autograd.grad(loss, (turn, shift))
        return loss

    for blur in 10, 1:  # cells; a blurred difference pulls from further away
        optimiser = torch.optim.LBFGS([turn, shift], max_iter=40, line_search_fn="strong_wolfe")
        optimiser.step(lambda blur=blur: disagreement(blur))
    return moved(knocked, turn.detach(), shift.detach())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the scene and of the knock")
    cameras = ring_cameras(4, 18, IMAGE_SIZE, torch.manual_seed(parser.parse_args().seed))
    pictures = photograph(cameras)
    truth, others = cameras[0], cameras[1:]

    turn, shift = F.normalize(torch.randn(2, 3, dtype=torch.float64), dim=1)
    knocked = moved(truth, turn, 0.2 * shift)
    print("knocked:  ", describe_error(knocked, truth))

    ground = cf.fuse_views(pictures[None, 1:], others, GRID, reduce="mean")
    # Visibility has no gradient, so keep 30 pixels clear of the edges that the camera will move.
    inner = knocked.crop((30, 30), (IMAGE_SIZE[0] - 60, IMAGE_SIZE[1] - 60))
    known = cf.visibility(others, GRID).any(0) & cf.visibility(inner, GRID)[0]
    print("recovered:", describe_error(recover(knocked, pictures[0], ground, known), truth))


if __name__ == "__main__":
    main()
