"""Parsers for the values that several commands take."""

import argparse
import re


def image_size(text: str) -> tuple[int, int]:
    """Reads `N` or `HxW`."""
    if not (match := re.fullmatch(r"([1-9]\d*)(?:[xX]([1-9]\d*))?", text)):
        raise argparse.ArgumentTypeError(f"expected a size such as 64 or 48x64, not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def positive(text: str) -> int:
    """Reads a whole number above 0."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)
