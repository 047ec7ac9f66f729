"""Training and evaluation, in one process or under `torchrun`."""

from .config import TrainConfig, load_config
from .evaluation import evaluate
from .interrupts import Interrupted
from .training import train

__all__ = ["Interrupted", "TrainConfig", "evaluate", "load_config", "train"]
