"""Layers hold settings only. Cameras and grid come with each call, out of reach of `.half()`."""

from torch import Tensor, nn

from ..geometry import Cameras, GroundGrid
from ..ops import fuse_views, project_views, selection_weights
from ..ops.backends import check_backend_name
from ..ops.problem import check_reduce


class _Layer(nn.Module):
    def __init__(self, *, backend: str = "auto") -> None:
        super().__init__()
        check_backend_name(backend)
        self.backend = backend

    def extra_repr(self) -> str:
        return f"backend={self.backend!r}"


class ViewFusion(_Layer):
    """`fuse_views` as a module: [B, V, C, H, W] to [B, (P,) C, h, w]."""

    def __init__(self, reduce: str = "max", *, backend: str = "auto") -> None:
        super().__init__(backend=backend)
        check_reduce(reduce)
        self.reduce = reduce

    def forward(
        self,
        features: Tensor,
        cameras: Cameras,
        grid: GroundGrid,
        *,
        scores: Tensor | None = None,
        weights: Tensor | None = None,
        view_mask: Tensor | None = None,
        noise_views: int = 0,
    ) -> Tensor:
        return fuse_views(
            features,
            cameras,
            grid,
            scores=scores,
            weights=weights,
            view_mask=view_mask,
            noise_views=noise_views,
            reduce=self.reduce,
            backend=self.backend,
        )

    def extra_repr(self) -> str:
        return f"reduce={self.reduce!r}, {super().extra_repr()}"


class GroundProjection(_Layer):
    """`project_views` as a module: [B, V, C, H, W] to [B, (P,) V, C, h, w]."""

    def forward(
        self,
        features: Tensor,
        cameras: Cameras,
        grid: GroundGrid,
        *,
        view_mask: Tensor | None = None,
    ) -> Tensor:
        return project_views(features, cameras, grid, view_mask=view_mask, backend=self.backend)


class CameraSelection(_Layer):
    """`selection_weights` as a module: [B, V, H, W] to [B, (P,) V, h, w]."""

    def forward(
        self,
        scores: Tensor,
        cameras: Cameras,
        grid: GroundGrid,
        *,
        view_mask: Tensor | None = None,
    ) -> Tensor:
        return selection_weights(scores, cameras, grid, view_mask=view_mask, backend=self.backend)
