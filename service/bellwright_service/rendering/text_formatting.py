"""Formatting of labels and numbers, shared by text output, charts and the command."""

from decimal import ROUND_CEILING, Context
from math import floor, log10

import numpy as np

from bellwright.core.arrays import FloatArray

TRAPPED = "trapped"
# Captions and charts truncate a longer label, so that it cannot widen the image.
MAX_LABEL_LENGTH = 40
# The same for the text of several variables, such as "stock=[3, 1], level=2".
MAX_COMBINATION_LENGTH = 80
# Fixed-point notation may take this many digits beyond the significant ones; scientific notation is shorter after that.
_MAX_EXTRA_DIGITS = 3


def escape_label(label: object, max_length: int | None = None) -> str:
    """Return `label` truncated to `max_length`, with control characters escaped: terminals and SVG interpret them."""
    text = str(label)
    if max_length and len(text) > max_length:
        text = f"{text[: max_length - 1]}…"
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_upper_bound(bound: float) -> str:
    """Format `bound` with two significant digits, rounded up so that it remains a bound."""
    return f"{float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(float(bound)))):g}"


def choose_number_format(values: FloatArray, digits: int, error_bound: float | None) -> str:
    """Return a format spec that keeps `digits` digits of the largest value, and two of the smallest.

    Values within `error_bound` of 0 are ignored.
    """
    magnitudes = np.abs(values[np.abs(values) > (error_bound or 0)])
    if not magnitudes.size:
        return f".{digits}g"
    max_exponent = floor(log10(magnitudes.max()))
    min_exponent = floor(log10(magnitudes.min()))
    decimals = max(digits - 1 - max_exponent, 1 - min_exponent, 0)
    return f".{decimals}f" if max(max_exponent, 0) + decimals <= digits + _MAX_EXTRA_DIGITS else f".{digits}g"


def format_numbers(numbers: FloatArray, format_spec: str = ".6g", nan_text: str = TRAPPED) -> list[str]:
    # One call for all numbers is twice as fast as one for each. It has no option to drop the sign of a zero.
    zero = format(0.0, format_spec)
    strings = (f"%{format_spec}\n" * len(numbers) % tuple(numbers.tolist())).replace(f"-{zero}\n", f"{zero}\n").split()
    for index in np.flatnonzero(np.isnan(numbers)).tolist():
        strings[index] = nan_text
    return strings
