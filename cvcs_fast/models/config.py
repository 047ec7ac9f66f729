"""The settings that make a model. The defaults are the paper's full model."""

from dataclasses import dataclass
from typing import Literal, get_args

from ..geometry.arrays import as_size
from ..ops.problem import MAX_VIEWS
from ..runtime.errors import check_choice

Selection = Literal["none", "raw", "conv1", "conv3"]
Noise = Literal["none", "A", "B", "C", "D", "E", "F", "G"]
Normalise = Literal["sum", "max"]

SMALLEST_SIDE = 16  # pixels: the quarter-size picture of MVMS is pooled twice more


@dataclass(frozen=True)
class ModelConfig:
    selection: Selection = "conv1"
    noise: Noise = "D"
    dropout: float = 0  # after convolutions 2 and 4: the paper's baseline for the noise view
    mvms: bool = False  # the image pyramid: the paper's baseline for selection
    width: float = 1  # scales the decoder's channels
    extractor_width: float = 1  # below 1, VGG-16's weights are narrowed to fit
    heights: tuple[float, ...] = ()  # metres to project at; by default, the grid's own plane
    normalise: Normalise = "sum"  # of a cell's view weights: which of the two is 1
    perspective: bool = False  # tells the extractor how large people are at each pixel
    context: int = 0  # halvings of the extractor's map that widen its view
    dilation: int = 1  # of the decoder's convolutions 2 to 4
    positive: bool = False  # a softplus on the density, which is then trained by a Poisson loss
    haze: float = 0  # people per cell below which the density fades out, except in training
    nearest: int = 0  # if not 0, only this many views weigh anything at a cell
    # What it is trained for. Commands follow these; the model itself takes any.
    image_size: tuple[int, int] = (360, 640)
    cell: float = 0.5  # metres
    sigma: float = 2  # cells: the spread of one person in the density

    def __post_init__(self) -> None:
        for name, choices in ("selection", Selection), ("noise", Noise), ("normalise", Normalise):
            check_choice(name, getattr(self, name), get_args(choices))
        for name, most in ("width", 8), ("extractor_width", 8), ("cell", 100), ("sigma", 100):
            if not 0 < (value := getattr(self, name)) <= most:
                raise ValueError(f"{name} must be above 0 and at most {most}, got {value!r}")
        for name, least, most in ("context", 0, 6), ("dilation", 1, 8), ("nearest", 0, MAX_VIEWS):
            if not isinstance(value := getattr(self, name), int) or not least <= value <= most:
                raise ValueError(
                    f"{name} must be a whole number from {least} to {most}, got {value!r}"
                )
        for name in "dropout", "haze":
            if not 0 <= (value := getattr(self, name)) < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, got {value!r}")
        heights, size = tuple(map(float, self.heights)), as_size("image_size", self.image_size)
        if len(heights) > 16 or not all(abs(height) <= 10 for height in heights):
            raise ValueError(f"heights must be at most 16 numbers within ±10 m, got {heights}")
        if len(set(heights)) < len(heights):
            raise ValueError(f"heights must differ (is a comma a decimal mark?), got {heights}")
        if min(size) < SMALLEST_SIDE:
            raise ValueError(f"image_size must have sides of {SMALLEST_SIDE} or more, got {size}")
        object.__setattr__(self, "heights", heights)
        object.__setattr__(self, "image_size", size)

    @property
    def levels(self) -> int:
        """How many planes each patch of ground is projected at."""
        return max(len(self.heights), 1)
