"""The ground grid, the area, zones and people, drawn into any picture of the world."""

import math
from collections.abc import Callable, Iterable

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..area import Area
from ..scene import Image

Colour = tuple[int, int, int]
Projection = Callable[[Tensor], tuple[Tensor, Tensor]]  # as `Cameras.project`

GRID, AREA, ZONE = (0, 230, 230), (255, 220, 0), (255, 90, 255)
SEEN, UNSEEN = (60, 255, 60), (255, 60, 60)
WHITE, BLACK = (255, 255, 255), (0, 0, 0)
_SHIFT = 4  # fractional bits of the coordinates that OpenCV draws at


def grid_spacing(area: Area) -> float:
    """1, 2 or 5 metres times a power of ten, for at most 30 lines along the longer side."""
    least = max(area.extent) / 30
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= least)


def _fixed(pixels: Tensor) -> np.ndarray:
    return (pixels.numpy() * 2**_SHIFT).round().astype(np.int32)


def _draw_lines(
    picture: Image, project: Projection, ends: Tensor, colour: Colour, width: int, steps: int = 400
) -> None:
    """The visible parts of straight world lines [N, 2, 3], bent as the lens bends them."""
    along = torch.linspace(0, 1, steps, dtype=torch.float64)[:, None]
    pixels, seen = project(torch.lerp(ends[:, :1], ends[:, 1:], along))
    runs = []
    for line, visible in zip(pixels, seen, strict=True):
        edges = F.pad(visible.int(), (1, 1)).diff().nonzero().view(-1, 2)
        runs += [_fixed(line[start:end]) for start, end in edges.tolist()]
    cv2.polylines(picture, runs, False, colour, width, cv2.LINE_AA, _SHIFT)


def _sides(polygon: Tensor) -> Tensor:
    return F.pad(torch.stack([polygon, polygon.roll(1, 0)], 1), (0, 1))


def draw_ground(picture: Image, project: Projection, area: Area, zones: Iterable[Tensor]) -> None:
    spacing, (left, bottom, right, top) = grid_spacing(area), area

    def multiples(low: float, high: float) -> list[float]:
        return [
            n * spacing for n in range(math.ceil(low / spacing), math.floor(high / spacing) + 1)
        ]

    lines = [[(x, bottom, 0), (x, top, 0)] for x in multiples(left, right)]
    lines += [[(left, y, 0), (right, y, 0)] for y in multiples(bottom, top)]
    ruled = picture.copy()
    _draw_lines(ruled, project, torch.tensor(lines, dtype=torch.float64), GRID, 1)
    cv2.addWeighted(picture, 0.5, ruled, 0.5, 0, dst=picture)
    corners = [(left, bottom), (right, bottom), (right, top), (left, top)]
    _draw_lines(picture, project, _sides(torch.tensor(corners, dtype=torch.float64)), AREA, 2)
    for zone in zones:
        _draw_lines(picture, project, _sides(zone), ZONE, 2)


def draw_people(picture: Image, project: Projection, heads: Tensor, seen: Tensor) -> None:
    """A line from each person's feet to a ring on the head: green if `seen` [N], else red."""
    for colour, group in (UNSEEN, heads[~seen]), (SEEN, heads[seen]):
        figures = torch.stack([F.pad(group[:, :2], (0, 1)), group], 1)
        _draw_lines(picture, project, figures, colour, 1, steps=32)
        pixels, in_picture = project(group)
        for center in _fixed(pixels[in_picture]).tolist():
            cv2.circle(picture, center, 4 << _SHIFT, colour, 1, cv2.LINE_AA, _SHIFT)


def draw_text(picture: Image, text: str, x: int, y: int) -> None:
    """White on a black label, whose lower left corner is kept inside the picture."""
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.5
    (width, height), _ = cv2.getTextSize(text, *font, 1)
    x = min(max(x, 2), picture.shape[1] - width - 2)
    y = min(max(y, height + 2), picture.shape[0] - 5)
    cv2.rectangle(picture, (x - 2, y - height - 2), (x + width + 1, y + 4), BLACK, cv2.FILLED)
    cv2.putText(picture, text, (x, y), *font, WHITE, 1, cv2.LINE_AA)
