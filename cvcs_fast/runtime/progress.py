"""The progress bar."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(name: str, total: int, shown: bool, done: int = 0) -> Any:
    """On a terminal it moves. In a log it is written twice a minute, and not for short jobs."""
    pause = 0.2 if sys.stderr.isatty() else 30
    timing = {"mininterval": pause, "maxinterval": 2 * pause, "delay": pause}
    return tqdm(desc=name, total=total, initial=done, disable=not shown, leave=False, **timing)  # type: ignore[call-overload]
