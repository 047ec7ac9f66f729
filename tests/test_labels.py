"""Labels files, clean and as spreadsheets save them."""

import pickle

import pytest
import torch
from sites import AREA, calibration, open_scene

CLEAN = "frame,x,y,z,views\n2,1.5,-2.25,1.6,a|b\n0,3,4,,b\n1,,,,\n2,-4.125,0.5,1.8,\n"


@pytest.fixture
def labelled(tmp_path):
    def scene(text, encoding="utf-8", cameras=({}, {}), **site):
        (tmp_path / "people.csv").write_bytes(text.encode(encoding))
        return open_scene(tmp_path, *cameras, labels="people.csv", **site)

    return scene


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace(",", ";"), "utf-8"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        (CLEAN.replace(",", "\t").replace(".", ","), "utf-8"),
        (CLEAN.replace(",", " , ").replace("|", " | ").replace("frame", " FRAME"), "utf-8"),
        (CLEAN.replace("\n2,", "\n2.0,").replace("1,,,,", "1"), "utf-8"),
        ("People, 5 May\n\n" + CLEAN.replace("\n", "\n\n,,,,\n"), "utf-8"),
        ("note," + CLEAN.replace("\n", '\n"café, 2",'), "cp1252"),
    ],
)
def test_files_as_people_save_them(labelled, text, encoding):
    scene = labelled(text, encoding)
    assert scene.labelled_frames() == [0, 1, 2]
    heads = [scene.people(frame).heads.tolist() for frame in range(3)]
    assert heads == [[[3, 4, 1.75]], [], [[1.5, -2.25, 1.6], [-4.125, 0.5, 1.8]]]
    assert scene.people(0).seen.tolist() == [[False], [True]]
    assert scene.people(1).seen.shape == (2, 0)
    assert scene.people(2, [1]).seen.tolist() == [[True, False]]


def test_without_views_people_are_in_every_picture_that_holds_them(labelled):
    scene = labelled("y,x,frame\n0,0,1\n0,40,1\n0,1,1\n")
    assert scene.labelled_frames() == [1]
    assert scene.people(0) is None
    assert scene.people(1).seen.tolist() == [[True, False, True]] * 2


def test_views_past_the_eighth(labelled):
    scene = labelled("frame,x,y,views\n0,0,0,j|b|b\n", cameras=[{}] * 10)
    assert scene.people(0, [9, 8, 1, 0]).seen.flatten().tolist() == [True, False, True, False]


def test_names_match_however_accents_and_spaces_are_typed(labelled):
    scene = labelled(
        "frame,x,y,views\n0,0,0,entre\u0301e\xa01\n", cameras=[{}, {"name": "entrée 1"}]
    )
    assert scene.people(0).seen.tolist() == [[False], [True]]


def test_units_apply_and_z_is_up_in_any_world(labelled):
    camera = {"calibration": calibration((0, -20, -8), up=(0, 0, -1), per_metre=100)}
    site = {"units": "cm", "z_axis": "down", "area": [100 * edge for edge in AREA]}
    people = labelled("frame,x,y,z\n0,150,-200,160\n0,0,0,\n", cameras=[camera], **site).people(0)
    torch.testing.assert_close(people.heads.tolist(), [[1.5, -2.0, 1.6], [0.0, 0.0, 1.75]])
    assert people.seen.all()


def test_labels_are_read_only_when_asked_for(labelled, tmp_path):
    scene = labelled("not labels")
    assert scene.read(0).views == [0, 1]
    (tmp_path / "people.csv").write_text(CLEAN)
    scene.people(0).heads.zero_()
    (tmp_path / "people.csv").unlink()
    assert pickle.loads(pickle.dumps(scene)).people(0).heads.tolist() == [[3, 4, 1.75]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header with the columns frame, x, y"),
        ("0,1,2\n", "no header"),
        ("frame,x,y,X\n", "line 1: two columns are named x"),
        ("frame,x,y\n", r"none of its frames \(none\)"),
        ("frame,x,y\n0,1,2\n0,1,5,2,5\n", r"line 3: 5 cells under 3 headings \(decimal commas"),
        ("frame,x,y\n\n0,1,\n", "line 3: y must be a plain number, got ''"),
        ("frame,x,y\n0,nan,1\n", "line 2: x must be a plain number, got 'nan'"),
        ("frame,x,y\n,1,1\n", "line 2: frame must be a plain number"),
        ("frame,x,y\n0.5,1,1\n", "line 2: frame must be a whole number from 0 up, got '0.5'"),
        (
            "frame;x;y\n0;1.234;1\n",
            "line 2: x is '1.234', where '.' may mark decimals or thousands",
        ),
        ('frame,x,y\n0,"1,234",1\n', "line 2: x is '1,234', where ',' may mark"),
        ("frame;x;y\n0;1.234;1\n0;1;2,5\n", "line 2: x is '1.234' but line 3: y is '2,5'"),
        ('frame,x,y,note\n0,1,1,"a\n1,1,1,b\n', "an unclosed quote"),
        ("frame,x,y,views\n0,1,1,a|c\n", "line 2: views: no camera is named 'c'"),
        ("frame,x,y,views\n" + "0,1,1,\n" * 10, "views: is blank"),
        ("frame,x,y\n7,1,1\n", r"none of its frames \(7\) is in the footage \(0, 1, 2\)"),
        ("frame,x,y\n0,960,540\n0,20,10\n0,300,700\n", "x, y: most people .* in pixels"),
        ("frame,x,y\n0,0.01,0.02\n0,-0.05,0\n", "x, y: 2 people stand within 0.06 m"),
        ("frame,x,y,z\n0,1,1,175\n", "z: the median is 175 m"),
        ("frame,x,y,z\n0,1,1,0\n", "z is the height of the head"),
    ],
)
def test_bad_labels(labelled, text, message):
    with pytest.raises(ValueError, match=rf"^\S*people\.csv: .*{message}[^\n]*$"):
        labelled(text).labelled_frames()
