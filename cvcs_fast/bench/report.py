"""What ran, and how fast, as text."""

import platform
from collections.abc import Sequence
from statistics import geometric_mean

import torch

from ..runtime.tables import format_table
from .compare import Row


def default_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type == "cuda" else torch.float32


def default_workloads(device: torch.device) -> list[str]:
    """On the CPU, the peers need minutes and tens of gigabytes for the two largest."""
    return ["small", "cvcs"] + (["plaza", "venue"] if device.type == "cuda" else [])


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        major, minor = torch.cuda.get_device_capability(device)
        return f"{torch.cuda.get_device_name(device)}, sm_{major}{minor}"
    capability = torch.backends.cpu.get_cpu_capability()
    return f"{platform.machine()}, {capability}, {torch.get_num_threads()} threads"


def format_rows(rows: Sequence[Row]) -> str:
    """A Markdown table, then the geometric means over the workloads."""
    header = "workload|backend|pass|ms|peer ms|speed-up|× floor|MB|peer MB|error|best peer"
    table = [header.split("|")] + [
        [
            row.workload,
            row.backend,
            row.passes,
            f"{row.ms:.3g}" if row.ms < 100 else f"{row.ms:.0f}",
            f"{row.speedup * row.ms:.{3 if row.ms < 1 else 1}f}",
            f"{row.speedup:.1f}×",
            f"{row.ms / row.floor_ms:.1f}",
            f"{row.peak_mb:.0f}",
            f"{min(row.peer_mb.values()):.0f}",
            f"{row.error:.0e}",
            row.best_peer,
        ]
        for row in rows
    ]
    lines = [format_table(table), ""]
    for backend, passes in dict.fromkeys((row.backend, row.passes) for row in rows):
        group = [row for row in rows if (row.backend, row.passes) == (backend, passes)]
        speedup = geometric_mean(row.speedup for row in group)
        saving = geometric_mean(min(row.peer_mb.values()) / row.peak_mb for row in group)
        lines.append(
            f"{backend}, {passes}, geometric mean: {speedup:.1f}× the best peer's speed, "
            f"1/{saving:.1f} of the leanest peer's memory"
        )
    return "\n".join(lines)
