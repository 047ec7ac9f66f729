"""Which backends can run where, and the choice between them."""

import functools
import warnings
from collections.abc import Callable

import torch

from ...runtime.errors import check_choice
from .cpu import load_cpu
from .cuda import load_cuda
from .kernels import BackendUnavailable, Kernels


def _load_triton(device: torch.device) -> Kernels:
    try:
        from .triton import load_triton
    except ImportError as error:
        raise BackendUnavailable(f"Triton does not import: {error}") from error
    return load_triton(device)


# The tuned backends, best first. Each loader gives kernels for a device, or says why it cannot.
LOADERS: dict[str, Callable[[torch.device], Kernels]] = {
    "cuda": load_cuda,
    "cpu": load_cpu,
    "triton": _load_triton,
}


@functools.cache
def _load(name: str, device: torch.device) -> Kernels | str:
    if device.type == "cuda" and not torch.cuda.is_available():
        return "torch finds no GPU"
    try:
        return LOADERS[name](device)
    except BackendUnavailable as error:
        return str(error)


def why_unavailable(name: str, device: torch.device) -> str | None:
    loaded = _load(name, device)
    return loaded if isinstance(loaded, str) else None


def kernels_for(name: str, device: torch.device) -> Kernels:
    loaded = _load(name, device) if name in LOADERS else "it has no kernels"
    if isinstance(loaded, str):
        raise BackendUnavailable(f"backend {name!r} cannot run on {device}: {loaded}")
    return loaded


def available_backends(device: torch.device | str | int = "cpu") -> list[str]:
    """The names of the backends that can run on `device`, best first."""
    device = torch.device(device)
    return [name for name in LOADERS if why_unavailable(name, device) is None] + ["reference"]


def check_backend_name(name: str) -> None:
    check_choice("backend", name, ("auto", *LOADERS, "reference"))


def resolve_backend(name: str, device: torch.device) -> str:
    check_backend_name(name)
    if name == "reference":
        return name
    if name != "auto":
        kernels_for(name, device)
        return name
    if device.type == "meta":  # only shapes are wanted, which costs the same everywhere
        return "reference"
    for tuned in LOADERS:
        if why_unavailable(tuned, device) is None:
            return tuned
    reason = "; ".join(f"{tuned}: {why_unavailable(tuned, device)}" for tuned in LOADERS)
    message = f"cvcs_fast is using its slow reference backend on {device} ({reason})"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return "reference"


def choose_backend(name: str, device: torch.device) -> str:
    """The backend to run: `name`, or for "auto" the best one, with a warning if that is slow."""
    if torch.compiler.is_dynamo_compiling():
        from .traced import resolve_backend_while_tracing

        return resolve_backend_while_tracing(name, device)
    return resolve_backend(name, device)
