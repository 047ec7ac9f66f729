"""Write generated crowd scenes, with calibration and labels."""

import argparse
import dataclasses
import time
from pathlib import Path

from .values import parse_range, parse_size


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    add("--preset", default="varied", help="varied (the default), paper or tiny")
    add("--scenes", type=int, metavar="N", help="of which 8 in 31 go to test; default: 8, paper 31")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--frames", type=int, metavar="N", help="in each scene")
    add("--cameras", metavar="N[-M]", help="in each scene, such as 8 or 4-12")
    add("--people", metavar="N[-M]", help="in each frame, such as 50 or 0-200")
    add("--size", metavar="WxH", help="of the pictures, such as 640x360")
    add("--workers", type=int, metavar="N", help="default: one for each core")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ..data.synth import PRESETS, split_counts, write_scenes
    from ..runtime.progress import progress_bar

    if options.preset not in PRESETS:
        raise ValueError(f"--preset must be one of {', '.join(PRESETS)}, got {options.preset!r}")
    changes = {
        "scenes": options.scenes,
        "frames": options.frames,
        "cameras": parse_range("cameras", options.cameras),
        "people": parse_range("people", options.people),
        "size": parse_size(options.size),
    }
    given = {name: value for name, value in changes.items() if value is not None}
    settings, start = dataclasses.replace(PRESETS[options.preset], **given), time.monotonic()
    try:
        with progress_bar("frames", settings.scenes * settings.frames, shown=True) as bar:
            written = write_scenes(
                options.out, settings, options.seed, options.workers, lambda share: bar.update()
            )
    except OSError as error:
        raise RuntimeError(f"cannot write to {options.out}: {error.strerror}") from error
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"interrupted; the scenes in {options.out} are whole") from None

    (height, width), counts = settings.size, split_counts(settings.scenes)
    print(
        f"wrote {written.images:,} images of {width}x{height} in "
        f"{time.monotonic() - start:.0f} s; scenes: {counts['train']} to train and "
        f"{counts['test']} to test, such as {written.files[0]}"
    )
