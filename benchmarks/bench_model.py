"""A training step of the paper's model, with and without reduced memory."""

import pytest
import torch

from cvcs_fast.bench.measure import median_ms, peak_bytes
from cvcs_fast.data import Sampling, generate_scene
from cvcs_fast.models import CVCS


@pytest.mark.parametrize("views", [5, 16])
@pytest.mark.parametrize("view_chunk", [0, 1])
def test_step(views, view_chunk, device, table):
    scene = generate_scene(0, settings="paper")
    batch = Sampling(views, patches=1).draw(scene, 0).to(device)
    model = CVCS(view_chunk=view_chunk).to(device)

    def step():
        with torch.autocast(device.type, torch.bfloat16):
            density = model(batch.images, batch.cameras, batch.grid, where=batch.counted)
        torch.autograd.grad((density - batch.density).square().mean(), list(model.parameters()))

    figures = {"ms": median_ms(step, device), "MB": peak_bytes(step, device) / 1e6}
    row = {"views": views, "view_chunk": view_chunk}
    title = "a step in bfloat16: 640×360 views, a noise view and one patch of 160×180"
    table(title, row | {name: f"{value:,.0f}" for name, value in figures.items()})
