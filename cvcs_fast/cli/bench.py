"""Time the fused op beside plain PyTorch on this machine."""

import argparse
import dataclasses
import json
import sys

from .options import add_device


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--workload",
        nargs="+",
        metavar="NAME",
        help="small, cvcs, plaza, venue; default: all, or on a CPU the first two",
    )
    add(
        "--backend",
        nargs="+",
        metavar="NAME",
        help="cuda, triton or cpu; default: each that can run",
    )
    add_device(parser)
    add("--dtype", choices=["float32", "float16", "bfloat16"], help="default: bfloat16 on a GPU")
    add("--nchw", action="store_true", help="give our op NCHW features, not channels-last ones")
    add("--eager", action="store_true", help="skip the torch.compile peers, which take minutes")
    add("--json", action="store_true", help="print the rows as JSON, with every peer's figures")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    import torch

    from ..bench import report
    from ..bench.compare import compare
    from ..bench.workloads import WORKLOADS
    from ..ops.backends import available_backends, resolve_backend
    from ..runtime.devices import choose_device
    from ..runtime.errors import check_choice

    device = choose_device(options.device)
    workloads = options.workload or report.default_workloads(device)
    for workload in workloads:
        check_choice("--workload", workload, tuple(WORKLOADS))
    dtype = getattr(torch, options.dtype) if options.dtype else report.default_dtype(device)
    names = options.backend or available_backends(device)[:-1] or [device.type]
    backends = [resolve_backend(name, device) for name in names]
    layout = "NCHW" if options.nchw else "channels-last"
    setup = f"{report.describe_device(device)}; torch {torch.__version__}; {dtype}, {layout}"

    rows = []
    for workload in workloads:
        rows += compare(
            workload,
            backends,
            device,
            dtype,
            channels_last=not options.nchw,
            compiled=not options.eager,
            report=lambda message: print(message, file=sys.stderr),
        )
    if options.json:
        print(json.dumps({"setup": setup, "rows": [dataclasses.asdict(row) for row in rows]}))
    else:
        print(f"\n{setup}\n\n{report.format_rows(rows)}")
