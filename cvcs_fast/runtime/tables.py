"""Tables for people to read."""

from collections.abc import Sequence


def format_table(table: Sequence[Sequence[str]]) -> str:
    """In Markdown; the first row is the header."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
