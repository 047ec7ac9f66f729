"""What only a real GPU can show."""

from dataclasses import replace

import pytest
import torch
from cases import assert_matches_reference, make_case, upstream

import cvcs_fast as cf

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.parametrize("backend", ["cuda", "triton"], indirect=True),
]


def make_step(case, name):
    leaves = case.features.requires_grad_(), case.scores.requires_grad_()
    grad = upstream((2, 6, 9, 11)).to(case.features)

    def step():
        out = case.call(name)
        return out.detach(), *torch.autograd.grad(out, leaves, grad)

    return step


def test_cameras_on_the_cpu_are_copied(backend):
    case = make_case()
    mixed = replace(case.to("cuda"), cameras=case.cameras, grid=case.grid)
    assert torch.equal(mixed.call(backend.name), case.to("cuda").call(backend.name))


def test_nothing_synchronises(backend):
    case = make_case(masked=True).to("cuda")
    step = make_step(case, backend.name)
    step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = *step(), cf.visibility(case.cameras, case.grid, backend=backend.name)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(result.any() for result in results)


def test_side_stream_and_graph_capture(backend):
    case = make_case().to("cuda")
    step, side = make_step(case, backend.name), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        on_side = step()
    torch.cuda.current_stream().wait_stream(side)
    torch.testing.assert_close(on_side, step(), rtol=0, atol=0)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    case.features.detach().neg_()
    graph.replay()
    torch.testing.assert_close(captured, step(), rtol=0, atol=0)


def test_a_gpu_that_is_not_the_current_one(backend):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    assert_matches_reference(make_case(), (backend.name, "cuda:1"))
    assert torch.cuda.current_device() == 0


def test_results_past_2_to_the_31(backend):
    if torch.cuda.mem_get_info()[0] < 24e9:
        pytest.skip("needs 24 GB of GPU memory")
    case = make_case(batch=1, views=2, channels=8, size=(64, 64), grid=(1040, 1040))
    narrow = replace(case, features=case.features.half(), scores=None).to("cuda")
    wide = narrow.features.movedim(2, -1).repeat(1, 1, 1, 1, 256).movedim(-1, 2)

    def last_channels(features):
        out = narrow.call(backend.name, features=features.requires_grad_())
        return out[:, -8:].detach(), torch.autograd.grad(out, features, out)[0][:, :, -8:]

    torch.testing.assert_close(
        last_channels(wide), last_channels(narrow.features), rtol=2e-3, atol=1e-3
    )
