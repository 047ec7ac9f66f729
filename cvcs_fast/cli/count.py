"""Count the people in every frame of a scene, and in each of its zones."""

import argparse
from pathlib import Path

from .options import add_data, add_device, add_model, add_size
from .values import parse_range, parse_size


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data(parser)
    add("--out", required=True, type=Path, metavar="DIR", help="gets counts.csv and pictures")
    add_model(parser)
    add(
        "--scene", metavar="NAME", help="where DATA holds several; default: each, in its own folder"
    )
    add("--frames", metavar="A-B", help="only these")
    add("--every", type=int, default=1, metavar="N", help="count one frame in N")
    add("--video", action="store_true", help="also write counts.mp4: the views beside the map")
    add("--overwrite", action="store_true", help="replace earlier results")
    add_size(parser)
    add(
        "--tile",
        type=int,
        default=256,
        metavar="N",
        help="decode N by N cells at a time; default: 256",
    )
    add_device(parser)
    add(
        "--precision",
        choices=["float32", "auto", "bfloat16", "float16"],
        default="float32",
        help="auto is the quickest; default: float32",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ..counting.footage import count_footage
    from ..counting.results import TABLE, require_no_results
    from ..data.numbering import between
    from ..data.opening import named_scenes

    names = "model", "every", "video", "overwrite", "tile", "device", "precision"
    settings = {name: getattr(options, name) for name in names}
    settings |= {"frames": parse_range("frames", options.frames), "size": parse_size(options.size)}
    scenes = named_scenes(options.data, options.scene)
    folders = [options.out / scene.name if scenes[1:] else options.out for scene in scenes]
    jobs = list(zip(scenes, folders, strict=True))
    jobs = [job for job in jobs if between(job[0].frames, settings["frames"])] or jobs
    for _, folder in () if options.overwrite else jobs:
        require_no_results(folder)
    for scene, folder in jobs:
        summary = count_footage(scene, folder, **settings)
        print(
            f"{scene.name}: {summary.mean:.1f} people on average in {summary.frames:,} frames; "
            f"at most {summary.most:.1f}, in frame {summary.busiest_frame}"
        )
        for camera, (frames, reason) in summary.left_out.items():
            print(f"Camera {camera} is left out of {frames:,} frames; the first: {reason}")
        print(f"The counts are in {folder / TABLE}, beside their pictures")
