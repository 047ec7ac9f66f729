"""The folder of results, and what becomes of earlier ones."""

import logging
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

logger = logging.getLogger(__name__)
RESULTS = TABLE, PLOT, MEAN_MAP, BUSIEST_MAP, VIDEO = (
    "counts.csv",
    "counts.png",
    "heat_mean.png",
    "heat_busiest.png",
    "counts.mp4",
)


def require_no_results(folder: Path) -> None:
    if earlier := [name for name in RESULTS if (folder / name).exists()]:
        raise FileExistsError(
            f"{folder / earlier[0]} exists; name another folder, or pass --overwrite"
        )


@contextmanager
def replacing_results(
    folder: Path, overwrite: bool, has_counts: Callable[[], bool]
) -> Iterator[None]:
    """Sets earlier results aside until the new ones are whole, and puts them back if it fails
    with nothing to show."""
    if not overwrite:  # another run may have begun there since it was first checked
        require_no_results(folder)
    folder.mkdir(parents=True, exist_ok=True)
    earlier = [name for name in RESULTS if (folder / name).exists()]
    aside = folder / f"earlier_{uuid.uuid4().hex[:8]}"
    for name in earlier:
        aside.mkdir(exist_ok=True)
        (folder / name).rename(aside / name)
    try:
        yield
    except BaseException:
        if not has_counts():
            for name in RESULTS:
                (folder / name).unlink(missing_ok=True)
            for name in earlier:
                (aside / name).rename(folder / name)
            shutil.rmtree(aside, ignore_errors=True)
        elif earlier:
            logger.warning("The earlier results are kept in %s", aside)
        raise
    shutil.rmtree(aside, ignore_errors=True)
