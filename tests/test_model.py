"""The CVCS model and its variants."""

import json
import pickle

import pytest
import torch
import torch.nn.functional as F
from cases import make_rig
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import cvcs_fast as cf
from cvcs_fast.bench.measure import peak_bytes
from cvcs_fast.bench.workloads import ring_cameras
from cvcs_fast.models import CVCS
from cvcs_fast.models.layers import allow_fusing
from cvcs_fast.models.perspective import perspective_maps
from cvcs_fast.models.randomness import Draws, seeded

DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()
GRID = cf.GroundGrid([-7, -6, 1.75], 1, (13, 15))
VARIANTS = [
    *({"selection": name} for name in ("none", "raw", "conv3")),
    *({"noise": name} for name in ("none", *"ABCDEFG")),
    {"noise": "none", "dropout": 0.3},
    {"mvms": True, "dropout": 0.3},
    {"heights": (0, 0.9, 1.75), "selection": "conv3", "normalise": "max"},
    {"perspective": True, "context": 2, "dilation": 2, "positive": True, "nearest": 2},
    {"perspective": True, "mvms": True, "noise": "F"},
]


@pytest.fixture(autouse=True)
def exact_convolutions():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def small(**changes):
    torch.manual_seed(0)
    return CVCS(width=1 / 32, extractor_width=1 / 16, **changes)


def pictures(batch=2, views=4, size=(24, 32)):
    generator = torch.Generator().manual_seed(1)
    return torch.randint(256, (batch, views, 3, *size), generator=generator, dtype=torch.uint8)


def gradients(model, density):
    weights = torch.arange(density.numel(), device=density.device).view_as(density).sin()
    return torch.autograd.grad((density * weights).sum() * 100, list(model.parameters()))


def test_patches_that_are_decoded_in_chunks_give_the_same_gradients():
    patches = cf.GroundGrid([[-7, -6, 1.75], [-3, -5, 1.75], [0, 1, 1.75]], 1, (6, 7))
    whole, chunked = (small(view_chunk=n).double() for n in (0, 4))
    inputs = pictures(), make_rig(4), patches
    expected = gradients(whole, whole(*inputs, seeds=[1, 2]))
    assert_close(gradients(chunked, chunked(*inputs, seeds=[1, 2])), expected)


def test_the_default_has_the_layers_of_the_paper():
    with torch.device("meta"):
        model = CVCS()
    assert [c.out_channels for c in model.extractor.layers] == [64, 64, 128, 128, 256, 256, 256]
    assert [c.out_channels for c in model.decoder.layers] == [512, 512, 512, 256, 128, 64]
    assert model.decoder.head.weight.shape == (1, 64, 1, 1)
    assert (model.config.selection, model.config.noise) == ("conv1", "D")


@pytest.mark.parametrize("selection", ["raw", "conv1", "conv3"])
def test_it_starts_as_the_fused_op_on_distance_maps(selection):
    model, images = small(selection=selection).eval(), pictures()
    rig = ring_cameras(4, 20, (24, 32), torch.Generator().manual_seed(0))
    features = model.extractor(model.normalise(images).flatten(0, 1)).unflatten(0, (2, 4))
    scores = cf.distance_maps(rig, (720, 960), 1.75).expand(2, -1, -1, -1)
    expected = cf.fuse_views(features, rig, GRID, scores=scores)
    assert_close(model.fuse(images, rig, GRID)[0], expected, rtol=2e-3, atol=1e-5)
    assert_close(model(images, rig, GRID), model.decoder(expected), rtol=0, atol=1e-5)


@pytest.mark.parametrize("selection", ["raw", "conv1", "conv3"])
def test_a_camera_level_with_the_plane_weighs_by_its_true_distance(selection):
    rig = ring_cameras(3, 12, (24, 32), torch.Generator().manual_seed(0))
    rig = rig.nudge([0, 0, 0], F.pad(1.76 - rig.centers[:, 2:], (2, 0)))
    grid = cf.GroundGrid([[[5e6 - 1, -1, 1.75]]], 1, (3, 3))
    rig, seen = rig.nudge([0, 0, 0], [5e6, 0, 0])[None], torch.ones(1, 1, 3, 3, 3, dtype=torch.bool)
    weights = small(selection=selection).view_weights(rig, grid, seen, 1, (6, 8), "auto")
    m = (grid.points()[0, 0] - rig.centers[0, :, None, None]).norm(dim=-1).log()
    assert_close(weights[0, 0], (-((m - m.amin(0)) ** 2)).softmax(0).float())


def test_with_the_largest_weight_at_1_copies_of_a_view_change_nothing():
    model, images, rig = small(normalise="max").eval(), pictures(), make_rig(4)
    again = [0, 1, 2, 3, 1, 1, 2]
    assert_close(model(images[:, again], rig[again], GRID), model(images, rig, GRID))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
