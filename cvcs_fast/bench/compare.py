"""One workload on our backends and on every peer, with the results checked in the same run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from ..ops import fuse_views
from .measure import bytes_per_ms, median_ms, peak_bytes
from .peers import Contender, peers, plan_sampling, taps
from .workloads import WORKLOADS, Inputs

PASSES = ("forward", "forward+backward")
# Gradients get more room: a near-tie of the maximum can send one to another view.
_LIMITS = {"output": 1e-4, "gradient of features": 2e-3, "gradient of scores": 2e-3}


@dataclass(frozen=True)
class Row:
    workload: str
    backend: str
    passes: str
    ms: float
    floor_ms: float  # the bytes that must move, at the device's copy bandwidth
    peak_mb: float
    error: float  # the worst of the output's and the gradients' mean error over mean magnitude
    peer_ms: dict[str, float]
    peer_mb: dict[str, float]

    @property
    def best_peer(self) -> str:
        return min(self.peer_ms, key=self.peer_ms.__getitem__)

    @property
    def speedup(self) -> float:
        return self.peer_ms[self.best_peer] / self.ms


def ours(inputs: Inputs, backend: str) -> Contender:
    def fuse(features: Tensor, scores: Tensor) -> Tensor:
        return fuse_views(features, inputs.cameras, inputs.grid, scores=scores, backend=backend)

    return Contender(fuse, inputs)


def run_passes(contender: Contender, passes: str) -> tuple[Tensor, ...]:
    """The output and, after a backward pass, the gradients of the features and scores."""
    fuse, inputs = contender
    leaves = inputs.features, inputs.scores
    with torch.set_grad_enabled(passes != "forward"):
        out = fuse(*leaves)
    if passes == "forward":
        return (out,)
    return out.detach(), *torch.autograd.grad(out, leaves, inputs.grad)


def _compulsory_bytes(inputs: Inputs, passes: str) -> int:
    """The feature pixels that are sampled and the output; backward, also both their gradients."""
    sampling = plan_sampling(inputs.cameras, inputs.grid)
    *_, channels, height, width = inputs.features.shape
    pixels = torch.cat([at[sampling.seen] for at, _ in taps(sampling, height, width)]).unique()
    forward = len(pixels) * channels * inputs.features.element_size() + inputs.grad.nbytes
    return forward if passes == "forward" else forward + inputs.grad.nbytes + inputs.features.nbytes


def checked_error(
    name: str, results: Sequence[Tensor], expected: Sequence[Tensor], limits: dict[str, float]
) -> float:
    """The worst mean error over mean magnitude; raises if any is past its limit."""
    errors = []
    for (what, limit), got, wanted in zip(limits.items(), results, expected, strict=False):
        error = ((got.float() - wanted.float()).abs().mean() / wanted.float().abs().mean()).item()
        if not error < max(limit, torch.finfo(got.dtype).eps):
            raise RuntimeError(f"{name}: the {what} differs from plain PyTorch's by {error:.1e}")
        errors.append(error)
    return max(errors)


def compare(
    workload: str,
    backends: Iterable[str],
    device: torch.device,
    dtype: torch.dtype,
    *,
    channels_last: bool = True,
    compiled: bool = True,
    report: Callable[[str], object] = lambda message: None,
) -> list[Row]:
    """A row for each backend and each of PASSES. `report` hears of progress and of failed peers."""
    layouts = [WORKLOADS[workload].inputs(device, dtype, layout) for layout in (False, True)]
    rivals = peers(layouts[0], layouts[1], compiled)
    contenders = {name: ours(layouts[channels_last], name) for name in backends}
    rows = []
    for passes in PASSES:
        expected = run_passes(next(iter(rivals.values())), passes)
        errors, ms, mb = {}, {}, {}
        for name, contender in (contenders | rivals).items():
            report(f"{workload}, {passes}: {name}")
            run = partial(run_passes, contender, passes)
            try:
                errors[name] = checked_error(name, run(), expected, _LIMITS)
            except RuntimeError as error:  # no compiler, or out of memory
                if name in contenders:
                    raise
                report(f"left out: {str(error).splitlines()[0]}")
                continue
            ms[name], mb[name] = median_ms(run, device), peak_bytes(run, device) / 1e6

        floor_ms = _compulsory_bytes(layouts[0], passes) / bytes_per_ms(device)
        peer_ms, peer_mb = ({name: of[name] for name in rivals if name in of} for of in (ms, mb))
        rows += [
            Row(
                workload, name, passes, ms[name], floor_ms, mb[name], errors[name], peer_ms, peer_mb
            )
            for name in contenders
        ]
    return rows
