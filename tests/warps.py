"""Seeded inputs for the drop-ins, and a way to run them and their originals alike."""

import torch
from cases import upstream


def normal(*shape, seed=0, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def homographies(stack, size, dsize, seed=0, spread=0.3):
    """float64 [*stack, 3, 3]. Some cells lie outside the source, or past its horizon."""

    def from_unit_square(height, width):
        return torch.tensor([[width / 2, 0, width / 2], [0, height / 2, height / 2], [0, 0, 1]])

    unit = torch.eye(3) + spread * normal(*stack, 3, 3, seed=seed)
    return from_unit_square(*dsize).double() @ unit @ from_unit_square(*size).double().inverse()


def differentiate(function, device="cpu", **leaves):
    """The output and the gradient of each leaf, by name, on the CPU."""
    leaves = {name: leaf.detach().to(device).requires_grad_() for name, leaf in leaves.items()}
    out = function(**leaves)
    grads = torch.autograd.grad(out, list(leaves.values()), upstream(out.shape).bfloat16().to(out))
    results = {"out": out.detach(), **dict(zip(leaves, grads, strict=True))}
    return {name: value.cpu() for name, value in results.items()}