class TestEveryVariant:
    def test_views_may_come_in_any_order_and_masked_ones_are_gone(self, variant, device):
        model, images, rig = small(**variant).eval().to(device), pictures().to(device), make_rig(4)
        expected = model(images[:, :3], rig[:3], GRID)
        images, order = images / 255, [2, 3, 0, 1]
        images[:, 3] = torch.nan
        mask = torch.tensor([[True, False, True, True]] * 2, device=device)
        got = model(images[:, order], rig[order], GRID, mask)
        assert_close(got, expected, rtol=1e-4, atol=1e-7)
        assert all(
            gradient.isfinite().all()
            for gradient in gradients(
                model.train(), model(images[:, order], rig[order], GRID, mask)
            )
        )

    def test_it_is_random_only_in_training_and_by_each_samples_seed(self, variant, device):
        model, images, rig = small(**variant).to(device), pictures().to(device), make_rig(4)
        both = model(images, rig, GRID, seeds=[5, 6])
        assert_close(model(images[1:], rig, GRID, seeds=[6]), both[1:], rtol=1e-4, atol=1e-7)
        is_random = variant != {"noise": "none"}
        assert torch.equal(model(images, rig, GRID), model(images, rig, GRID)) != is_random
        quiet = small(**variant | {"noise": "none", "dropout": 0}).to(device)
        quiet.load_state_dict(model.state_dict(), strict=False)
        assert torch.equal(model.eval()(images, rig, GRID), quiet(images, rig, GRID))

    def test_chunks_give_the_same_gradients(self, variant, device):
        inputs = pictures().to(device), make_rig(4), GRID
        whole, chunked = (small(view_chunk=n, **variant).double().to(device) for n in (0, 3))
        expected = gradients(whole, whole(*inputs, seeds=[1, 2]))
        assert_close(gradients(chunked, chunked(*inputs, seeds=[1, 2])), expected)
        assert sum(not gradient.any() for gradient in expected) <= 5  # behind conv3's zeros

    @torch.no_grad()
    def test_the_quicker_layers_of_inference_agree(self, variant, device):
        model, inputs = (
            small(**variant).eval().to(device),
            (pictures().to(device), make_rig(4), GRID),
        )
        with torch.enable_grad():
            expected = model(*inputs)
        allow_fusing(model)
        assert_close(model(*inputs), expected, rtol=1e-4, atol=1e-7)

    def test_it_is_saved_whole(self, variant, device, tmp_path):
        model, inputs = (
            small(**variant).eval().to(device),
            (pictures().to(device), make_rig(4), GRID),
        )
        model.save(tmp_path / "model.safetensors")
        loaded = CVCS.load(tmp_path / "model.safetensors")
        assert (loaded.config, loaded.training) == (model.config, False)
        assert torch.equal(loaded.to(device)(*inputs), model(*inputs))

    def test_it_trains_in_half_precision(self, variant, device):
        model, inputs = small(**variant).to(device), (pictures().to(device), make_rig(4), GRID)
        with torch.autocast(device, torch.bfloat16):
            density = model(*inputs, seeds=[1, 2])
        assert density.dtype == torch.float32
        assert all(gradient.isfinite().all() for gradient in gradients(model, density))
        assert (density - model(*inputs, seeds=[1, 2])).abs().mean() < 0.03 * density.abs().mean()


@pytest.mark.parametrize("noise", "ABCDEFG")
def test_each_noise_type_is_the_formula_of_the_paper(noise):
    model, rig, raw = small(noise=noise), make_rig(4), pictures(1)
    draws = Draws.of(torch.ones(1, 4, dtype=torch.bool), [9])
    grid = cf.GroundGrid(GRID.origin[None, None], 1, GRID.shape)
    seen = cf.visibility(rig, grid)
    weights = model.view_weights(rig[None], grid, seen, 1, (6, 8), "auto")
    x, copied = model.normalise(raw), draws.camera

    def P(maps, views=slice(None)):
        return cf.fuse_views(maps, rig[views], grid, weights=weights[:, :, views])

    def extract(maps, extractor=model.extractor):
        return extractor(maps[0])[None]

    def epsilon(like):
        return seeded(torch.randn, draws.noise, like)

    real = P(extract(x))
    if noise == "A":
        expected = P(extract(x.maximum(seeded(torch.randn, draws.pictures[0], x[0]))))
    elif noise == "B":
        expected = real.maximum(epsilon(real))
    else:
        extractor = model.noise_extractor if noise in "FG" else model.extractor
        made = epsilon(extract(x)[:, :1]) if noise == "C" else extract(epsilon(x[:, :1]), extractor)
        expected = real + P(made, copied) if noise in "EG" else real.maximum(P(made, copied))
    assert not torch.equal(expected, real)
    assert_close(model.fuse(raw, rig, grid, seeds=[9])[0], expected)


