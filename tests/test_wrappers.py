"""Each op inside what users wrap a layer in. test_gpu.py has streams and CUDA graphs."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from cases import assert_all_close, assert_close
from models import OPS, Model, make_inputs, step
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import cvcs_fast as cf

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
KERNELS = cf.available_backends(DEVICE)[0]  # by name, since "auto" leaves small drop-ins to torch

either_way = pytest.mark.parametrize("name", [KERNELS, "auto"])
assert_same = partial(torch.testing.assert_close, rtol=0, atol=0)


@pytest.fixture(params=OPS)
def op(request):
    return request.param


@pytest.fixture(autouse=True)
def repeatable_convolutions():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def setting(op, name=KERNELS):
    return Model(op, name).to(DEVICE), make_inputs(op, DEVICE)


def assert_near(got, expected, dtype, roundings):
    for key, value in expected.items():
        error = (got[key].float() - value).norm() / value.float().norm()
        assert error < roundings * torch.finfo(dtype).eps, key


def assert_right_in_half_precision(run, op, name, dtype):
    """Rounded features can change which view wins, so gradients are held to the reference's."""
    got = run(*setting(op, name))
    assert got["out"].dtype == dtype
    assert_near(got, run(*setting(op, "reference")), dtype, roundings=1)
    assert_near(got, {"out": step(*setting(op, name))["out"]}, dtype, roundings=4)


@either_way
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(op, name, dtype):
    def run(model, inputs):
        return step(model, inputs, torch.autocast(DEVICE, dtype)(model.forward))

    assert_right_in_half_precision(run, op, name, dtype)


@either_way
def test_grad_scaler_skips_overflows_and_then_trains(op, name):
    model, inputs = setting(op, name)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler(DEVICE, init_scale=2.0**30, backoff_factor=1 / 16)
    losses = []
    for _ in range(10):
        with torch.autocast(DEVICE, torch.float16):
            loss = (model(*inputs).float() - 1).square().mean()
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        losses.append(loss.item())
    assert losses[1] == losses[0]
    assert losses[-1] < 0.5 * losses[0]


@either_way
def test_a_half_model_keeps_its_geometry_precise(op, name):
    def run(model, inputs):
        return step(model.half(), (inputs[0].half(), *inputs[1:]))

    assert_right_in_half_precision(run, op, name, torch.float16)


class Pointwise(torch.nn.Linear):
    """Inductor would recompile a real convolution's backward pass for each width."""

    def forward(self, maps):
        return super().forward(maps.movedim(1, -1)).movedim(-1, 1).contiguous()


def test_one_compiled_graph_serves_changing_views_and_sizes(op):
    torch.compiler.reset()
    counter = CompileCounterWithBackend("inductor")
    model = Model(op, "auto")
    model.extractor, model.decoder = Pointwise(3, 64), Pointwise(64, 1)
    model.to(DEVICE)
    compiled = torch.compile(model, fullgraph=True, backend=counter)
    for shape in (2, 3, (6, 8)), (3, 4, (7, 10)), (2, 6, (9, 5)), (4, 2, (20, 24)):
        inputs = make_inputs(op, DEVICE, *shape)
        assert_all_close(step(model, inputs, compiled), step(model, inputs))
    assert counter.frame_count == 2  # the first sizes, then any
    assert any("cvcs_fast" in str(node.target) for node in counter.graphs[-1].graph.nodes)


@either_way
def test_compiled_gradients_reach_the_geometry(op, name):
    torch.compiler.reset()
    model, (images, *geometry) = setting(op, name)
    leaf = (geometry[0].table if op == "fuse_views" else geometry[0]).requires_grad_()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager", dynamic=True)
    got, expected = (
        torch.autograd.grad(run(images, *geometry).sum(), leaf)[0] for run in (compiled, model)
    )
    assert_close(got.float(), expected)
    assert got.any()


class WithRig(torch.nn.Module):
    def __init__(self, model, geometry):
        super().__init__()
        self.model, self.geometry = model, geometry

    def forward(self, images):
        return self.model(images, *self.geometry)


@either_way
@pytest.mark.parametrize("strict", [False, True])
def test_export_with_dynamic_sizes_saves_and_trains(op, name, strict):
    model, inputs = setting(op, name)
    other = make_inputs(op, DEVICE, batch=4, views=5, size=(30, 9))
    free = torch.export.Dim.DYNAMIC
    shapes = [{0: free, 1: free, 3: free, 4: free}, {0: free, 1: free}]
    if op == "grid_sample":
        shapes[1] |= {2: free, 3: free}
    if op == "fuse_views":  # the rig becomes a constant
        model, inputs, other = WithRig(model, inputs[1:]), inputs[:1], (other[0][:, :3],)
        shapes = [{0: free, 3: free, 4: free}]
    dynamic = torch.export.ShapesCollection()
    for tensor, axes in zip(inputs, shapes, strict=True):
        dynamic[tensor] = axes

    file = io.BytesIO()
    torch.export.save(
        torch.export.export(model, inputs, dynamic_shapes=dynamic, strict=strict), file
    )
    file.seek(0)
    assert_all_close(step(torch.export.load(file).module(), other), step(model, other))


