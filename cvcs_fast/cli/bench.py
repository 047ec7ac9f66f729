"""Time the fused op beside plain PyTorch on this machine."""

import argparse
import dataclasses
import json
import sys

import torch

from ..bench import report
from ..bench.compare import compare
from ..bench.workloads import WORKLOADS
from ..ops import available_backends
from ..ops.backends import LOADERS, resolve_backend


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workload", nargs="+", choices=WORKLOADS, help="default: all; on a CPU, small and cvcs")
    add("--backend", nargs="+", choices=LOADERS, help="default: each one that can run")
    add("--device", help="cpu, cuda or cuda:N; default: the GPU, if there is one")
    add("--dtype", choices=["float32", "float16", "bfloat16"], help="default: bfloat16 on a GPU")
    add("--nchw", action="store_true", help="give our op NCHW features, not channels-last ones")
    add("--eager", action="store_true", help="skip the torch.compile peers, which take minutes")
    add("--json", action="store_true", help="print the rows as JSON, with every peer's figures")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    device = torch.device(options.device or report.default_device())
    dtype = getattr(torch, options.dtype) if options.dtype else report.default_dtype(device)
    names = options.backend or available_backends(device)[:-1] or [device.type]
    backends = [resolve_backend(name, device) for name in names]
    layout = "NCHW" if options.nchw else "channels-last"
    setup = f"{report.describe_device(device)}; torch {torch.__version__}; {dtype}, {layout}"

    rows = []
    for workload in options.workload or report.default_workloads(device):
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