def test_the_noise_view_copies_each_kept_camera_as_often():
    mask = torch.tensor([False, True, True, False, True]).expand(900, -1)
    counts = Draws.of(mask, range(900)).camera.bincount(minlength=5)
    assert counts[[0, 3]].tolist() == [0, 0]
    assert (counts[[1, 2, 4]] - 300).abs().max() < 45  # 3.2 σ


@pytest.mark.parametrize(("level", "scale"), [(-9, 1), (11, 4)])
def test_mvms_picks_its_scale(level, scale):
    model, images = small(mvms=True), torch.randn(4, 3, 64, 96)
    model.pyramid.affine.load_state_dict(
        {"weight": torch.zeros(1, 1, 1, 1), "bias": torch.tensor([level])}
    )
    expected = F.interpolate(
        model.extractor(F.avg_pool2d(images, scale)), (16, 24), mode="bilinear"
    )
    assert_close(model.viewer(make_rig(4), images.shape[2:], torch.zeros(4))(images), expected)


def test_perspective_gives_the_pixels_per_metre_of_a_person():
    rig, size = ring_cameras(3, 20, (180, 320), torch.Generator().manual_seed(0)), (45, 80)
    maps = perspective_maps(rig, (180, 320), size)
    for channel, z in enumerate((0, 0.9, 1.75)):
        point = torch.tensor([[1.0, -2, z]], dtype=torch.float64)
        u, v = rig.resize(size).project(point)[0][:, 0].round().long().T
        offsets = point - rig.centers
        expected = rig.K[:, 0, 0] / offsets.norm(dim=-1)  # near the middle of the picture
        assert_close(20 * maps[range(3), channel, v, u].exp(), expected.float(), rtol=0.06, atol=0)
        dips = -F.normalize(offsets, dim=-1)[:, 2]
        assert_close(maps[range(3), 3, v, u] / 3, dips.float(), rtol=0, atol=0.01)


@pytest.mark.parametrize("selection", ["none", "conv1"])
def test_views_beyond_the_nearest_change_nothing(selection):
    model, generator = small(nearest=3, selection=selection).eval(), torch.Generator()
    near, far = (ring_cameras(3, radius, (24, 32), generator) for radius in (30, 100))
    grid, images = cf.GroundGrid([-1, -1, 1.75], 0.5, (4, 4)), pictures(1, 6)
    both = cf.Cameras.stack([*near, *far])
    assert cf.visibility(both, grid).all()
    expected = model.fuse(images[:, :3], near, grid)[0]
    assert_close(model.fuse(images, both, grid)[0], expected)
    assert not torch.allclose(
        small(selection=selection).eval().fuse(images, both, grid)[0], expected
    )


def test_haze_fades_faint_density_except_in_training():
    model, seen = small(haze=0.01), torch.ones(1, 1, 3, dtype=torch.bool)
    model.decoder = torch.nn.Identity()
    density = torch.tensor([0.001, 0.01, 1]).view(1, 1, 1, 3)
    assert torch.equal(model.decode(density, seen), density[0])
    assert model.eval().decode(density, seen).flatten().tolist() == pytest.approx(
        [0.001 / 101, 0.005, 1], rel=2e-4
    )


def test_the_decoder_reaches_as_far_as_it_says():
    decoder = small(dilation=3).decoder
    maps = torch.rand(1, 16, 41, 41, requires_grad=True)
    decoder(maps)[0, 20, 20].backward()
    assert (maps.grad.abs().sum(1)[0].nonzero() - 20).abs().max() == decoder.reach == 12


def test_heights_become_channels_for_each_patch():
    images, rig = pictures(), make_rig(4)
    corners = torch.tensor([[-7, -6, 1.75], [-3, -4, 1.75]])
    fused = small(heights=(0, 1)).eval().fuse(images, rig, cf.GroundGrid(corners, 1, (6, 7)))[0]
    for z, part in enumerate(fused.chunk(2, 2)):
        grid = cf.GroundGrid(F.pad(corners[:, :2], (0, 1), value=z), 1, (6, 7))
        assert_close(part, small().eval().fuse(images, rig, grid)[0])


def test_cells_that_are_unseen_or_excluded_count_nobody():
    rig, grid = make_rig(2), cf.GroundGrid([-20, -20, 1.75], 2, (21, 21))
    where = (torch.arange(21) < 12).expand(2, 21, 21)
    density = small()(pictures(views=2), rig, grid, where=where)
    assert torch.equal(density != 0, where & cf.visibility(rig, grid).any(0))


def test_odd_sizes_and_single_cameras():
    model, images = small().eval(), pictures(1, 1, (27, 34)) / 255
    resized = F.interpolate(images[0], (28, 36), mode="bilinear")[None]
    assert_close(model(images, make_rig(1)[0], GRID), model(resized, make_rig(1), GRID))


