"""An objective's optimiser: precision, accumulation, and gradients shared between ranks."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..data import Batch
from ..runtime.devices import precision_on
from .config import OptimizerConfig
from .objectives import Objective
from .world import World


class _ConvolutionMuon(torch.optim.Muon):
    """Muon for the hidden 3×3 convolutions of another optimiser, each seen as a matrix."""

    def __init__(self, other: torch.optim.Optimizer, config: OptimizerConfig) -> None:
        self.weights = [
            [w for w in group["params"] if w.shape[2:] == (3, 3) and min(w.shape[:2]) > 3]
            for group in other.param_groups
        ]
        # Views, since the weights are channels-last.
        groups = [
            {"params": [w.detach().movedim(1, -1).view(len(w), -1) for w in own]}
            for own in self.weights
        ]
        super().__init__(
            groups,
            momentum=config.momentum,
            weight_decay=config.weight_decay,
            adjust_lr_fn="match_rms_adamw",
        )

    def step_for(self, other: torch.optim.Optimizer) -> None:
        """At its learning rates. Takes the gradients away, so that it skips these weights."""
        for own, theirs, weights in zip(
            self.param_groups, other.param_groups, self.weights, strict=True
        ):
            own["lr"] = theirs["lr"]
            for matrix, weight in zip(own["params"], weights, strict=True):
                gradient, weight.grad = weight.grad, None
                matrix.grad = None if gradient is None else gradient.movedim(1, -1).flatten(1)
        self.step()


class Learner:
    def __init__(
        self,
        objective: Objective,
        extractor: nn.Module,
        config: OptimizerConfig,
        precision: str,
        world: World,
    ) -> None:
        self.objective, self.config, self.world = objective.to(world.device).train(), config, world
        self.shared = DistributedDataParallel(objective) if world.size > 1 else None
        self.dtype = precision_on(world.device, precision)
        self.scaler = torch.amp.GradScaler(world.device.type, enabled=self.dtype == torch.float16)

        early = set(extractor.parameters())
        rest = [parameter for parameter in objective.parameters() if parameter not in early]
        groups = [{"params": list(extractor.parameters())}, {"params": rest}]
        self.rates = config.lr if config.extractor_lr is None else config.extractor_lr, config.lr
        self.optimizer = (
            torch.optim.SGD(groups, momentum=config.momentum, weight_decay=config.weight_decay)
            if config.name == "sgd"
            else torch.optim.AdamW(
                groups, betas=(config.momentum, 0.999), weight_decay=config.weight_decay, fused=True
            )
        )
        self.muon = _ConvolutionMuon(self.optimizer, config) if config.name == "muon" else None

    def differentiate(self, passes: Sequence[tuple[Sequence[Batch], Sequence[int]]]) -> Tensor:
        """Leaves the mean gradient. Returns this rank's loss and count error, and its norm."""
        self.optimizer.zero_grad()
        device, totals = self.world.device.type, []
        for index, inputs in enumerate(passes):
            alone = index + 1 < len(passes)
            with self.shared.no_sync() if self.shared and alone else nullcontext():
                with torch.autocast(device, self.dtype, enabled=self.dtype != torch.float32):
                    loss, error = (self.shared or self.objective)(*inputs)
                self.scaler.scale(loss / len(passes)).backward()
            totals.append(torch.stack([loss.detach(), error]))
        self.scaler.unscale_(self.optimizer)
        gradients = [p.grad for p in self.objective.parameters() if p.grad is not None]
        norm = nn.utils.get_total_norm(gradients)
        if self.config.clip:
            nn.utils.clip_grads_with_norm_(self.objective.parameters(), self.config.clip, norm)
        return torch.cat([torch.stack(totals).mean(0), norm[None]])

    def update(self, rate: float, finite: bool) -> None:
        """Takes the step, at `rate` times the learning rates, unless it is not `finite`."""
        for group, full in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = full * rate
        if finite:
            if self.muon:
                self.muon.step_for(self.optimizer)
            self.optimizer.step()
        self.scaler.update()

    def state_dict(self) -> dict[str, Any]:
        parts = ["objective", "optimizer", "scaler"] + ["muon"] * bool(self.muon)
        return {name: getattr(self, name).state_dict() for name in parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.objective.load_state_dict(state["objective"])
        self.optimizer.load_state_dict(state["optimizer"])
        if self.muon:
            self.muon.load_state_dict(state["muon"])
        if state["scaler"]:  # empty if the run had another precision
            self.scaler.load_state_dict(state["scaler"])
