"""Image files and folders, as cameras and people save them."""

import pickle

import cv2
import numpy as np
import pytest
from sites import SIZE, number_in, picture, with_exif, with_orientation, write_folder, write_image

from cvcs_fast.data import UnreadableFrame
from cvcs_fast.data.folders import NumberedImages
from cvcs_fast.data.images import frame_size, read_image
from cvcs_fast.data.masks import Mask
from cvcs_fast.data.numbering import ascending, between, overlap, union


def touch(folder, names):
    for name in names:
        (folder / name).touch()
    return folder


@pytest.mark.parametrize(
    ("stored", "rgb"),
    [
        (np.uint8([10, 20, 30]), [30, 20, 10]),
        (np.uint8([10, 20, 30, 128]), [30, 20, 10]),
        (np.uint8([77]), [77, 77, 77]),
        (np.uint16([10, 20, 250]) * 257, [250, 20, 10]),
    ],
)
def test_colour_alpha_grey_and_16_bits(tmp_path, stored, rgb):
    image = read_image(write_image(tmp_path / "café nord" / "1.PNG", np.tile(stored, (4, 6, 1))))
    assert image.dtype == np.uint8
    assert image.tolist() == [[rgb] * 6] * 4


@pytest.mark.parametrize("shape", [(240, 320), (243, 325)])
@pytest.mark.parametrize(
    "size", [(120, 160), (60, 80), (30, 40), (80, 107), (100, 500), (480, 640)]
)
def test_resizing_keeps_pixel_centres(tmp_path, shape, size):
    rows, columns = np.indices(shape)
    blob = 250 * np.exp(-((rows - 101.3) ** 2 + (columns - 170.6) ** 2) / 800)
    file = write_image(
        tmp_path / "1.jpg", blob.round().astype(np.uint8), cv2.IMWRITE_JPEG_QUALITY, 100
    )
    image = read_image(file, size)[..., 0]
    centroid = (np.indices(size) * image).sum((1, 2)) / image.sum()
    expected = (np.array([101.3, 170.6]) + 0.5) * size / shape - 0.5
    assert np.abs(centroid - expected).max() < 0.04


def test_shrinking_averages_fine_detail(tmp_path):
    stripes = np.tile(np.uint8([255, 0, 0]), (90, 30))
    file = write_image(tmp_path / "1.png", stripes)
    assert (read_image(file, (30, 30)) == 85).all()
    assert (read_image(file, (180, 30)) == 85).all()


def test_exif_rotation_is_applied(tmp_path):
    file = write_image(tmp_path / "1.jpg", np.rot90(picture(37)))
    file.write_bytes(with_orientation(file.read_bytes(), 6))
    assert frame_size([file]) == SIZE
    assert number_in(read_image(file)) == number_in(read_image(file, (36, 64))) == 37


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6, 0.99])
def test_a_cut_image_is_refused_quietly(tmp_path, capfd, suffix, kept):
    file = write_image(tmp_path / f"1.{suffix}", picture(5))
    data = file.read_bytes()
    if suffix == "jpg":
        data = with_exif(data, data)  # a thumbnail, with an end marker of its own
    file.write_bytes(data[: min(int(kept * len(data)), len(data) - 9)])
    with pytest.raises(UnreadableFrame, match=f"1.{suffix}: "):
        read_image(file)
    assert capfd.readouterr().err == ""


def test_bytes_after_a_jpeg_are_harmless(tmp_path):
    file = write_image(tmp_path / "1.jpg", picture(5))
    file.write_bytes(file.read_bytes() + b"\xff\xda motion photo")
    assert number_in(read_image(file)) == 5


def test_frame_size_skips_unreadable_files(tmp_path):
    (tmp_path / "1.jpg").write_text("<html>404</html>")
    files = [tmp_path / "0.jpg", tmp_path / "1.jpg", write_image(tmp_path / "2.jpg", picture(2))]
    assert frame_size(files) == SIZE
    with pytest.raises(UnreadableFrame, match=r"0\.jpg: No such file"):
        frame_size(files[:2])
    with pytest.raises(UnreadableFrame, match=r"1\.jpg: corrupt"):
        read_image(files[1])


