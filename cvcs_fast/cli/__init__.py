"""The `cvcs-fast` command: argument handling and printing only."""

import argparse
from collections.abc import Sequence

from .. import __version__
from . import bench, check, info, synth

COMMANDS = {"info": info, "bench": bench, "check": check, "synth": synth}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="cvcs-fast", description="Fast multi-view fusion.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, dest="command")
    for name, module in COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (RuntimeError, ValueError, OSError) as error:
        parser.exit(1, f"cvcs-fast {options.command}: {error}\n")
