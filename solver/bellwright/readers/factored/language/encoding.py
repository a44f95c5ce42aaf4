"""Maps values to their codes in a domain, with NaN for a value outside it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import EPSILON, BoolArray, FloatArray
from bellwright.core.space import Domain

# A real this near to a domain's value, as a fraction of the distance between values, is that value.
_SNAP_DISTANCE = 1e-9
# So is one within the rounding error of a few operations.
_SNAP_RELATIVE_ERROR = 4 * EPSILON


def mark_failures(values: FloatArray, is_valid: BoolArray) -> FloatArray:
    """Return `values` with NaN where `is_valid` is false."""
    return values if np.all(is_valid) else np.where(is_valid, values, np.nan)


class _SearchTable(NamedTuple):
    midpoints: FloatArray
    values: FloatArray
    tolerances: FloatArray
    codes: FloatArray


@dataclass(frozen=True, eq=False)
class Encoder:
    """The encoding of one domain."""

    domain: Domain
    name_numbers: Mapping[str, int]

    @property
    def has_names(self) -> bool:
        return self.domain.values is not None and self.domain.values.dtype == object

    @cached_property
    def numbers(self) -> FloatArray:
        """The value of each code, in a domain that has `values`."""
        values = self.domain.values
        assert values is not None
        return np.asarray([self.name_numbers[name] for name in values] if self.has_names else values, np.float64)

    def compute_codes(self, values: FloatArray, *, is_integer: bool = False) -> FloatArray:
        """Return the code of each value. `is_integer` tells that they are known to be whole numbers."""
        domain = self.domain
        if domain.values is None:
            is_valid = np.greater_equal(values, domain.minimum) & (values <= domain.minimum + domain.count - 1)
            if not is_integer:
                is_valid &= np.floor(values) == values
            return mark_failures(values - domain.minimum if domain.minimum else values, is_valid)
        table = self._search_table
        nearest = np.searchsorted(table.midpoints, values)
        is_valid = np.abs(values - table.values.take(nearest)) <= table.tolerances.take(nearest)
        return mark_failures(table.codes.take(nearest), is_valid)

    def compute_positions(self, values: FloatArray) -> FloatArray:
        """Return each value's position on a grid of at least two points: a code plus the fraction of a step."""
        first = self.numbers[0]
        last = self.numbers[-1]
        last_code = self.domain.count - 1
        scale = last_code / (last - first)
        positions = (values - first) * scale
        nearest = np.rint(positions)
        tolerance = _SNAP_DISTANCE + _SNAP_RELATIVE_ERROR * max(-first, last) * scale
        positions = np.where(np.abs(positions - nearest) <= tolerance, nearest, positions)
        return mark_failures(positions, (positions >= 0) & (positions <= last_code))

    @cached_property
    def _search_table(self) -> _SearchTable:
        order = np.argsort(self.numbers)
        values = self.numbers[order]
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        scales = np.minimum(np.minimum(gaps[:-1], gaps[1:]), np.maximum(np.abs(values), 1.0))
        tolerances = _SNAP_DISTANCE * scales + _SNAP_RELATIVE_ERROR * np.abs(values)
        if self.domain.values is not None and self.domain.values.dtype != np.float64:
            tolerances[:] = 0.0
        # The midpoint of adjacent floats may round up to the second.
        midpoints = np.minimum(values[:-1] / 2 + values[1:] / 2, np.nextafter(values[1:], -np.inf))
        return _SearchTable(midpoints, values, tolerances, order.astype(np.float64))


class Target(NamedTuple):
    """The scalar that a formula gives a value to, such as "stock[2]"."""

    name: str
    encoder: Encoder
    is_decision: bool
