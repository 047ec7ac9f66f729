"""Draw pictures that show whether a scene's calibration and labels are right."""

import argparse
from pathlib import Path

from ..runtime.tables import format_table
from .options import add_data


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data(parser)
    add("--out", metavar="DIR", type=Path, default=Path("check"), help="default: check")
    add("--scene", metavar="NAME", help="where DATA holds several; default: the first")
    add("--frame", type=int, help="default: the middle one of those with labels, or of all")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ..data import check_scene
    from ..data.opening import named_scenes

    scene, *_ = scenes = named_scenes(options.data, options.scene)
    report = check_scene(scene, options.out, options.frame)

    width, depth = scene.area.extent
    print(f"{scene.name}: {width:.1f} m by {depth:.1f} m", end="; ")
    print(f"frames: {len(scene.frames):,}; with labels: {len(scene.labelled_frames()):,}\n")
    rows = [["view", "name", "picture", "height", "sees", "people"]]
    for view, height, share, people in report.views:
        size = "{1}x{0}".format(*scene.cameras[view].image_size.tolist())
        figures = f"{height:.1f} m", f"{share:.0%}", "-" if people is None else str(people)
        rows.append([str(view), scene.views[view], size, *figures])
    print(format_table(rows))
    for view, reason in report.left_out.items():
        print(f"view {view} is left out: {reason}")

    none, one, *more = report.seen_by
    print(f"\nGround seen by no camera: {none:.0%}; by one: {one:.0%}; by more: {sum(more):.0%}")
    if report.people is not None:
        print(f"People counted in frame {report.frame}: {report.people}")
    print(f"Pictures of frame {report.frame} are in {options.out}.")
    print("Look at them: a wrong or swapped calibration may show in no figure above.")
    if len(scenes) > 1:
        print(f"Pick a scene with --scene: {', '.join(scene.name for scene in scenes)}")
