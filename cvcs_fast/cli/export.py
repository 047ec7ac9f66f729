"""Write a model and a scene's cameras as one ONNX file of standard operators."""

import argparse
from pathlib import Path

from .options import add_data, add_model, add_size
from .values import parse_size


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data(parser)
    add("--out", required=True, type=Path, metavar="FILE", help="such as site.onnx")
    add_model(parser)
    add("--scene", metavar="NAME", help="where DATA holds several")
    add_size(parser)
    add("--overwrite", action="store_true", help="replace the file, if it exists")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ..counting import CrowdCounter, export_onnx
    from ..data.opening import open_scene

    scene, size = open_scene(options.data, options.scene), parse_size(options.size)
    counter = CrowdCounter.for_scene(scene, model=options.model, size=size, device="cpu")
    about = export_onnx(counter, options.out, overwrite=options.overwrite)
    print(f"Wrote {options.out}")
    for name, given in about["inputs"].items():
        cameras = ", ".join(scene.views[view] for view in given["cameras"])
        print(f"Input {name}: uint8 RGB {given['shape']}, of {cameras}")
    print(f"Outputs: count; density {list(counter.grid.shape)}, in people per square metre", end="")
    print(f"; zones: {', '.join(about['zones'])}" if about["zones"] else "")
