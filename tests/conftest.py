import gc
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import emulator
import pytest
import torch

import cvcs_fast as cf
from cvcs_fast.ops.backends import LOADERS
from cvcs_fast.ops.backends.cpu import CpuKernels
from cvcs_fast.ops.backends.native import load_extension

GPU = torch.cuda.is_available()
if not GPU:
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_configure(config):
    if getattr(config.option, "numprocesses", None):  # the workers and their children inherit these
        os.environ["OMP_NUM_THREADS"] = "1"
        # Or glibc gives freed tensors back, and they are faulted in again.
        os.environ["MALLOC_TRIM_THRESHOLD_"] = os.environ["MALLOC_MMAP_THRESHOLD_"] = str(2**28)


def pytest_collection_finish():
    gc.freeze()  # the collector need not walk through torch's modules again and again


class Backend(NamedTuple):
    name: str
    device: str


@pytest.fixture(scope="session")
def emulated_cuda(pytestconfig, tmp_path_factory):
    cache = getattr(pytestconfig, "cache", None)
    return emulator.build(cache.mkdir("emulator") if cache else tmp_path_factory.mktemp("emulator"))


@pytest.fixture(scope="session")
def quick_interpreter():
    """Spares Triton's interpreter two chores that take most of its time and change no result."""
    interpreter = pytest.importorskip("triton.runtime.interpreter")
    builder, patch, patched = interpreter.interpreter_builder, interpreter._patch_lang, set()
    launch = interpreter.GridExecutor.__call__

    def patch_once(function):  # not again for each call of a device function
        if function.__module__ not in patched:
            patched.add(function.__module__)
            return patch(function)

    def launch_afresh(*arguments, **keywords):
        patched.clear()
        return launch(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as changes:
        # Outside debug mode, these checks are worked out and then never looked at.
        changes.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))
        changes.setattr(interpreter, "_patch_lang", patch_once)
        changes.setattr(interpreter.GridExecutor, "__call__", launch_afresh)
        yield


@pytest.fixture(params=["cpu", "cpu-avx2", "cpu-baseline", "cuda", "triton", "reference"])
def backend(request, monkeypatch):
    """Every backend. With no GPU, CUDA runs on our emulator and Triton in its interpreter."""
    name = request.param
    if name.startswith("cpu-"):
        extension, instruction_set = load_extension(), name.removeprefix("cpu-")
        if instruction_set not in extension.cpu:
            pytest.skip(f"this processor has no {instruction_set}")
        monkeypatch.setitem(LOADERS, name, lambda device: CpuKernels(extension, instruction_set))
    elif name == "cuda" and not GPU:
        kernels, name = request.getfixturevalue("emulated_cuda"), "cuda-emulated"
        monkeypatch.setitem(LOADERS, name, lambda device: kernels)
    elif name == "cuda" and load_extension().cuda is None:
        pytest.skip("built without nvcc")
    elif name == "triton":
        request.getfixturevalue("quick_interpreter")
    return Backend(name, "cuda" if GPU and name in ("cuda", "triton") else "cpu")


@pytest.fixture(scope="session")
def datasets():
    """Samples of public datasets, which may not be redistributed with this project."""
    default = Path(__file__).parents[2] / "shared" / "datasets"
    folder = Path(os.environ.get("CVCS_FAST_DATASETS", default))
    if not folder.is_dir():
        pytest.skip("no dataset samples; set CVCS_FAST_DATASETS to their folder")
    return folder


@pytest.fixture(scope="session")
def pets(datasets):
    files = sorted((datasets / "PETS2009" / "Calibration").glob("View_*.xml"))
    return cf.Cameras.stack([cf.read_tsai_calibration(file) for file in files])
