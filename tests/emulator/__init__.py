"""Builds csrc/cuda for the CPU, on the emulator in this folder."""

import hashlib
import importlib.util
import os
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pybind11
from filelock import FileLock

from cvcs_fast.ops.backends.cuda import CudaKernels

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"


class EmulatedKernels(CudaKernels):
    def launch(self):
        return 0, 0


def build(folder):
    """The kernels, compiled into `folder` unless this very source already was."""
    flags = ["-std=c++17", "-O1", "-fPIC", "-fno-strict-aliasing", '-DCVCS_CUDA_BUILD="emulator"']
    flags.append("-U_FORTIFY_SOURCE")  # which forbids jumps between stacks
    flags += shlex.split(os.environ.get("CXXFLAGS", ""))
    flags += [f"-I{path}" for path in (HERE, CSRC, pybind11.get_include())]
    flags.append(f"-I{sysconfig.get_path('include')}")
    digest = hashlib.sha256(repr(flags).encode())
    for file in sorted([*CSRC.rglob("*.*"), *HERE.glob("*.*")]):
        digest.update(file.read_bytes())

    library = folder / f"{digest.hexdigest()[:16]}.so"
    with FileLock(folder / "lock"):  # test processes share it
        if not library.exists():
            compiler = [os.environ.get("CXX", "c++"), *flags]
            sources = CSRC / "bindings.cpp", HERE / "emulator.cpp"
            objects = [folder / f"{source.stem}.o" for source in sources]
            jobs = [
                subprocess.Popen([*compiler, "-c", source, "-o", target])
                for source, target in zip(sources, objects, strict=True)
            ]
            assert [job.wait() for job in jobs] == [0, 0], "the emulator does not compile"
            subprocess.run([*compiler, "-shared", *objects, "-o", library], check=True)

    spec = importlib.util.spec_from_file_location("emulated._C", library)
    extension = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(extension)
    return EmulatedKernels(extension)
