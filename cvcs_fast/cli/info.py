"""Show what was built and which backends can run on each device."""

import argparse
import platform

from .. import __version__


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    import torch

    from ..bench.report import describe_device
    from ..ops.backends import LOADERS, available_backends, kernels_for, why_unavailable
    from ..ops.backends.native import describe_build

    print(f"cvcs_fast {__version__}, torch {torch.__version__}, Python {platform.python_version()}")
    print(f"built: {describe_build()}")
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    for device in torch.device("cpu"), *gpus:
        print(f"\n{device} ({describe_device(device)}): auto uses {available_backends(device)[0]}")
        for name in LOADERS:
            reason = why_unavailable(name, device)
            state = f"no: {reason}" if reason else f"yes: {kernels_for(name, device).description}"
            print(f"  {name:<10}{state}")
        print(f"  {'reference':<10}yes: plain PyTorch")
    if not gpus:
        print("\ntorch finds no GPU")
