"""`fuse_views` on each workload and backend, beside its peers and the memory floor."""

import dataclasses

import pytest
import torch

import cvcs_fast as cf
from cvcs_fast.bench import report
from cvcs_fast.bench.compare import PASSES, compare, ours, run_passes
from cvcs_fast.bench.measure import flush_caches
from cvcs_fast.bench.workloads import WORKLOADS


@pytest.fixture(scope="module")
def rows(workload, device, reported_rows):
    backends = cf.available_backends(device)[:-1]
    rows = compare(workload, backends, device, report.default_dtype(device), report=print)
    reported_rows.extend(rows)
    return {(row.backend, row.passes): row for row in rows}


@pytest.mark.parametrize("backend", ["cuda", "triton", "cpu"])
@pytest.mark.parametrize("passes", PASSES)
def test_fuse_views(benchmark, rows, workload, device, backend, passes):
    if (backend, passes) not in rows:
        pytest.skip(f"{backend} cannot run on {device}")
    row = rows[backend, passes]
    benchmark.group = f"{workload}, {passes}"
    benchmark.extra_info.update(
        dataclasses.asdict(row),
        ratio_to_best_peer=row.speedup,
        ratio_to_floor=row.ms / row.floor_ms,
    )
    inputs = WORKLOADS[workload].inputs(device, report.default_dtype(device), channels_last=True)
    contender, synchronize = ours(inputs, backend), torch.get_device_module(device).synchronize

    def cool():
        flush_caches(device)
        synchronize(device)

    def run():  # wall time, so on a GPU a little more than the row's time between events
        run_passes(contender, passes)
        synchronize(device)

    benchmark.pedantic(run, setup=cool, rounds=20, warmup_rounds=1)
