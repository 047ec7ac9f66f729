"""Numbers on the command line that come in pairs."""

import re


def parse_range(name: str, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", text)):
        raise ValueError(f"--{name} must be a number or a range such as 4-12, got {text!r}")
    return int(match[1]), int(match[2] or match[1])


def parse_size(text: str | None) -> tuple[int, int] | None:
    """WIDTHxHEIGHT, as (height, width)."""
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)[xX×](\d+)", text)):
        raise ValueError(f"--size must be WIDTHxHEIGHT, such as 640x360, got {text!r}")
    return int(match[2]), int(match[1])
