"""Pictures and figures that show whether a scene's calibration and labels are right."""

import itertools
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

from ...geometry import Cameras
from ...runtime.files import File, as_file_name
from ..area import HEAD_HEIGHT
from ..images import write_picture
from ..scene import Image, Instant, People, Scene, UnreadableFrame
from .overlay import draw_ground, draw_people, draw_text, grid_spacing
from .plan import Blend, Plan, coverage_picture, surroundings

_COVERAGE_SIDE = 400  # samples along each side of the area
_LONGER_SIDE = 1280  # pixels of each view's picture


class ViewReport(NamedTuple):
    view: int
    height: float  # of the camera, in metres
    share: float  # of the counted ground that it sees, at head height
    people: int | None  # labelled as in this view


class Report(NamedTuple):
    frame: int
    views: list[ViewReport]
    left_out: dict[int, str]  # the views that could not be read, and why
    seen_by: list[float]  # the share of the counted ground that 0, 1, 2, … cameras see
    people: int | None  # in the area and in some view: the true count


def check_scene(scene: Scene, out: File, frame: int | None = None) -> Report:
    """Writes `view_*.png`, `ground.png` and `coverage.png` of one frame into the folder `out`.

    The default frame is the middle one of those with labels, or else of all, if it can be read.
    """
    if frame is None:
        frame = _default_frame(scene)
    elif frame not in scene.frames:
        span = f"{scene.frames[0]} to {scene.frames[-1]}"
        raise ValueError(f"{scene.name} has no frame {frame}; its frames run from {span}")
    people, out = scene.people(frame), Path(out)
    area = scene.source.area(frame) or scene.area
    heads = area.lattice(HEAD_HEIGHT, _COVERAGE_SIDE)
    counted, coverage = scene.counts_at(area, heads), torch.zeros(heads.shape[:2], dtype=torch.long)
    ground = max(int(counted.sum()), 1)
    blend, cameras, reports, left_out = Blend(area), [], [], {}

    for stale in out.glob("view_[0-9][0-9][0-9]_*.png"):
        stale.unlink()
    for view in range(len(scene.views)):  # one at a time, since there may be hundreds
        try:
            instant = scene.read(frame, [view], _display_size(scene.cameras[view]))
        except UnreadableFrame as error:
            left_out[view] = str(error)
            continue
        picture, camera = instant.images[0].permute(1, 2, 0).numpy(), instant.cameras[0]
        blend.add(picture, camera, scene.mask(view, picture.shape[:2]))
        _write_view(out, scene, instant, picture, people)
        seen = scene.sees(frame, [view], heads)[0] & counted
        coverage += seen
        cameras.append(camera)
        count = None if people is None else int(people.seen[view].sum())
        reports.append(ViewReport(view, camera.centers[2].item(), int(seen.sum()) / ground, count))
    if not reports:
        raise UnreadableFrame(f"no view of frame {frame} can be read: {left_out[0]}")

    views = [report.view for report in reports]
    rig, picture, count = Cameras.stack(cameras), blend.picture(), None
    draw_ground(picture, blend.plan.project, area, scene.zones.values())
    if people is not None:
        read = People(people.heads, people.seen[views])
        draw_people(picture, blend.plan.project, read.heads, read.seen.any(0))
        count = len(read.counted(area))
    write_picture(out / "ground.png", picture)
    plan = Plan(surroundings(area, rig))
    write_picture(
        out / "coverage.png", coverage_picture(plan, area, coverage.where(counted, -1), rig, views)
    )
    seen_by = (coverage[counted].bincount(minlength=2) / ground).tolist()
    return Report(frame, reports, left_out, seen_by, count)


def _default_frame(scene: Scene) -> int:
    frames = scene.labelled_frames() or scene.frames
    candidates = [frames[len(frames) * eighths // 8] for eighths in (4, 3, 5, 2, 6, 1, 7, 0)]
    for frame, view in itertools.product(candidates, range(len(scene.views))):
        with suppress(UnreadableFrame):
            return scene.read(frame, [view]).frame
    return candidates[0]


def _display_size(camera: Cameras) -> tuple[int, int]:
    size = camera.image_size.tolist()
    height, width = (max(round(side * _LONGER_SIDE / max(size)), 1) for side in size)
    return height, width


def _write_view(
    out: Path, scene: Scene, instant: Instant, picture: Image, people: People | None
) -> None:
    (view,), project = instant.views, instant.cameras[0].project
    draw_ground(picture, project, instant.area, scene.zones.values())
    if people is not None:
        draw_people(picture, project, people.heads, people.seen[view])
    spacing = grid_spacing(instant.area)
    draw_text(picture, f"view {view}, frame {instant.frame}, lines every {spacing:g} m", 6, 18)
    name = as_file_name(scene.views[view])
    write_picture(out / f"view_{view:03d}_{name}.png", picture)
