"""Score a model on labelled frames, with seeded draws of views."""

import argparse
import json
import os
from typing import Any

from ..runtime.tables import format_table
from .options import add_data, add_device, add_model, add_size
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


def leads() -> bool:
    """Under `torchrun`, only the first process prints."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"


def format_scores(scores: dict[str, Any], per_scene: bool) -> str:
    header = [
        "scene",
        "frames",
        "people",
        "MAE",
        "NAE",
        "RMSE",
        "GAME 1, 2, 3",
        "MAE of a constant",
        "of area alone",
    ]
    overall: dict[str, Any] = scores | {"name": "all"}
    rows = [
        [
            own["name"],
            f"{own['frames']:,}",
            f"{own['mean_count']:.1f}",
            f"{own['mae']:.2f}",
            "-" if own["nae"] is None else f"{own['nae']:.3f}",
            f"{own['rmse']:.2f}",
            ", ".join(f"{value:.1f}" for value in own["game"].values()),
            f"{own['constant_mae']:.2f}",
            f"{own['area_mae']:.2f}",
        ]
        for own in [*(scores["scenes"] if per_scene else []), overall]
    ]
    lost = scores["unreadable_samples"]
    return format_table([header, *rows]) + f"\n{lost:,} samples could not be read" * bool(lost)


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