def test_chunks_save_memory():
    inputs = pictures(1, 24, (64, 96)), make_rig(24), GRID

    def peak(chunk):
        model = CVCS(width=1 / 32, extractor_width=1 / 4, view_chunk=chunk)
        return peak_bytes(lambda: model(*inputs).sum().backward(), torch.device("cpu"))

    assert peak(1) < peak(0) / 3


def test_it_compiles_as_one_graph_and_pickles():
    model, inputs = small().eval(), (pictures(), make_rig(4), GRID)
    compiled = torch.compile(pickle.loads(pickle.dumps(model)), backend="aot_eager", fullgraph=True)
    assert_close(compiled(*inputs), model(*inputs))


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_vgg16_from_a_local_file(tmp_path, suffix):
    torch.manual_seed(0)
    layers, given = [], 3
    for made in 64, 64, "pool", 128, 128, "pool", 256, 256, 256:
        if made == "pool":
            layers.append(torch.nn.MaxPool2d(2))
        else:
            layers, given = (
                [*layers, torch.nn.Conv2d(given, made, 3, padding=1), torch.nn.ReLU()],
                made,
            )
    vgg, file = (
        torch.nn.ModuleDict({"features": torch.nn.Sequential(*layers)}),
        tmp_path / f"vgg{suffix}",
    )
    (torch.save if suffix == ".pth" else save_file)(vgg.state_dict(), file)
    model, images = CVCS(width=1 / 32).load_vgg16(file), torch.randn(1, 3, 16, 16)
    assert_close(model.extractor(images), vgg.features(images))

    with pytest.raises(ValueError, match="only extractor_width=1"):
        small().load_vgg16(file)
    seen, unseen = F.interpolate(torch.rand(8, 3, 16, 16), scale_factor=4, mode="bilinear").chunk(2)
    narrow = CVCS(width=1 / 32, extractor_width=0.5)

    @torch.no_grad()
    def unexplained():
        """How much of one of its channels the likest one of VGG-16's leaves."""
        maps = [part(narrow.normalise(unseen)) for part in (narrow.extractor, vgg.features)]
        likeness = torch.cat(maps, 1).movedim(1, 0).flatten(1).corrcoef().nan_to_num()
        return 1 - likeness[:128, 128:].amax(1).median() ** 2

    by_chance = unexplained()
    narrow.load_vgg16(file, seen)
    assert unexplained() < 0.6 * by_chance
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"vgg\.\w+: must be a whole"):
        model.load_vgg16(file)


def rewrite(file, version=1, config=(), **weights):
    header = {"version": version, "config": vars(small().config) | dict(config)}
    save_file(load_file(file) | weights, file.with_name("new"), {"cvcs_fast": json.dumps(header)})
    file.with_name("new").replace(file)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "cut short"),
        (lambda file: torch.save(small().state_dict(), file), "not a file that CVCS.save wrote"),
        (lambda file: save_file({"x": torch.ones(1)}, file), "not a file that CVCS.save wrote"),
        (lambda file: rewrite(file, version=2), "has format 2, not 1; upgrade"),
        (lambda file: rewrite(file, config={"width": 8}), "weights do not fit"),
        (lambda file: rewrite(file, config={"width": 1e9}), "width must be"),
        (lambda file: rewrite(file, statistics=torch.full((2, 3), torch.nan)), "not finite"),
    ],
)
def test_faulty_model_files(tmp_path, spoil, message):
    small().save(file := tmp_path / "model.safetensors")
    spoil(file)
    with pytest.raises(ValueError, match=rf"model\.safetensors: .*{message}"):
        CVCS.load(file)


def test_weights_that_are_not_finite_do_not_replace_a_file(tmp_path):
    model, file = small(), tmp_path / "model.safetensors"
    model.save(file)
    before = file.read_bytes()
    model.decoder.head.bias.data.fill_(torch.inf)
    with pytest.raises(ValueError, match=r"decoder\.head\.bias are not finite"):
        model.save(file)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small(noise="H"), "noise must be one of"),
        (lambda: small(dropout=1), "dropout must be"),
        (lambda: small()(pictures()[0], make_rig(4), GRID), r"images must have shape \[B, V, 3"),
        (lambda: small()(pictures().long(), make_rig(4), GRID), "images must be uint8"),
        (lambda: small()(pictures(), make_rig(3), GRID), r"cameras must have shape \[V\] = \[4\]"),
        (lambda: small()(pictures(), make_rig(4), GRID, torch.ones(4) > 0), "view_mask must have"),
        (
            lambda: small()(pictures(), make_rig(4), GRID, where=torch.ones(4) > 0),
            "where must have",
        ),
        (lambda: small()(pictures(), make_rig(4), GRID, seeds=[1]), "seeds must hold one number"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
