"""Adapt a model to a site's own frames, with no labels. Run again, it resumes."""

import argparse

from .options import add_data, add_model, add_run, run_changes
from .printing import leads


def configure(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    add_model(parser)
    add_run(parser, "learn from these frames only", "optimizer.lr=0.0001")
    parser.add_argument("--scene", metavar="NAME", help="where DATA holds several; default: all")
    parser.add_argument(
        "--method",
        choices=["auto", "drawn", "discriminator"],
        help="default: auto, which draws people over the site's background if the model errs there",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ..data.opening import named_scenes
    from ..engine import adapt, load_adapt_config

    config = load_adapt_config(options.config, options.set, **run_changes(options, "method"))
    scenes = named_scenes(options.data, options.scene)
    declined = adapt(options.out, scenes, options.model, config).declined
    if leads():
        file = options.out / "model.safetensors"
        if declined:
            print(f"Not adapted: {declined}.")
            print(f"{file} is the model unchanged.")
        else:
            print(f"The adapted model is {file}")
