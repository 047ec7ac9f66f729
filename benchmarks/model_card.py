"""Every score on the model card.

python benchmarks/model_card.py generated
python benchmarks/model_card.py real DATA... --out runs/card
"""

import argparse
import dataclasses
from pathlib import Path

import numpy as np

from cvcs_fast.counting import CrowdCounter
from cvcs_fast.data import generate_scenes, open_scenes, synth
from cvcs_fast.data.background import spread_over
from cvcs_fast.engine import adapt, evaluate, load_adapt_config
from cvcs_fast.models import CVCS
from cvcs_fast.runtime.tables import format_table

KEYS = "mean_count", "mae", "nae", "bias", "constant_mae"


def figures(scores):
    return [f"{scores[key]:.3f}" if key == "nae" else f"{scores[key]:.2f}" for key in KEYS]


def one_frame_each(count, settings):
    """Scenes differ more than frames do."""
    scenes = generate_scenes(count, "test", settings=settings)
    return [
        dataclasses.replace(s, frames=[s.frames[n % len(s.frames)]]) for n, s in enumerate(scenes)
    ]


def generated(model, options):
    rows = [["scenes", "views", *KEYS]]
    for preset, views in [*(("paper", views) for views in options.views), ("varied", 5)]:
        scores = evaluate(model, one_frame_each(options.scenes, preset), views=views, draws=1)
        rows.append([preset, str(views), *figures(scores)])
    print(format_table(rows))
    nobody = dataclasses.replace(synth.PRESETS["varied"], people=(0, 0))
    scores = evaluate(model, one_frame_each(options.scenes, nobody), draws=1)
    counts = np.array([scene["bias"] for scene in scores["scenes"]])
    print(
        f"Empty scenes count {counts.mean():.2f} on average, {np.median(counts):.2f} in the median "
        f"and {counts.max():.2f} at most; {(counts < 1).mean():.0%} count under 1"
    )


def on_the_median(model, scene):
    counter = CrowdCounter.for_scene(scene, model=model)
    instants = [scene.read(frame).images for frame in spread_over(scene.frames, 100)]
    medians = [np.median(own, 0).astype(np.uint8) for own in zip(*instants, strict=True)]
    return counter(medians).count


def real(model, options):
    rows = [["site", "model", *KEYS, "median background"]]
    for data in options.data:
        (scene,), models = open_scenes(data), {"as given": model}
        for method in options.methods:
            config = load_adapt_config(overrides=options.set, method=method)
            adapted, declined = adapt(options.out / scene.name / method, [scene], model, config)
            models[method + " (declined)" * bool(declined)] = adapted
        for name, own in models.items():
            scores = evaluate(own, [scene], views=len(scene.views))
            rows.append([scene.name, name, *figures(scores), f"{on_the_median(own, scene):.2f}"])
    print(format_table(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["generated", "real"])
    parser.add_argument("data", nargs="*", help="labelled scene files, or datasets of one scene")
    parser.add_argument("--model", help="default: the bundled weights")
    parser.add_argument("--scenes", type=int, default=150)
    parser.add_argument("--views", type=int, nargs="*", default=[3, 5, 7, 11, 32])
    parser.add_argument("--methods", nargs="*", default=["auto", "drawn", "discriminator"])
    parser.add_argument("--set", nargs="+", default=[], help="adaptation's settings")
    parser.add_argument("--out", type=Path, default=Path("runs/card"))
    options = parser.parse_args()
    {"generated": generated, "real": real}[options.table](CVCS.load(options.model), options)
