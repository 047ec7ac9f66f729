"""What only a real GPU can show."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from cases import assert_matches_reference, make_case
from models import OPS, Model, make_inputs, step

import cvcs_fast as cf

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.parametrize("backend", ["cuda", "triton"], indirect=True),
]


def make_step(op, name):
    model, inputs = Model(op, name).cuda(), make_inputs(op, "cuda")
    return inputs[0], partial(step, model, inputs)


def test_cameras_on_the_cpu_are_copied(backend):
    case = make_case()
    mixed = replace(case.to("cuda"), cameras=case.cameras, grid=case.grid)
    assert torch.equal(mixed.call(backend.name), case.to("cuda").call(backend.name))


@pytest.mark.parametrize("op", OPS)
def test_nothing_synchronises(backend, op):
    (_, run), case = make_step(op, backend.name), make_case().to("cuda")
    run()
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = *run().values(), cf.visibility(case.cameras, case.grid, backend=backend.name)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(result.any() for result in results)


@pytest.mark.parametrize("op", OPS)
def test_a_side_stream(backend, op):
    (images, run), side = make_step(op, backend.name), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(10**8)  # a launch on any other stream would run ahead of its input
        images.neg_()
        on_side = run()
    torch.cuda.current_stream().wait_stream(side)
    torch.testing.assert_close(on_side, run())


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("named", [True, False])
def test_graph_capture(backend, op, named):
    (images, run), side = make_step(op, backend.name if named else "auto"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        run()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = run()
    images.neg_()
    graph.replay()
    torch.testing.assert_close(captured, run())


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