@pytest.mark.parametrize(
    "names",
    [
        ["2.jpg", "9.JPG", "10.png", "0100.jpeg"],
        ["cam1_0002.jpg", "cam1_0009.jpg", "cam1_0010.jpg", "cam1_0100.jpg"],
        ["2_cam7.jpg", "9_cam7.jpg", "10_cam7.jpg", "100_cam7.jpg"],
        ["été 5% (2).jpg", "été 5% (9).jpg", "été 5% (10).jpg", "été 5% (100).jpg"],
    ],
)
def test_numbers_and_strays(tmp_path, names):
    strays = ["Thumbs.db", "._0002.jpg", "background.png", "mask1.png", "2 - Copy.jpg", "3.txt"]
    images = pickle.loads(pickle.dumps(NumberedImages(touch(tmp_path, names + strays))))
    assert [(n, file.name) for n, file in images.items()] == [
        *zip([2, 9, 10, 100], names, strict=True)
    ]
    assert 3 not in images


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["7.jpg", "007.png"], "007.png and 7.jpg both claim to be frame 7"),
        (["cam1_7.jpg", "cam2_7.jpg", "cam2_8.jpg"], "both claim to be frame 7"),
        (["left_1.jpg", "right_1.jpg"], "two series of images, like left_1.jpg and right_1.jpg"),
        (["12-00-59.jpg", "12-01-00.jpg"], "cannot tell the frame number"),
        (["9" * 20 + ".jpg"], "cannot tell the frame number"),
    ],
)
def test_doubtful_folders(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        NumberedImages(touch(tmp_path, names))


@pytest.mark.parametrize("name", ["{}.jpg", "frame_{:06}.jpg"])
def test_a_regular_folder_is_held_as_a_pattern(tmp_path, name):
    assert not NumberedImages(tmp_path)
    short = len(pickle.dumps(NumberedImages(write_folder(tmp_path, [0, 5], name=name))))
    images = NumberedImages(touch(tmp_path, map(name.format, range(0, 2000, 5))))
    assert images.numbers == range(0, 2000, 5)
    assert len(pickle.dumps(images)) < short + 8


@pytest.mark.parametrize("stray", ["0000.png", "0002.png", "0099.png"])
def test_an_image_of_another_type_and_shape_is_no_frame(tmp_path, stray):
    write_image(write_folder(tmp_path, [1, 2, 3]) / stray, picture(0, (90, 90)))
    write_image(tmp_path / "0004.png", picture(4))
    names = [file.name for file in NumberedImages(tmp_path).values()]
    assert names == ["0001.jpg", "0002.jpg", "0003.jpg", "0004.png"]


def test_a_mask_is_turned_as_its_frames_are_and_unpacked_once(tmp_path):
    keep = np.indices(SIZE)[0] < 24
    file = write_image(tmp_path / "mask.jpg", np.uint8(255 * keep[::-1]))
    file.write_bytes(with_orientation(file.read_bytes(), 3))
    mask = Mask(file, [SIZE])
    assert np.array_equal(mask.keep(), keep)
    assert mask.keep() is mask.keep()


def test_a_part_of_uneven_numbers_is_searched_as_the_whole_is():
    numbers = ascending([1, 2, 4, 8, 16])
    part = between(numbers, (2, 9))
    assert (type(part), list(part), 4 in part, 1 in part) == (type(numbers), [2, 4, 8], True, False)


def test_vast_ranges_that_lie_apart():
    assert not overlap(range(10**15), range(10**15, 10**16))
    assert overlap(range(10**15 + 1), range(10**15, 10**16))


def test_unions():
    assert union([range(5, 10**12), range(0), range(5)]) == range(10**12)
    assert union([range(0, 10, 2), range(1, 10, 2)]) == range(10)
    assert list(union([range(2), ascending([9, 4, 3]), range(3, 5)])) == [0, 1, 3, 4, 9]
