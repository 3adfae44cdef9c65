"""Counts and lists in messages."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """`1 rank`, or `1,024 ranks`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(things: Sequence[object], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    more = f" and {len(things) - most:,} more" if len(things) > most else ""
    return ", ".join(map(str, things[:most])) + more
