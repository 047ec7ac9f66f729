"""Reruns the paper's ablations on generated scenes, and prints them beside its figures.

    python benchmarks/ablations.py --out DIR [--preset tiny] [--steps N] [--seeds 3] [--jobs N]
                                   [--tables modules selection noise views] [--set KEY=VALUE ...]

Each variant and seed is one training run under DIR, so the command resumes, and tables share runs.
"""

import argparse
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from cvcs_fast.engine import evaluate, load_config, train
from cvcs_fast.engine.corpus import open_corpus
from cvcs_fast.runtime.tables import format_table


class Variant(NamedTuple):
    selection: str = "none"
    noise: str = "none"
    dropout: float = 0
    mvms: bool = False


BACKBONE, FULL = Variant(), Variant("conv1", "D")
NOISE_MAE = {"A": 19.91, "B": 9.64, "C": 9.42, "D": 7.94, "E": 8.57, "F": 8.48, "G": 8.54}
VIEWS_MAE = {3: 7.24, 5: 7.22, 7: 7.07, 9: 7.04, 11: 7.00}

# Each row: its name, the variant, the views that it is tested with, and the paper's MAE and NAE.
TABLES = {
    "modules": [
        ("backbone", BACKBONE, 5, 14.13, 0.115),
        ("+ MVMS", Variant(mvms=True), 5, 9.30, 0.080),
        ("+ selection", Variant("conv1"), 5, 8.63, 0.074),
        ("+ noise view", Variant(noise="D"), 5, 7.94, 0.069),
        ("full model", FULL, 5, 7.22, 0.062),
    ],
    "selection": [
        (name, Variant(name), 5, mae, None)
        for name, mae in {"none": 14.13, "raw": 10.77, "conv1": 8.63, "conv3": 8.15}.items()
    ],
    "noise": [
        ("dropout", Variant(dropout=0.5), 5, 13.16, None),
        *((name, Variant(noise=name), 5, mae, None) for name, mae in NOISE_MAE.items()),
    ],
    "views": [(f"{views} views", FULL, views, mae, None) for views, mae in VIEWS_MAE.items()],
}
# The paper's model and views, whatever the preset has.
AS_IN_THE_PAPER = "model={normalise: sum, heights: []}", "views=5"


def score(options, threads, variant, seed, view_counts):
    """Trains one variant, or finds it trained. Returns its scores for each number of views."""
    torch.set_num_threads(threads)
    steps = {"steps": options.steps} if options.steps else {}
    enough_cameras = [] if options.preset == "paper" else ["generator.cameras=[12, 16]"]
    overrides = [*AS_IN_THE_PAPER, *enough_cameras, *options.set]
    config = load_config(
        options.preset, None, overrides, model=variant._asdict(), seed=seed, **steps
    )
    name = "-".join(f"{key}_{value}" for key, value in variant._asdict().items())
    untested = config.model_copy(update={"run": config.run.model_copy(update={"test_frames": 0})})
    model = train(options.out / f"{name}-seed_{seed}", untested).model
    scenes = open_corpus(None, config).held_out()
    protocol = {"draws": options.draws, "device": config.run.device, "workers": config.run.workers}
    return {views: evaluate(model, scenes, views=views, **protocol) for views in view_counts}


def spread(values, digits):
    deviation = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{deviation}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--out", required=True, type=Path)
    add("--preset", default="tiny")
    add("--steps", type=int, help="of each run; default: the preset's")
    add("--seeds", type=int, default=3)
    add("--draws", type=int, default=2, help="of views, for each test frame")
    add("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    add("--jobs", type=int, default=1, help="runs at a time")
    add("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()

    view_counts = {}
    for _, variant, views, *_ in (row for table in options.tables for row in TABLES[table]):
        view_counts.setdefault(variant, set()).add(views)
    run = partial(score, options, max(torch.get_num_threads() // options.jobs, 1))
    jobs = [(v, seed, counts) for seed in range(options.seeds) for v, counts in view_counts.items()]
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        futures = {pool.submit(run, *job): job[:2] for job in jobs}
        try:
            results = {futures[future]: future.result() for future in as_completed(futures)}
        except BaseException:
            for worker in multiprocessing.active_children():  # or they would go on to the next run
                worker.kill()
            raise

    for table in options.tables:
        rows = [[table, "MAE", "NAE", "paper's MAE", "paper's NAE"]]
        for name, variant, views, mae, nae in TABLES[table]:
            scores = [results[variant, seed][views] for seed in range(options.seeds)]
            ours = spread([s["mae"] for s in scores], 2), spread([s["nae"] for s in scores], 3)
            rows.append([name, *ours, f"{mae:.2f}", f"{nae:.3f}" if nae else "-"])
        print(f"\n{format_table(rows)}")
    print(
        "\nMean count: {mean_count:.1f}; MAE of a constant: {constant_mae:.2f}".format(**scores[0])
    )


if __name__ == "__main__":
    main()
