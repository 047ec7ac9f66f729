"""A small model around each op, as users would write one."""

import torch
from cases import make_grid, make_rig
from torch import nn
from warps import homographies, normal

import cvcs_fast as cf

OPS = ["fuse_views", "grid_sample", "warp_perspective", "warp_reduce"]


class Model(nn.Module):
    """Images [B, V, 3, H, W] and the op's own geometry, to a ground map [B, 1, h, w]."""

    def __init__(self, op, backend):
        super().__init__()
        torch.manual_seed(0)
        self.op, self.backend = op, backend
        self.extractor = nn.Conv2d(3, 8, 3, padding=1)
        self.decoder = nn.Conv2d(8, 1, 1)
        self.fusion = cf.nn.ViewFusion(backend=backend)

    def forward(self, images, *geometry):
        stack, (height, width) = images.shape[:2], images.shape[-2:]
        maps = self.extractor(images.flatten(0, 1))
        views, dsize = maps.unflatten(0, stack), (height + 1, 2 * width)
        if self.op == "fuse_views":
            return self.decoder(self.fusion(views, *geometry, scores=views[:, :, 0]))
        if self.op == "warp_reduce":
            return self.decoder(cf.warp_reduce(views, *geometry, dsize, backend=self.backend))
        per_map = geometry[0].flatten(0, 1)
        if self.op == "grid_sample":
            warped = cf.grid_sample(maps, per_map, padding_mode="border", backend=self.backend)
        else:
            warped = cf.warp_perspective(maps, per_map, dsize, backend=self.backend)
        return self.decoder(warped.unflatten(0, stack).mean(1))


def make_inputs(op, device="cpu", batch=2, views=3, size=(6, 8), seed=0):
    dsize = size[0] + 1, 2 * size[1]
    if op == "fuse_views":
        geometry = make_rig(views, seed), make_grid(dsize, seed=seed)
    elif op == "grid_sample":
        geometry = (normal(batch, views, *dsize, 2, seed=seed).float() / 2,)
    else:
        geometry = (homographies((batch, views), size, dsize, seed, spread=0.15).float(),)
    images = normal(batch, views, 3, *size, seed=seed).float()
    return tuple(item.to(device) for item in (images, *geometry))


def step(model, inputs, run=None):
    """The output and the gradient of each parameter, by name."""
    out = (model if run is None else run)(*inputs)
    names, parameters = zip(*model.named_parameters(), strict=True)
    grads = torch.autograd.grad(out.float().square().mean(), parameters)
    return {"out": out.detach(), **dict(zip(names, grads, strict=True))}
