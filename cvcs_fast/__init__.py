"""Fused ground-plane projection, camera selection and view pooling for multi-view models."""

import importlib
import sys
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Torch takes a second to import, which `cvcs-fast --help` should not wait for.
if TYPE_CHECKING or "torch" in sys.modules:
    from ._public import *  # noqa: F403
    from ._public import __all__ as __all__
else:

    def __getattr__(name: str) -> object:
        public = importlib.import_module("._public", __name__)
        globals().update({own: getattr(public, own) for own in ("__all__", *public.__all__)})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        __getattr__("__all__")
        return sorted(globals())
