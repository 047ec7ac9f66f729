"""Real sites as scene files, against answers that others computed."""

import json
from xml.etree import ElementTree

import pytest
import torch
from sites import open_scene, write_folder
from torch.testing import assert_close

FULL_HD = 1080, 1920
ROUNDING = 7e-4  # the answers have three decimals
TSAI_ELEMENTS = {
    "Geometry": "width height dpx dpy",
    "Intrinsic": "focal kappa1 cx cy sx",
    "Extrinsic": "tx ty tz rx ry rz",
}


def pets(datasets, folder):
    root = datasets / "PETS2009"
    cameras = [
        {
            "frames": str(root / "full_size" / "Time_13-57" / f"View_00{n}"),
            "calibration": str(root / "Calibration" / f"View_00{n}.xml"),
        }
        for n in (1, 2, 3, 4)
    ]
    return cameras, {"units": "mm", "area": [-31000, -45000, 30000, 26000]}


def wildtrack(datasets, folder):
    root = datasets / "Wildtrack" / "calibrations"
    write_folder(folder / "full", [0], FULL_HD)
    cameras = [
        {
            "frames": "full",
            "calibration": [
                f"{root}/intrinsic_zero/intr_{name}.xml",
                f"{root}/extrinsic/extr_{name}.xml",
            ],
        }
        for name in ("CVLab1", "CVLab2", "CVLab3", "CVLab4", "IDIAP1", "IDIAP2", "IDIAP3")
    ]
    return cameras, {"units": "cm", "area": [-300, -900, 900, 2700]}


def multiviewx(datasets, folder):
    root = datasets / "MultiviewX"
    cameras = [
        {
            "frames": str(root / "Image_subsets" / f"C{n}"),
            "calibration": [str(file) for file in root.glob(f"calibrations/*/*_Camera{n}.xml")],
            "image_size": list(FULL_HD),
        }
        for n in range(1, 7)
    ]
    return cameras, {"area": [0, 0, 25, 16]}


def citystreet(datasets, folder):
    views = json.loads((datasets / "CityStreet" / "calibration.json").read_text())["views"]
    write_folder(folder / "full", [636], (1520, 2704))
    cameras = [
        {
            "frames": "full",
            "calibration": {"K": v["K"], "R": v["R"], "tvec": v["t"], "distortion": v["dist"]},
        }
        for v in views
    ]
    return cameras, {"units": "mm", "z_axis": "down", "area": [-21472, -31842, 27328, 26718]}


def terrace(datasets, folder):
    root, cameras = datasets / "Terrace", []
    for camera in json.loads((root / "calibration.json").read_text())["cameras"]:
        name, xml = camera["folder"], ElementTree.Element("Camera")
        for tag, keys in TSAI_ELEMENTS.items():
            ElementTree.SubElement(xml, tag, {key: str(camera[key]) for key in keys.split()})
        ElementTree.ElementTree(xml).write(folder / f"{name}.xml")
        frames = str(root / "Image_subsets" / name)
        cameras.append({"name": name, "frames": frames, "calibration": f"{name}.xml"})
    return cameras, {"units": "mm", "area": [-500, -1500, 7000, 9500]}


@pytest.mark.parametrize(
    ("site", "point", "pixels"),
    [
        (pets, [-5, -10, 1.75], [[604.688, 174.477], [405.322, 261.556], [556.772, 263.104]]),
        (wildtrack, [5.65, 14.775, 0], [[1527.183, 299.763], [858.368, 289.853]]),
        (multiviewx, [12, 8, 0], [[1559.638, 664.848], [806.933, 589.178]]),
        (citystreet, [-10, 5, 1.75], [[1934.115, 938.555], [1951.914, 749.144]]),
    ],
)
def test_real_calibrations(datasets, tmp_path, site, point, pixels):
    cameras, settings = site(datasets, tmp_path)
    rig = open_scene(tmp_path, *cameras, **settings).cameras[: len(pixels)]
    found, seen = (rig.resize(FULL_HD) if site is multiviewx else rig).project(point)
    assert seen.all()
    assert_close(found.tolist(), pixels, rtol=0, atol=ROUNDING)


@pytest.mark.parametrize("site", [pets, wildtrack, multiviewx, citystreet, terrace])
def test_any_wrong_unit_or_axis_is_named(datasets, tmp_path, site):
    cameras, settings = site(datasets, tmp_path)
    for units in {"m", "cm", "mm"} - {settings.get("units", "m")}:
        if {units, settings.get("units")} != {"cm", "mm"}:  # ten times too large is a real site
            with pytest.raises(ValueError, match="units"):
                open_scene(tmp_path, *cameras, **settings | {"units": units})
    z_axis = "up" if "z_axis" in settings else "down"
    with pytest.raises(ValueError, match="z_axis"):
        open_scene(tmp_path, *cameras, **settings | {"z_axis": z_axis})


def test_terrace(datasets, tmp_path):
    rows, boxes = ["frame,x,y,views"], {}
    for file in (datasets / "Terrace" / "annotations_positions").glob("*.json"):
        rows.append(file.stem)
        for person in json.loads(file.read_text()):
            row, column = divmod(person["positionID"], 30)
            views = "|".join(f"C{v['viewNum'] + 1}" for v in person["views"] if v["xmax"] != -1)
            rows.append(f"{file.stem},{250 * column - 375},{250 * row - 1375},{views}")
            feet = [[(v["xmin"] + v["xmax"]) / 2, v["ymax"]] for v in person["views"]]
            boxes.setdefault(int(file.stem), []).append(feet)
    (tmp_path / "people.csv").write_text("\n".join(rows))
    cameras, settings = terrace(datasets, tmp_path)
    scene = open_scene(tmp_path, *cameras, labels="people.csv", **settings)
    assert scene.frames == range(100, 4801, 100)
    assert scene.labelled_frames() == list(scene.frames)
    assert [image.shape for image in scene.read(800).images] == [(3, 288, 360)] * 4

    # The dataset halves a pixel, u / 2, where true centres give (u + 0.5) / 2 - 0.5: 0.25 less.
    halved = [[215.120, 220.508], [288.847, 144.917], [108.357, 124.339], [147.525, 121.990]]
    found = scene.cameras.project([4.625, 2.375, 0])[0]
    assert_close((found + 0.25).tolist(), halved, rtol=0, atol=ROUNDING)

    errors = []
    for frame, feet in boxes.items():
        heads, seen = scene.people(frame)
        pixels = scene.cameras.project(heads * torch.tensor([1, 1, 0]))[0] + 0.25
        errors.append((pixels - torch.tensor(feet).transpose(0, 1))[seen].abs())
    assert_close(torch.cat(errors).median(0).values.tolist(), [0.5, 0.5], rtol=0, atol=0.1)
