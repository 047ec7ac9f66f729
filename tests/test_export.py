"""ONNX export, against the counter that it was made from."""

import dataclasses
import json

import numpy as np
import onnx
import pytest
from counters import COMPACT, frames_of, small_model, small_site
from runs import disk_that_fills
from sites import write_scene

import cvcs_fast as cf
from cvcs_fast.cli import main
from cvcs_fast.counting import CrowdCounter, export_onnx
from cvcs_fast.data import Area, open_scenes
from cvcs_fast.data.images import resized

onnxruntime = pytest.importorskip("onnxruntime")
SITE = dataclasses.replace(small_site(distortion=1, fisheye=0.3), area=Area(-14, -9, 12, 10))
ZONES = {"a": [[0, 0], [3, 0], [1, 4]], "b": [[-5, -5], [0, -4], [-2, 1]]}


def assert_agrees(file, counter, frames):
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    about = json.loads(session.get_modelmeta().custom_metadata_map["cvcs_fast"])
    inputs = {
        name: np.stack([resized(frames[n], tuple(own["shape"][1:3])) for n in own["cameras"]])
        for name, own in about["inputs"].items()
    }
    (count, density, *zones), expected = session.run(None, inputs), counter(frames)
    assert expected.density.std() > 0.01
    np.testing.assert_allclose(density, expected.density, rtol=1e-4, atol=1e-4)
    assert count == pytest.approx(expected.count, rel=1e-5, abs=1e-4)
    totals = dict(zip(about["zones"], *zones or [[]], strict=True))
    assert totals == pytest.approx(expected.zones, rel=1e-5, abs=1e-4)


def test_the_bundled_weights_in_standard_operators(tmp_path):
    site = small_site(people=(30, 30))
    counter = CrowdCounter.for_scene(site, zones=ZONES, size=(96, 160), device="cpu")
    export_onnx(counter, file := tmp_path / "site.onnx")
    assert_agrees(
        file, counter, [i.permute(1, 2, 0).numpy() for i in site.read(3, None, (96, 160)).images]
    )
    onnx.checker.check_model(model := onnx.load(file), full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert (list(model.functions), [path.name for path in tmp_path.iterdir()]) == (
        [],
        ["site.onnx"],
    )
    assert b".py" not in b"".join(node.SerializeToString() for node in model.graph.node)


@pytest.mark.parametrize(
    "variant", [COMPACT, {"mvms": True, "selection": "conv3"}], ids=["compact", "mvms"]
)
def test_with_masks_and_cameras_of_two_shapes(tmp_path, variant):
    upright, frames = SITE.cameras[1].crop((0, 25), (48, 30)), frames_of(SITE)[:3]
    cameras = cf.Cameras.stack([SITE.cameras[0], upright, SITE.cameras[2]])
    masks, frames[1] = [np.tri(48, 80, 40), None, None], frames[1][:, 25:55]
    options = {"masks": masks, "model": small_model(**variant), "device": "cpu"}
    counter = CrowdCounter(cameras, SITE.area, **options)
    about = export_onnx(counter, tmp_path / "site.onnx")
    assert [own["cameras"] for own in about["inputs"].values()] == [[0, 2], [1]]
    assert_agrees(tmp_path / "site.onnx", counter, frames)


def test_the_command(tmp_path, capsys):
    small_model().save(model := tmp_path / "model.safetensors")
    site, file = write_scene(tmp_path, zones=ZONES), tmp_path / "site.onnx"
    command = ["export", str(site), "--out", str(file), "--model", str(model)]
    file.write_text("earlier")
    with pytest.raises(SystemExit):
        main(command)
    assert (file.read_text(), "--overwrite" in capsys.readouterr().err) == ("earlier", True)
    with disk_that_fills() as limit:
        limit(20_000)
        with pytest.raises(SystemExit, match="1"):
            main([*command, "--overwrite"])
    assert f"cannot write {file}: File too large" in capsys.readouterr().err
    assert (file.read_text(), list(tmp_path.glob("*.part"))) == ("earlier", [])
    main([*command, "--overwrite"])
    counter = CrowdCounter.for_scene(site, model=model, device="cpu")
    assert_agrees(file, counter, frames_of(open_scenes(site)[0], 1))
