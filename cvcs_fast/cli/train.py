"""Train the CVCS model, on generated scenes by default. Run again, it resumes."""

import argparse

from .options import add_data, add_run, run_changes
from .printing import format_scores, leads


def configure(parser: argparse.ArgumentParser) -> None:
    add_data(parser, nargs="?")
    presets = "default, paper, compact, compact-finish, or tiny (CPU, no download)"
    parser.add_argument("--preset", metavar="NAME", help=presets)
    add_run(parser, "train on these frames of DATA, and hold the others out", "model.noise=E")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ..engine import load_config, train

    config = load_config(options.preset, options.config, options.set, **run_changes(options))
    scores = train(options.out, config, options.data).scores
    if leads():
        if scores:
            print(f"On held-out frames:\n\n{format_scores(scores, per_scene=False)}\n")
        print(f"The model is {options.out / 'model.safetensors'}")
