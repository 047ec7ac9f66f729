"""The ops inside PyTorch: autograd, the dispatcher, the compiler and modules."""

import gc
import pickle
import subprocess
import sys
import weakref

import pytest
import torch
from cases import assert_all_close, assert_close, make_case, upstream
from torch.utils._python_dispatch import TorchDispatchMode

import cvcs_fast as cf
from cvcs_fast.ops.problem import Problem

tuned = pytest.mark.parametrize("backend", ["cpu", "cuda", "triton"], indirect=True)
TINY = {"batch": 1, "views": 3, "channels": 2, "size": (2, 3), "grid": (5, 6)}


@pytest.mark.parametrize(
    "options",
    [
        {"noise_views": 1},
        {"reduce": "mean", "noise_views": 1, "score_size": (3, 2)},
        {"weighting": "weights"},
        {"reduce": "none", "weighting": None},
    ],
    ids=str,
)
def test_gradcheck(backend, options):
    case = make_case(dtype=torch.float64, **TINY, **options).to(backend.device)
    leaves = {name: leaf.requires_grad_() for name, leaf in case.leaves().items()}
    assert torch.autograd.gradcheck(
        lambda *values: case.call(backend.name, **dict(zip(leaves, values, strict=True))),
        tuple(leaves.values()),
        fast_mode=backend.name != "cpu",  # in full, the interpreter and the emulator need minutes
    )


def test_gradcheck_of_selection(backend):
    case = make_case(dtype=torch.float64, **TINY).to(backend.device)
    assert torch.autograd.gradcheck(
        lambda scores: cf.selection_weights(scores, case.cameras, case.grid, backend=backend.name),
        case.scores.requires_grad_(),
        fast_mode=backend.name != "cpu",
    )


@tuned
@pytest.mark.parametrize(
    "options",
    [
        {"masked": True},
        {"weighting": "weights", "planes": (2,)},
        {"reduce": "none", "weighting": None},
    ],
    ids=str,
)
def test_opcheck_fuse(backend, options):
    case = make_case(**TINY, **options).to(backend.device)
    if case.weights is not None:
        case.features = case.features.contiguous()
    geometry = case.cameras.table, case.grid.basis, *case.grid.shape
    operands = case.features, *geometry, case.scores, case.weights, case.view_mask, 0, case.reduce
    operands = Problem(*operands)
    out, winner = torch.ops.cvcs_fast.fuse(*operands, backend.name, True)
    wanted = True, case.reduce != "none", False
    backward = (torch.ones_like(out), winner, *operands, backend.name, True, wanted)
    torch.library.opcheck(torch.ops.cvcs_fast.fuse_backward, backward)
    for leaf in case.leaves().values():
        leaf.requires_grad_()
    torch.library.opcheck(torch.ops.cvcs_fast.fuse, (*operands, backend.name, True))


@tuned
@pytest.mark.parametrize("source", ["homographies", "normalised"])
def test_opcheck_fuse_with_padding(backend, source):
    features = make_case(**TINY).features.to(backend.device).requires_grad_()
    tabled = source == "normalised"
    coordinates = upstream((1, 3, 5, 6, 2) if tabled else (1, 3, 3, 3)).to(backend.device)
    settings = {"reduce": "max", "source": source, "padding": "reflection", "contiguous": True}
    problem = Problem(features, coordinates.requires_grad_(tabled), None, 5, 6, **settings)
    torch.library.opcheck(torch.ops.cvcs_fast.fuse, (*problem, backend.name, True))


@tuned
def test_opcheck_select(backend):
    case = make_case(**TINY).to(backend.device)
    rest = case.cameras.table, case.grid.basis, *case.grid.shape, None, backend.name
    grad = upstream((1, 3, 5, 6)).to(backend.device)
    torch.library.opcheck(torch.ops.cvcs_fast.select_backward, (grad, case.scores, *rest, False))
    torch.library.opcheck(torch.ops.cvcs_fast.select, (case.scores.requires_grad_(), *rest))


@pytest.mark.parametrize(
    ("name", "compiler"),
    [("auto", "inductor"), ("reference", "eager")],
    ids=["auto", "reference"],
)
def test_compiles_to_one_graph(name, compiler):
    def model(features, scores, cameras, grid):
        fused = cf.fuse_views(
            features * 2, cameras, grid, scores=scores, noise_views=1, backend=name
        )
        weights = cf.selection_weights(scores, cameras, grid, backend=name)
        seen = cf.visibility(cameras, grid, backend=name)
        apart = cf.project_views(features, cameras, grid, backend=name)
        return fused + (apart * (weights + seen)[:, :, None]).sum(1)

    def run(function, case):
        leaves = case.features.requires_grad_(), case.scores.requires_grad_()
        out = function(*leaves, case.cameras, case.grid)
        return dict(
            enumerate((out, *torch.autograd.grad(out, leaves, upstream(out.shape).to(out))))
        )

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend=compiler)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for shape in {}, {"views": 4, "grid": (7, 8), "size": (5, 4)}:
        case = make_case(**shape).to(device)
        assert_all_close(run(compiled, case), run(model, case))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_changes_nothing(backend, dtype):
    case = make_case(dtype=dtype)
    expected = case.run(backend)
    with torch.autocast(backend.device, torch.bfloat16):
        torch.testing.assert_close(case.run(backend), expected, rtol=0, atol=0)


