"""Pictures from above: the views blended on the ground, and how many cameras see each cell."""

import math

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...geometry import Cameras
from ...ops import project_views
from ..area import Area
from ..scene import Image
from .overlay import BLACK, WHITE, draw_text

_SIDE = 1000  # pixels along the longer side
_BACKGROUND = 40


class Plan:
    """A picture's worth of an area, with x to the right and y upwards."""

    def __init__(self, area: Area) -> None:
        # A long, thin area is widened, to leave room for labels.
        half = np.maximum(area.extent, 0.3 * max(area.extent)) / 2
        self.area = Area(*(area.center - half).tolist(), *(area.center + half).tolist())
        self.cell = max(area.extent) / _SIDE
        self.grid = self.area.grid(self.cell, z=0)

    def project(self, points: Tensor) -> tuple[Tensor, Tensor]:
        row, column = self.grid.to_cell(points[..., :2]).unbind(-1)
        pixels = torch.stack([column, self.grid.shape[0] - 1 - row], -1)
        inside = (pixels >= -1) & (pixels <= torch.tensor(self.grid.shape[::-1]))
        return pixels, inside.all(-1)

    def upright(self, cells: Tensor) -> Image:
        """Colours [h, w, 3] on its grid, as a picture."""
        return cells.flip(0).round().to(torch.uint8).contiguous().numpy()


class Blend:
    """The mean of views on the ground, gathered one at a time."""

    def __init__(self, area: Area) -> None:
        self.plan = Plan(area)
        self.sums = torch.zeros(*self.plan.grid.shape, 4)  # of colour, and of views

    def add(self, image: Image, camera: Cameras, mask: np.ndarray | None) -> None:
        colours = F.pad(torch.from_numpy(image).float(), (0, 1), value=1.0)
        if mask is not None:
            colours *= torch.from_numpy(mask)[..., None]
        on_ground = project_views(colours.movedim(-1, 0)[None, None], camera, self.plan.grid)
        self.sums += on_ground[0, 0].movedim(0, -1)

    def picture(self) -> Image:
        colour, views = self.sums.split(3, -1)
        return self.plan.upright(torch.where(views > 0.01, colour / views, _BACKGROUND))


def surroundings(area: Area, cameras: Cameras) -> Area:
    """The area and its cameras with a margin, but no more than its own length on any side."""
    low, high, length = np.array(area[:2]), np.array(area[2:]), max(area.extent)
    places = cameras.centers[:, :2].numpy().clip(low - length, high + length)
    low, high = np.minimum(low, places.min(0)), np.maximum(high, places.max(0))
    return Area(*(low - 0.08 * length).tolist(), *(high + 0.08 * length).tolist())


def coverage_picture(
    plan: Plan, area: Area, coverage: Tensor, cameras: Cameras, views: list[int]
) -> Image:
    """`coverage` [h, w] holds the number of cameras on even cells over `area`; -1 if uncounted."""
    most = max(int(coverage.max()), 1)
    ramp = np.linspace(40, 255, most).astype(np.uint8)[:, None]
    shades = cv2.applyColorMap(ramp, cv2.COLORMAP_VIRIDIS)[:, 0, ::-1].tolist()
    palette = torch.tensor([[_BACKGROUND] * 3, [150, 0, 0], *shades])

    points = plan.grid.points()[..., :2]
    fractions = ((points - points.new_tensor(area[:2])) / points.new_tensor(area.extent)).flip(-1)
    rows, columns = (fractions.clamp(0, 1 - 1e-9) * torch.tensor(coverage.shape)).long().unbind(-1)
    counts = torch.where(area.contains(points), coverage[rows, columns], -1)
    picture = plan.upright(palette[counts + 1])

    for place, count in enumerate(np.unique(np.linspace(0, most, 12).round().astype(int))):
        x, colour = 8 + 56 * place, palette[count + 1].tolist()
        cv2.rectangle(picture, (x, 6), (x + 16, 22), colour, cv2.FILLED)
        draw_text(picture, str(count), x + 21, 19)
    _mark_cameras(picture, plan, cameras, views)
    return picture


def _mark_cameras(picture: Image, plan: Plan, cameras: Cameras, views: list[int]) -> None:
    """A dot with the view's index, and a line the way it looks. Far ones are held at the edge."""
    pixels = plan.project(cameras.centers)[0].numpy().clip(6, np.array(picture.shape[1::-1]) - 7)
    for view, (x, y), ahead in zip(views, pixels, cameras.R[:, 2].tolist(), strict=True):
        dot, bearing = (round(x), round(y)), math.atan2(-ahead[1], ahead[0])
        cos, sin, reach = math.cos(bearing), math.sin(bearing), 36 * math.hypot(*ahead[:2])
        tip = round(x + reach * cos), round(y + reach * sin)
        for colour, width in (BLACK, 4), (WHITE, 2):
            cv2.line(picture, dot, tip, colour, width, cv2.LINE_AA)
            cv2.circle(picture, dot, 3 + width // 2, colour, cv2.FILLED, cv2.LINE_AA)
        draw_text(picture, str(view), round(x - 18 * cos - 5), round(y - 18 * sin + 5))
