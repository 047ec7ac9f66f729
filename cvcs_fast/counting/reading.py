"""Decoding a scene's frames ahead of the model, in threads."""

import itertools
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from ..data import Scene, UnreadableFrame
from ..data.scene import Image
from ..runtime.devices import usable_cores

_AHEAD = 2  # instants


class Read(NamedTuple):
    frame: int
    pictures: list[Image | None]  # for each view
    faults: dict[int, str]  # why those that are None could not be read


def read_ahead(
    scene: Scene, frames: Sequence[int], sizes: Sequence[tuple[int, int]]
) -> Generator[Read]:
    """Each view keeps to one thread, so that its video is read in order and never has to seek."""
    threads = [ThreadPoolExecutor(1) for _ in range(min(len(sizes), usable_cores()))]

    def read(frame: int, view: int) -> Image | str:
        try:
            scene.camera(frame, view)
            return scene.source.image(frame, view, sizes[view])
        except UnreadableFrame as error:
            return str(error)

    def ask(frame: int) -> tuple[int, list[Future[Image | str]]]:
        turns = zip(range(len(sizes)), itertools.cycle(threads))
        return frame, [thread.submit(read, frame, view) for view, thread in turns]

    try:
        asked = map(ask, frames)
        waiting = deque(itertools.islice(asked, _AHEAD))
        while waiting:
            frame, futures = waiting.popleft()
            results = [future.result() for future in futures]
            waiting.extend(itertools.islice(asked, 1))
            faults = {view: own for view, own in enumerate(results) if isinstance(own, str)}
            yield Read(frame, [None if isinstance(own, str) else own for own in results], faults)
    finally:
        for thread in threads:
            thread.shutdown(cancel_futures=True)
