"""From the path that a command is given to the scenes in it."""

from dataclasses import replace
from pathlib import Path

from ..runtime.files import File
from .datasets import READERS
from .datasets.common import find
from .scene import SPLITS, Scene, Split


class EmptySplit(ValueError):
    """There may be frames, but not in the split that was asked for."""


def open_scenes(data: File, split: Split = None) -> list[Scene]:
    """The scenes of a scene file, of a folder of them, or of a public dataset's root folder.

    Args:
        split: "train" or "test" for that part of a dataset, or of what `cvcs-fast synth` wrote.
            Other scene files have no parts, and are returned whole.
    """
    if split not in (None, *SPLITS):
        raise ValueError(f"split must be one of {SPLITS} or None, got {split!r}")
    path = Path(data)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    if files := [path] if not path.is_dir() else _scene_files(path, split):
        from .scene_file import read_scene_file  # only scene files need pydantic

        scenes = list(map(read_scene_file, files))
        if path in (files[0], files[0].parent):
            return scenes
        names = (file.parent.relative_to(path).as_posix() for file in files)
        return [replace(scene, name=name) for scene, name in zip(scenes, names, strict=True)]
    for reader in READERS:
        if reader.recognises(path):
            if scenes := reader.read(path, split):
                return scenes
            frames = f"{split} frames" if split else "frames"
            raise EmptySplit(f"{path}: is laid out as {reader.NAME}, but holds no {frames}")
    if _scene_files(path, None):
        raise EmptySplit(f"{path}: holds no {split} scenes")
    known = ", ".join(reader.NAME for reader in READERS)
    raise ValueError(
        f"{path}: holds no scene.yaml, and is not the root folder of a known dataset ({known}); "
        "pass the folder above its splits or, for your own cameras, a scene file"
    )


def named_scenes(data: File, name: str | None) -> list[Scene]:
    """The scene of that name, or with None all of them."""
    scenes = open_scenes(data)
    if chosen := [scene for scene in scenes if name in (None, scene.name)]:
        return chosen
    raise ValueError(f"{data}: holds no scene {name!r}, only {', '.join(s.name for s in scenes)}")


def open_scene(data: File, name: str | None = None) -> Scene:
    """The scene of that name, which may be left out where there is only one."""
    scene, *others = scenes = named_scenes(data, name)
    if others:
        raise ValueError(
            f"{data}: holds several scenes; pick one of {', '.join(s.name for s in scenes)}"
        )
    return scene


def _scene_files(folder: Path, split: Split) -> list[Path]:
    names = [split] if split else SPLITS
    in_splits = (file for name in names for file in sorted(folder.glob(f"{name}/*/scene.yaml")))
    return find(folder, "scene.yaml", depth=1) or list(in_splits)
