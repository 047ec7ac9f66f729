"""Every public function and layer beside eager PyTorch, the worst ratio first."""

import argparse
import csv
import dataclasses
import re
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from sweep_cases import FUNCTIONS, Inputs, settings
from tqdm import tqdm

from cvcs_fast.bench import report
from cvcs_fast.bench.compare import PASSES
from cvcs_fast.bench.measure import in_turns
from cvcs_fast.runtime.devices import choose_device
from cvcs_fast.runtime.tables import format_table

TARGET = 2


class Result(NamedTuple):
    function: str
    setting: str
    passes: str
    ms: float
    eager_ms: float
    agrees: bool

    @property
    def ratio(self):
        return self.eager_ms / self.ms


def is_close(got, wanted):
    slack = max(2e-3, 2 * torch.finfo(got.dtype).eps) if got.is_floating_point() else 0
    got, wanted = got.float(), wanted.float()
    return (got - wanted).abs() <= slack * (wanted.abs() + wanted.abs().nanmean())


def agree(setting, results, expected):
    """Whether all but a few values do. Those few lie on an image's border, or on a tie."""
    # Reflection also shows the rounding of coordinates that lie far outside the map.
    allowed = 0.05 if setting.padding == "reflection" else 0.01
    return all(
        got.shape == wanted.shape
        and (~is_close(got, wanted)).sum() <= 8 + allowed * wanted.count_nonzero()
        for got, wanted in zip(results, expected, strict=True)
    )


def both_passes(forward, leaves, grad):
    out = forward()
    return out, *torch.autograd.grad(out, leaves, grad)


def measure(setting, device, seed):
    ours, eager, leaves = FUNCTIONS[setting.function][0](Inputs(setting, device, seed))
    named = partial(Result, setting.function, str(setting))
    with torch.no_grad():
        outs = ours(), eager()
        yield named(PASSES[0], *timed((ours, eager), device), agree(setting, outs[:1], outs[1:]))
    if leaves:  # each gets the gradient in its own result's layout
        same = is_close(*outs).all(-3, keepdim=True)  # others may have sampled another pixel
        grads = outs[0].sin_().mul_(same), outs[1].copy_(outs[0])
        runs = [partial(both_passes, way, leaves, grads[n]) for n, way in enumerate((ours, eager))]
        right = agree(setting, runs[0](), runs[1]())
        yield named(PASSES[1], *timed(runs, device), right)


def checked(setting, device, seed):
    results = list(measure(setting, device, seed))
    if setting.mode == "nearest" and not all(own.agrees for own in results):
        # Of many views, rounding sends one or another to the next pixel. Not so in float64.
        exact = measure(dataclasses.replace(setting, dtype=torch.float64), device, seed)
        return [own._replace(agrees=next(exact).agrees) for own in results]
    return results


def timed(runs, device):
    ms = in_turns(runs, device, 0.05)
    return in_turns(runs, device, 0.15, 3) if ms[1] < 1.2 * TARGET * ms[0] else ms


def summary(results):
    table = [["function", "timings", "worst", "median", "best", f"under {TARGET}×"]]
    for function in FUNCTIONS:
        if ratios := [own.ratio for own in results if own.function == function]:
            figures = (f"{of(ratios):.1f}" for of in (min, statistics.median, max))
            misses = sum(ratio < TARGET for ratio in ratios)
            table.append([function, str(len(ratios)), *figures, str(misses)])
    return format_table(table)


def plot(file, results, title):
    from matplotlib.figure import Figure

    figure = Figure((8, 4.6), dpi=100, layout="constrained")
    axes, names = figure.subplots(), [n for n in FUNCTIONS if any(r[0] == n for r in results)]
    for passes, shift in zip(PASSES, (-0.16, 0.16), strict=True):
        own = [result for result in results if result.passes == passes]
        places = [names.index(result.function) + shift for result in own]
        axes.scatter([result.ratio for result in own], places, 12, alpha=0.6, label=passes)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axvline(TARGET, color="grey", linewidth=0.8, linestyle="--")
    axes.set(xscale="log", xlabel="speed-up on eager PyTorch", title=title)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(file)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("functions", nargs="*", default=list(FUNCTIONS), help="default: all")
    add("--device", type=choose_device, default=choose_device(None))
    add("--seed", type=int, default=0, help="of the inputs and of the random settings")
    add("--mixed", type=int, default=20, help="random settings for each function")
    add("--match", default="", metavar="REGEX", help="only settings like this")
    add("--worst", type=int, default=30, help="how many timings to print")
    add("--csv", type=Path, help="gets every timing")
    add("--plot", type=Path, help="a picture of them")
    options = parser.parse_args()

    chosen = [s for name in options.functions for s in settings(name, options.mixed, options.seed)]
    chosen = [setting for setting in chosen if re.search(options.match, str(setting))]
    results = []
    for setting in tqdm(chosen, disable=not sys.stderr.isatty()):
        results += checked(setting, options.device, options.seed)
    results.sort(key=lambda result: result.ratio)

    header = ["function", "setting", "pass", "ms", "eager ms", "ratio"]
    rows = [[*own[:3], *(f"{x:.4g}" for x in own[3:5]), f"{own.ratio:.2f}"] for own in results]
    title = f"{report.describe_device(options.device)}; torch {torch.__version__}"
    print(title, format_table([header, *rows[: options.worst]]), summary(results), sep="\n\n")
    if options.csv:
        with options.csv.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
    if options.plot:
        plot(options.plot, results, title)
    if wrong := [" ".join(own[:3]) for own in results if not own.agrees]:
        sys.exit("\n".join(["These differ from eager PyTorch:", *wrong]))


if __name__ == "__main__":
    main()
