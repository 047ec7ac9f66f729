"""Counting through a recorded scene, into a folder of results."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..data import Area, Scene, UnreadableFrame
from ..data.numbering import between, describe_numbers
from ..data.opening import open_scene
from ..geometry import Cameras
from ..runtime.files import File
from ..runtime.interrupts import Interrupted, Interrupts
from ..runtime.progress import progress_bar
from .counter import Counted, CrowdCounter
from .history import History
from .reading import Read, read_ahead
from .results import (
    BUSIEST_MAP,
    MEAN_MAP,
    PLOT,
    TABLE,
    VIDEO,
    replacing_results,
    require_no_results,
)
from .table import Table

_USUAL_FPS = 5  # of the video, where the footage's own rate is unknown


class Summary(NamedTuple):
    frames: int  # that were counted
    mean: float
    most: float
    busiest_frame: int
    left_out: dict[str, tuple[int, str]]  # by camera: in how many frames, and the first reason


def count_footage(
    scene: Scene | File,
    out: File,
    *,
    frames: tuple[int, int] | None = None,
    every: int = 1,
    video: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Summary:
    """Writes `counts.csv`, row by row, and then its pictures, even if it is interrupted.

    Args:
        frames: the first and the last to count; by default all.
        every: counts one frame in so many.
        video: also writes `counts.mp4`.
        options: of `CrowdCounter`.
    """
    scene, folder = scene if isinstance(scene, Scene) else open_scene(scene), Path(out)
    if every < 1:
        raise ValueError(f"every must be 1 or more, got {every}")
    if not (chosen := between(scene.frames, frames)[::every]):
        raise ValueError(
            f"{scene.name} has none of those frames, only {describe_numbers(scene.frames)}"
        )
    if not overwrite:
        require_no_results(folder)
    scene = _with_one_area(scene, chosen)
    counter = CrowdCounter.for_scene(scene, **options)
    history = History(len(chosen), len(counter.zones), counter.grid.shape)
    missed, reasons = Counter[int](), dict[int, str]()

    with (
        Interrupts() as interrupts,
        replacing_results(folder, overwrite, lambda: history.counted > 0),
        _writing(folder, counter, history, scene.fps, every, video) as write,
        closing(read_ahead(scene, chosen, counter.sizes)) as reads,
        progress_bar("counting", len(chosen), True) as bar,
    ):
        for read in reads:
            write(read, _count(scene, counter, read))
            missed.update(read.faults.keys())
            reasons = read.faults | reasons
            bar.update()
            if interrupts.received:
                raise Interrupted(f"stopped after frame {read.frame}; the results so far are kept")
        if history.busiest is None:
            blind = "the cameras that have a signal see none of the area"
            raise UnreadableFrame(f"no frame can be counted: {next(iter(reasons.values()), blind)}")

    left_out = {scene.views[view]: (missed[view], reasons[view]) for view in sorted(missed)}
    mean, (frame, busiest) = history.sums[:, 0].sum() / history.counted, history.busiest
    return Summary(history.counted, float(mean), busiest.count, frame, left_out)


@contextmanager
def _writing(
    folder: Path,
    counter: CrowdCounter,
    history: History,
    fps: float | None,
    every: int,
    video: bool,
) -> Iterator[Callable[[Read, Counted | None], None]]:
    """Gives the function that records a frame. The pictures are drawn however it ends."""
    film = None

    def write(read: Read, counted: Counted | None) -> None:
        table.add(read.frame, counted)
        history.add(read.frame, counted)
        if film:
            film.add(counter, read.frame, read.pictures, counted)

    try:
        with ExitStack() as stack:
            table = stack.enter_context(closing(Table(folder / TABLE, counter.zones, fps)))
            if video:
                from .film import Film  # Matplotlib is slow to import

                rate = fps / every if fps else _USUAL_FPS
                film = stack.enter_context(closing(Film(folder / VIDEO, rate)))
            yield write
    except BaseException:
        with suppress(OSError):  # which would hide that the counts are cut short
            _draw(folder, counter, history, fps)
        raise
    _draw(folder, counter, history, fps)
    if film:
        film.require_whole()


def _with_one_area(scene: Scene, frames: Sequence[int]) -> Scene:
    """A dataset whose area follows its crowd is counted on all that it takes in."""
    if scene.source.area(frames[0]) is None:
        return scene
    x_min, y_min, x_max, y_max = zip(
        *(scene.source.area(n) or scene.area for n in frames), strict=True
    )
    return dataclasses.replace(scene, area=Area(min(x_min), min(y_min), max(x_max), max(y_max)))


def _count(scene: Scene, counter: CrowdCounter, read: Read) -> Counted | None:
    if len(read.faults) == len(read.pictures):
        return None
    views = [view for view, picture in enumerate(read.pictures) if picture is not None]
    if scene.source.camera(read.frame, views[0]) is not None:  # calibrated anew for each frame
        cameras = [
            scene.camera(read.frame, n) if n in views else camera
            for n, camera in enumerate(scene.cameras)
        ]
        counter = counter.with_cameras(Cameras.stack(cameras))
    return counter(read.pictures)


def _draw(folder: Path, counter: CrowdCounter, history: History, fps: float | None) -> None:
    if history.busiest is None:
        return
    from . import plots

    plots.draw_counts(folder / PLOT, history, list(counter.zones), fps)
    mean = history.density_sum / history.times_seen.clamp_min(1)
    title = f"The mean of {history.counted:,} frames"
    plots.draw_heat_map(folder / MEAN_MAP, counter, mean, history.times_seen > 0, title)
    frame, busiest = history.busiest
    title = f"Frame {frame}, the busiest: {busiest.count:.1f} people"
    plots.draw_heat_map(folder / BUSIEST_MAP, counter, busiest.density, busiest.seen, title)
