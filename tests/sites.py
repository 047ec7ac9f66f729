"""Small sites on disk, whose pictures carry their own number."""

import struct

import cv2
import numpy as np
import yaml

from cvcs_fast.data.scene_file import read_scene_file

SIZE = 72, 128
K = [[100, 0, 63.5], [0, 100, 35.5], [0, 0, 1]]
AREA = [-10, -8, 10, 8]
BITS = 16


def picture(number, size=SIZE):
    """BGR: the number's bits as stripes in the upper half, and red below."""
    pixels = np.zeros((2, BITS, 3), np.uint8)
    pixels[0] = 255 * (number >> np.arange(BITS) & 1)[:, None]
    pixels[1, :, 2] = 255
    return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_NEAREST)


def number_in(image):
    height, width, _ = image.shape
    stripes = image[height // 4, ((np.arange(BITS) + 0.5) * width / BITS).astype(int), 1]
    return int((stripes > 128) @ (1 << np.arange(BITS)))


def write_image(path, pixels, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels, options)[1].tobytes())
    return path


def with_exif(jpeg, payload):
    return (
        jpeg[:2]
        + b"\xff\xe1"
        + struct.pack(">H", len(payload) + 8)
        + b"Exif\0\0"
        + payload
        + jpeg[2:]
    )


def with_orientation(jpeg, orientation):
    """3 is half a turn, and 6 a quarter turn clockwise."""
    return with_exif(
        jpeg, b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)
    )


def write_folder(folder, numbers, size=SIZE, name="{:04}.jpg"):
    for number in numbers:
        write_image(folder / name.format(number), picture(number, size))
    return folder


def write_video(path, length, fps=25, size=SIZE, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), fps, size[::-1])
    for number in range(length):
        writer.write(picture(number, size))
    writer.release()
    return path


def calibration(center=(0, -20, 8), target=(0, 0, 0), up=(0, 0, 1), per_metre=1, K=K):
    """Inline, of a camera at `center` that looks at `target`."""
    forward = np.subtract(target, center, dtype=float)
    right = np.cross(forward, up)
    R = np.array(
        [axis / np.linalg.norm(axis) for axis in (right, np.cross(forward, right), forward)]
    )
    return {"K": K, "R": R.tolist(), "tvec": (-R @ center * per_metre).tolist()}


def write_scene(folder, *cameras, **site):
    """Each camera overrides a default one, which has frames 0 to 2. Names are a, b, c, …"""
    entries = []
    for index, camera in enumerate(cameras or [{}]):
        if "frames" not in camera:
            write_folder(folder / "frames", range(3))
        default = {"name": chr(97 + index), "frames": "frames", "calibration": calibration()}
        entries.append(default | camera)
    file = folder / "site.yaml"
    text = yaml.safe_dump({"area": AREA, "cameras": entries} | site, allow_unicode=True)
    file.write_text(text, "utf-8")
    return file


def open_scene(folder, *cameras, **site):
    return read_scene_file(write_scene(folder, *cameras, **site))


def numbers_at(scene, frame):
    """The number in each readable view's picture, by its camera's name."""
    instant = scene.read(frame)
    pictures = (image.permute(1, 2, 0).numpy() for image in instant.images)
    return {scene.views[v]: number_in(p) for v, p in zip(instant.views, pictures, strict=True)}
