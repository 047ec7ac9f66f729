"""Training, adaptation and evaluation, in one process or under `torchrun`."""

from ..runtime.interrupts import Interrupted
from .adaptation import adapt
from .config import AdaptConfig, TrainConfig, load_adapt_config, load_config
from .evaluation import evaluate
from .training import train

__all__ = [
    "AdaptConfig",
    "Interrupted",
    "TrainConfig",
    "adapt",
    "evaluate",
    "load_adapt_config",
    "load_config",
    "train",
]
