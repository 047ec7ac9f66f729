"""Score a model on labelled frames, with seeded draws of views."""

import argparse
import json

from .options import add_data, add_device, add_model, add_size
from .printing import format_scores, leads
from .values import parse_range, parse_size


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data(parser)
    add_model(parser)
    add("--views", type=int, default=5, metavar="N", help="in each draw; default: 5")
    add("--draws", type=int, default=21, metavar="N", help="for each frame; default: 21")
    add("--seed", type=int, default=0, metavar="N")
    add(
        "--split",
        choices=["test", "train", "all"],
        default="test",
        help="of a dataset; default: test",
    )
    add("--frames", metavar="A-B", help="these frames, of any split")
    add_size(parser)
    add_device(parser)
    add("--view-chunk", type=int, default=8, metavar="N", help="pictures at a time; default: 8")
    add("--json", action="store_true", help="print the scores as one JSON object")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ..engine import evaluate
    from ..engine.corpus import labelled_scenes
    from ..models import CVCS

    frames, size = parse_range("frames", options.frames), parse_size(options.size)
    model = CVCS.load(options.model, view_chunk=options.view_chunk)
    scenes = labelled_scenes(
        options.data, None if options.split == "all" else options.split, frames
    )
    protocol = {"views": options.views, "draws": options.draws, "seed": options.seed}
    scores = evaluate(model, scenes, size=size, device=options.device, **protocol)
    if leads():
        print(json.dumps(scores) if options.json else format_scores(scores, len(scenes) > 1))
