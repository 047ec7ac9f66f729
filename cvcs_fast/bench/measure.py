"""Time, peak memory and copy bandwidth of a device."""

import functools
import itertools
import os
import random
import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

_FLUSH_BYTES = 256 * 2**20  # more than any last-level cache that we measure on


@functools.cache
def _flush_buffer(device: torch.device) -> Tensor:
    return torch.zeros(_FLUSH_BYTES // 4, device=device)


def flush_caches(device: torch.device) -> None:
    _flush_buffer(device).add_(1)


def _time_once(run: Callable[[], object], device: torch.device) -> float:
    flush_caches(device)
    if device.type != "cuda":
        begin = time.perf_counter()
        run()
        return (time.perf_counter() - begin) * 1e3
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    stream = torch.cuda.current_stream(device)
    start.record(stream)
    run()
    end.record(stream)
    end.synchronize()
    return start.elapsed_time(end)


def median_ms(run: Callable[[], object], device: torch.device, seconds: float = 1.0) -> float:
    """The median of at least five runs from cold caches, and of as many as fit in `seconds`."""
    run()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        times.append(_time_once(run, device))
    return statistics.median(times)


def in_turns(
    runs: Sequence[Callable[[], object]], device: torch.device, seconds: float, turns: int = 1
) -> list[float]:
    """The median ms of each run, from warm caches. Shuffled turns share out the machine's moods."""
    synchronize = torch.get_device_module(device).synchronize
    times: list[list[float]] = [[] for _ in runs]
    deadline = time.perf_counter() + seconds
    while len(times[0]) < turns or time.perf_counter() < deadline:
        for index in random.sample(range(len(runs)), len(runs)):
            start = time.perf_counter()
            runs[index]()
            synchronize(device)
            times[index].append(time.perf_counter() - start)
    return [1e3 * statistics.median(own) for own in times]


def peak_bytes(run: Callable[[], object], device: torch.device) -> int:
    """The most that torch has allocated during `run`, results included, beyond what it had."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        run()
        return torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True) as trace:
        run()
    assert trace.profiler is not None
    assert trace.profiler.kineto_results is not None
    events = [
        event for event in trace.profiler.kineto_results.events() if event.name() == "[memory]"
    ]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate((event.nbytes() for event in events), initial=0))


@functools.cache
def bytes_per_ms(device: torch.device) -> float:
    """The bandwidth of a large copy, counting bytes read and bytes written."""
    source = torch.ones(_FLUSH_BYTES // 4, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / median_ms(lambda: target.copy_(source), device, 0.3)
