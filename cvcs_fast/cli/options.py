"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import Any

from .values import parse_range


def add_data(parser: argparse.ArgumentParser, **changes: Any) -> None:
    text = "a scene file, or a dataset's root folder"
    parser.add_argument("data", metavar="DATA", type=Path, help=text, **changes)


def add_model(parser: argparse.ArgumentParser) -> None:
    text = "what `train` or `adapt` wrote; default: the bundled weights"
    parser.add_argument("--model", type=Path, metavar="FILE", help=text)


def add_size(parser: argparse.ArgumentParser) -> None:
    text = "at which the model sees the pictures; by default it is chosen for the site"
    parser.add_argument("--size", metavar="WxH", help=text)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N; default: the GPU, if there is one")


def add_run(parser: argparse.ArgumentParser, frames: str, example: str) -> None:
    """Of the training loop; the last two are for the help."""
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="gets model.safetensors")
    add("--config", type=Path, metavar="FILE", help="YAML that changes the settings")
    add("--steps", type=int, metavar="N", help="of the whole model, after any pretrain_steps")
    add("--seed", type=int, metavar="N")
    add("--frames", metavar="A-B", help=frames)
    add(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help=f"such as {example}",
    )


def run_changes(options: argparse.Namespace, *others: str) -> dict[str, Any]:
    """The settings that have an option of their own, and were given."""
    given = {name: getattr(options, name) for name in ("steps", "seed", *others)}
    given["frames"] = parse_range("frames", options.frames)
    return {name: value for name, value in given.items() if value is not None}
