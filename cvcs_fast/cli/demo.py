"""Count a generated scene with the bundled weights, and time the fused op. No download."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--out", type=Path, default=Path("demo"), metavar="DIR", help="gets demo.png; default: demo"
    )
    add("--seed", type=int, default=0, metavar="N", help="of the scene; default: 0")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ..bench import report
    from ..bench.compare import compare
    from ..counting.demo import demonstrate
    from ..ops import available_backends
    from ..runtime.devices import choose_device

    picture = options.out / "demo.png"
    shown = demonstrate(picture, options.seed)
    print(f"A generated scene that the model has never seen, through {shown.cameras} cameras:")
    print(f"  truth     {shown.truth} people")
    print(f"  estimate  {shown.estimate:.1f} people, in {shown.seconds * 1000:.0f} ms")
    print(f"  picture   {picture}\n", flush=True)

    device = choose_device(None)
    print(f"The fused op beside plain PyTorch, on {report.describe_device(device)}:")
    backend, dtype = available_backends(device)[:1], report.default_dtype(device)
    for row in compare("small", backend, device, dtype, compiled=False):
        plain = row.peer_ms[row.best_peer]
        print(f"  {row.passes:<17} {row.ms:.3g} ms against {plain:.3g} ms: {row.speedup:.1f}x")
