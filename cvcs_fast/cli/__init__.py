"""The `cvcs-fast` command: argument handling and printing only."""

import argparse
import logging
import os
from collections.abc import Sequence

from .. import __version__
from . import adapt, bench, check, count, demo, eval, export, info, synth, train

COMMANDS = {
    "demo": demo,
    "check": check,
    "count": count,
    "adapt": adapt,
    "export": export,
    "train": train,
    "eval": eval,
    "synth": synth,
    "bench": bench,
    "info": info,
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="cvcs-fast", description="Fast multi-view crowd counting."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, dest="command")
    for name, module in COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    options = parser.parse_args(arguments)
    # Or the decoders would add lines of their own to ours.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cvcs_fast").setLevel(logging.INFO)
    try:
        options.run(options)
    except KeyboardInterrupt as stop:
        parser.exit(130, f"cvcs-fast {options.command}: {str(stop) or 'interrupted'}\n")
    except (RuntimeError, ValueError, OSError) as error:
        parser.exit(1, f"cvcs-fast {options.command}: {error}\n")
