"""The CVCS crowd counter (Zhang, Lin and Chan, CVPR 2021) and its variants."""

from .config import ModelConfig
from .cvcs import CVCS

__all__ = ["CVCS", "ModelConfig"]
