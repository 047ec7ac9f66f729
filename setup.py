"""Builds the extension with CMake and Ninja; everything else is in pyproject.toml."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        target = Path(self.get_ext_fullpath(extension.name)).resolve()
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": target.parent,
            "CVCS_FAST_CUDA": os.environ.get("CVCS_FAST_CUDA", "ON"),
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
        }
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        source = Path(__file__).resolve().parent
        # A fresh folder each time: a CMake cache would remember pip's last, deleted, build tools.
        with tempfile.TemporaryDirectory() as build:
            subprocess.run(
                ["cmake", "-GNinja", "-S", source, "-B", build, *definitions], check=True
            )
            subprocess.run(["cmake", "--build", build], check=True)


setup(ext_modules=[Extension("cvcs_fast._C", sources=[])], cmdclass={"build_ext": CMakeBuild})
