"""Errors of one line that say where the fault lies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


def check_choice(name: str, value: str, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {allowed}, got {value!r}")


@contextmanager
def blaming(culprit: object, *others: type[Exception]) -> Iterator[None]:
    """Puts a file's or a field's name before any ValueError, OSError or error of `others`.

    A FileNotFoundError stays one, and the rest become a ValueError.
    """
    caught: tuple[type[Exception], ...] = (ValueError, OSError, *others)
    try:
        yield
    except caught as error:
        kind = FileNotFoundError if isinstance(error, FileNotFoundError) else ValueError
        raise kind(" ".join(f"{culprit}: {error}".splitlines())) from error
