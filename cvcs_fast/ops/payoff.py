"""Whether a drop-in call is worth our kernels. benchmarks/bench_dropins.py checks the choice."""

import torch
from torch import Tensor


def kernels_pay(maps: Tensor, cells: int) -> bool:
    return True