def test_the_output_may_be_changed_in_place_and_backward_run_twice():
    case = make_case()
    leaves = case.features.requires_grad_(), case.scores.requires_grad_()
    expected = torch.autograd.grad(case.call().relu().sum(), leaves)
    loss = case.call().relu_().sum()
    for _ in range(2):
        got = torch.autograd.grad(loss, leaves, retain_graph=True)
        torch.testing.assert_close(got, expected, rtol=0, atol=0)


def test_features_are_not_kept_when_only_their_gradient_is_wanted():
    case = make_case()
    features = case.features.requires_grad_() + 1
    storage = weakref.ref(features.untyped_storage())
    out = case.call(features=features)
    del features
    gc.collect()
    assert storage() is None
    out.sum().backward()
    assert case.features.grad.any()


def test_backward_after_vmap_and_after_export_without_grad():
    case = make_case(weighting=None)
    (expected,) = torch.autograd.grad(
        case.call(features=case.features.requires_grad_()).sum(), case.features
    )

    class Model(torch.nn.Module):
        def forward(self, features):
            return case.call(features=features)

    with torch.no_grad():
        exported = torch.export.export(Model(), (case.features,)).module()
    for out in exported(case.features), torch.vmap(Model())(case.features[None]):
        assert torch.equal(torch.autograd.grad(out.sum(), case.features)[0], expected)


@pytest.mark.parametrize("z", [1.75, torch.tensor(1.75)])
def test_distance_maps_compile_to_one_graph(z):
    rig = make_case().cameras
    compiled = torch.compile(cf.distance_maps, fullgraph=True, backend="eager")
    assert torch.equal(compiled(rig, (4, 5), z), cf.distance_maps(rig, (4, 5), z))


@tuned
@pytest.mark.parametrize(
    "options", [{"reduce": "mean", "masked": True}, {"reduce": "none", "weighting": None}], ids=str
)
def test_second_derivatives_of_the_features_alone(backend, options):
    case = make_case(dtype=torch.float64, **TINY, **options).to(backend.device)
    assert torch.autograd.gradgradcheck(
        lambda features: case.call(backend.name, features=features).square(),
        case.features.requires_grad_(),
        fast_mode=True,
    )


def test_forward_mode_raises_rather_than_giving_zeros():
    case = make_case()
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(case.features, torch.ones_like(case.features))
        with pytest.raises(NotImplementedError, match="forward-mode"):
            case.call(features=dual)


def test_training_follows_the_reference():
    def losses(backend):
        torch.manual_seed(0)
        case, fusion = make_case(dtype=torch.float64), cf.nn.ViewFusion(backend=backend)
        extractor = torch.nn.Conv2d(6, 5, 3, padding=1).double()
        optimiser = torch.optim.SGD(extractor.parameters(), lr=0.5)
        for _ in range(10):
            maps = extractor(case.features.flatten(0, 1)).unflatten(0, (2, 5))
            fused = fusion(maps[:, :, 1:], case.cameras, case.grid, scores=maps[:, :, 0])
            loss = (fused - 0.5).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield loss.detach()

    ours = torch.stack(list(losses("cpu")))
    assert ours[-1] < 0.8 * ours[0]
    assert_close(ours, torch.stack(list(losses("reference"))))


def test_layers_equal_the_functions():
    case = make_case(masked=True, noise_views=1, reduce="mean", dtype=torch.float16)
    scene, mask = pickle.loads(pickle.dumps((case.cameras, case.grid))), case.view_mask
    fusion = cf.nn.ViewFusion("mean").half()
    fused = fusion(case.features, *scene, scores=case.scores, view_mask=mask, noise_views=1)
    assert torch.equal(fused, case.call())
    apart = cf.nn.GroundProjection()(case.features, *scene, view_mask=mask)
    assert torch.equal(apart, cf.project_views(case.features, *scene, view_mask=mask))
    weights = cf.nn.CameraSelection()(case.scores, *scene, view_mask=mask)
    assert torch.equal(weights, cf.selection_weights(case.scores, *scene, view_mask=mask))
    assert repr(fusion) == "ViewFusion(reduce='mean', backend='auto')"


def test_import_and_a_cpu_call_load_nothing_heavy(tmp_path):
    script = """
import sys, torch, cvcs_fast as cf
camera = cf.Cameras(torch.eye(3), torch.eye(3), [0, 0, 1], (1, 1))
features = torch.ones(1, 1, 2, 1, 1, requires_grad=True)
cf.fuse_views(features, camera, cf.GroundGrid([0, 0, 0], 1, (1, 1))).sum().backward()
print([name for name in ("cvcs_fast._C", "cv2", "triton", "torch._dynamo") if name in sys.modules])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == "['cvcs_fast._C']"


def test_a_lazily_negated_tensor_is_read_as_its_values():
    case = make_case()
    negated = torch.complex(case.features, case.features).conj().imag
    assert negated.is_neg()
    assert torch.equal(case.call(features=negated), case.call(features=-case.features))


def test_a_dispatch_mode_sees_both_passes():
    class Watcher(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
            seen.add(op.name())
            return op(*arguments, **keywords or {})

    case, seen = make_case(), set()
    with Watcher():
        case.run(("cpu", "cpu"))
    assert {"cvcs_fast::fuse", "cvcs_fast::fuse_backward"} <= seen
