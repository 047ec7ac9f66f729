"""Sizes that are refused before any memory is spent on them."""

MOST_PIXELS = 2**25
MOST_DRAWS = 1000  # of each frame


def require_few_pixels(size: tuple[int, int]) -> None:
    """Of the pictures (height, width) that a model is shown."""
    height, width = size
    if height * width > MOST_PIXELS:
        raise ValueError(
            f"the pictures' size must be at most {MOST_PIXELS:,} pixels, "
            f"got {width} wide by {height} high"
        )
