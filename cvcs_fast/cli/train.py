"""Train the CVCS model, on generated scenes by default. Run again, it resumes."""

import argparse
from pathlib import Path

from .eval import format_scores, leads
from .values import parse_range


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data", metavar="DATA", nargs="?", type=Path, help="a scene file or a dataset's root folder"
    )
    add("--out", required=True, type=Path, metavar="DIR", help="gets model.safetensors")
    add("--preset", metavar="NAME", help="default, paper, or tiny (CPU, no download)")
    add("--config", type=Path, metavar="FILE", help="YAML that changes the preset")
    add("--steps", type=int, metavar="N", help="of multi-view training")
    add("--seed", type=int, metavar="N")
    add("--frames", metavar="A-B", help="train on these frames of DATA, and hold the others out")
    add(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="such as model.noise=E",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ..engine import load_config, train

    given = {
        "steps": options.steps,
        "seed": options.seed,
        "frames": parse_range("frames", options.frames),
    }
    changes = {name: value for name, value in given.items() if value is not None}
    config = load_config(options.preset, options.config, options.set, **changes)
    scores = train(options.out, config, options.data).scores
    if leads():
        if scores:
            print(f"On held-out frames:\n\n{format_scores(scores, per_scene=False)}\n")
        print(f"The model is {options.out / 'model.safetensors'}")