@either_way
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(op, name, reentrant):
    model, inputs = setting(op, name)
    expected = step(model, inputs)
    inputs[0].requires_grad_()
    out = checkpoint(model, *inputs, use_reentrant=reentrant)
    out.square().mean().backward()
    assert_all_close({"out": out} | {key: p.grad for key, p in model.named_parameters()}, expected)


class Frames(torch.utils.data.Dataset):
    """An item for each op."""

    def __init__(self):
        self.models = [Model(op, "cpu").requires_grad_(False) for op in OPS]

    def __len__(self):
        return len(OPS)

    def __getitem__(self, index):
        inputs = make_inputs(OPS[index], size=(20, 40))
        return self.models[index](*inputs), inputs


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork.*may lead to deadlocks")
def test_data_loader_workers(start):
    frames = Frames()
    expected = [out for out, _ in frames]  # so the parent's threads exist before a fork
    loader = DataLoader(frames, None, num_workers=2, multiprocessing_context=start, timeout=120)
    for (out, inputs), model, wanted in zip(loader, frames.models, expected, strict=True):
        assert_close(out, wanted)
        assert_close(model(*inputs), wanted)  # cameras and grids came back whole


def test_threads(op):
    model = Model(op, KERNELS).to(DEVICE)
    jobs = [make_inputs(op, DEVICE, views=2 + n % 3, size=(20 + n, 30), seed=n) for n in range(12)]
    expected = [step(model, inputs) for inputs in jobs]
    with ThreadPoolExecutor(4) as pool:
        for got, wanted in zip(pool.map(partial(step, model), jobs * 3), expected * 3, strict=True):
            assert_all_close(got, wanted)


def test_pickling_and_deepcopy(op):
    model, (images, *geometry) = setting(op)
    model = WithRig(model, geometry)
    model.function = getattr(cf, op)
    expected = step(model, [images])
    for twin in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert twin.function is model.function
        assert_same(step(twin, [images]), expected)


@either_way
def test_inference_mode(op, name):
    model, inputs = setting(op, name)
    expected = model(*inputs).detach()
    with torch.inference_mode():
        assert_close(model(*make_inputs(op, DEVICE)), expected)


def test_geometry_made_in_inference_mode_can_be_trained_with(op):
    model, inputs = setting(op)
    with torch.inference_mode():
        _, *geometry = make_inputs(op, DEVICE)
    assert_same(step(model, (inputs[0], *geometry)), step(model, inputs))


@either_way
def test_deterministic_algorithms(op, name):
    """This mode also fills new tensors with NaN, which shows any value that is left unwritten."""
    model, inputs = setting(op, name)
    expected = step(model, inputs)
    torch.use_deterministic_algorithms(True)
    try:
        first, second = step(model, inputs), step(model, inputs)
    finally:
        torch.use_deterministic_algorithms(False)
    assert_same(first, second)
    assert_all_close(first, expected)


def penalty_gradient(model, inputs):
    images = inputs[0].detach().requires_grad_()
    (slope,) = torch.autograd.grad(
        model(images, *inputs[1:]).square().sum(), images, create_graph=True
    )
    return torch.autograd.grad(slope.square().sum(), model.extractor.weight)[0]


@pytest.mark.parametrize("op", ["fuse_views", "warp_reduce"])
def test_a_second_derivative_through_a_maximum_raises(op):
    with pytest.raises(RuntimeError, match=r'no second derivative .* use backend="reference"'):
        penalty_gradient(*setting(op))


@pytest.mark.parametrize("op", ["grid_sample", "warp_perspective"])
def test_a_second_derivative_is_right_unless_the_geometry_is_learned(op):
    model, (images, geometry) = setting(op)
    model.double()
    images = images[:1, :2, :, :3, :4].double().requires_grad_()
    assert torch.autograd.gradgradcheck(
        lambda images: model(images, geometry[:1, :2]).square(), images, fast_mode=True
    )
    with pytest.raises(RuntimeError, match="no second derivative"):
        penalty_gradient(model, (images, geometry[:1, :2].requires_grad_()))


@pytest.mark.parametrize("op", OPS[1:])
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit.trace")
def test_a_trace_of_a_drop_in_has_standard_ops_and_free_sizes(op):
    model = Model(op, "auto").to(DEVICE)
    traced = torch.jit.trace(model, make_inputs(op, DEVICE, views=1, size=(200, 200)))
    assert "cvcs_fast::" not in str(traced.inlined_graph)
    other = make_inputs(op, DEVICE, batch=3, views=2, size=(5, 7))
    assert_close(traced(*other), model(*other))


@pytest.mark.parametrize("op", OPS[1:])
def test_drop_ins_export_to_onnx(op, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model, inputs = Model(op, "auto").eval(), make_inputs(op, size=(90, 90))
    model.extractor, model.decoder = torch.nn.Conv2d(3, 64, 1), torch.nn.Conv2d(64, 1, 1)
    torch.onnx.export(model, inputs, tmp_path / "model.onnx", verbose=False)
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    feed = {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), inputs, strict=True)}
    assert_close(torch.from_numpy(session.run(None, feed)[0]), model(*inputs))
