"""What the readers of calibration files share: units, numbers, and errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError

from ..runtime.errors import blaming
from ..runtime.files import File

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
MAX_FILE_BYTES = 16 * 2**20


@contextmanager
def reading(*files: File) -> Iterator[None]:
    """Names the files in any complaint about their content."""
    for file in files:
        if Path(file).stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{file}: larger than {MAX_FILE_BYTES >> 20} MiB; not a calibration")
    with blaming(", ".join(map(str, files)), TypeError, ParseError):
        try:
            yield
        except UnicodeDecodeError as error:
            raise ValueError(
                f"must be saved as UTF-8 text, in XML, YAML or JSON ({error})"
            ) from error


def metres_per(units: str) -> float:
    if units not in METRES_PER_UNIT:
        raise ValueError(f"units must be one of {list(METRES_PER_UNIT)}, got {units!r}")
    return METRES_PER_UNIT[units]


def parse_number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{name}: expected a number, got {text!r}") from None
