"""What several commands print, and which process prints it."""

import os
from typing import Any

from ..runtime.tables import format_table


def leads() -> bool:
    """Under `torchrun`, only the first process prints."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"


def format_scores(scores: dict[str, Any], per_scene: bool) -> str:
    header = [
        "scene",
        "frames",
        "people",
        "MAE",
        "NAE",
        "RMSE",
        "GAME 1, 2, 3",
        "MAE of a constant",
        "of area alone",
    ]
    overall: dict[str, Any] = scores | {"name": "all"}
    rows = [
        [
            own["name"],
            f"{own['frames']:,}",
            f"{own['mean_count']:.1f}",
            f"{own['mae']:.2f}",
            "-" if own["nae"] is None else f"{own['nae']:.3f}",
            f"{own['rmse']:.2f}",
            ", ".join(f"{value:.1f}" for value in own["game"].values()),
            f"{own['constant_mae']:.2f}",
            f"{own['area_mae']:.2f}",
        ]
        for own in [*(scores["scenes"] if per_scene else []), overall]
    ]
    lost = scores["unreadable_samples"]
    return format_table([header, *rows]) + f"\n{lost:,} samples could not be read" * bool(lost)
