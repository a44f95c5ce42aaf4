"""The states or the actions of a factored model: combinations of its variables' values."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import floor, log10, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import EPSILON

CodeArray = NDArray[np.int64]

# A grid point is computed in a few operations on numbers no larger than the grid's ends.
_GRID_ROUNDING_COUNT = 8
# A grid point is labelled by a decimal of this many digits, if it differs from one only by rounding.
_LABEL_DIGITS = 12
# Any other name is quoted in text such as "mode=fast, level=2", so that the text can be parsed.
_PLAIN_NAME = re.compile(r'(?!null\Z)[^\s,=\[\]"](?:[^,=\[\]"]*[^\s,=\[\]"])?')


@dataclass(frozen=True, eq=False)
class Domain:
    """The values of one scalar. A *code* is the index of a value, from 0 to `count` - 1."""

    count: int
    minimum: int = 0
    """The first value, if the values are consecutive integers."""
    values: NDArray[Any] | None = None
    """Any other values, as int64, float64, or an object array of names."""
    is_grid: bool = False
    """Whether `values` are evenly spaced reals, between which a next value is interpolated."""

    def decode(self, codes: NDArray[np.integer[Any]]) -> NDArray[Any]:
        """Return the values that `codes` stand for."""
        return codes.astype(np.int64) + self.minimum if self.values is None else self.values.take(codes)

    @property
    def has_names(self) -> bool:
        return self.values is not None and self.values.dtype.kind == "O"

    @cached_property
    def codes_by_value(self) -> dict[Any, int]:
        return {value: code for code, value in enumerate(self.decode(np.arange(self.count)).tolist())}

    @cached_property
    def grid_ends(self) -> tuple[float, float]:
        first, last = self.decode(np.array([0, self.count - 1])).tolist()
        return first, last

    @cached_property
    def rounding_error(self) -> float:
        """How far a grid point may be from its exact value; 0 for any other domain."""
        return _GRID_ROUNDING_COUNT * EPSILON * max(map(abs, self.grid_ends)) if self.is_grid else 0.0

    def decode_labels(self, codes: NDArray[np.integer[Any]]) -> NDArray[Any]:
        """As `decode`, but with 0.3 for the grid point 0.30000000000000004. Distinct values stay distinct."""
        values = self.decode(codes)
        if not self.rounding_error:
            return values
        first, last = self.grid_ends
        if abs(last - first) <= 4 * self.rounding_error * (self.count - 1):
            return values
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = values.round(_LABEL_DIGITS - 1 - floor(log10(max(abs(first), abs(last))))) + 0.0
        return np.where(np.abs(rounded - values) <= self.rounding_error, rounded, values)

    def get_label(self, code: int) -> Any:
        return self.minimum + code if self.values is None else self.decode_labels(np.array([code])).item()

    def format_code(self, code: int) -> str:
        return _format_label(self.get_label(code))

    def format_codes(self, codes: NDArray[np.integer[Any]]) -> NDArray[np.object_]:
        """Return the text of each code. Each distinct one is formatted once."""
        distinct_codes, inverse = factorize_indices(codes, self.count)
        return np.array(list(map(_format_label, self.decode_labels(distinct_codes).tolist())), object).take(inverse)


@dataclass(frozen=True, eq=False)
class Variable:
    """A state variable or a decision."""

    name: str
    domain: Domain
    size: int | None = None
    """The length of a vector, which may be 0; None for a scalar."""

    @property
    def component_count(self) -> int:
        return 1 if self.size is None else self.size

    @property
    def component_names(self) -> list[str]:
        return [self.name] if self.size is None else [f"{self.name}[{offset}]" for offset in range(self.size)]


@dataclass(frozen=True, eq=False)
class Space:
    """The *box* is every combination of the variables' scalar components, the last varying fastest."""

    variables: tuple[Variable, ...]
    members: CodeArray | None = None
    """The box indices of the combinations that belong to the space, in ascending order; None if all do.
    The space of a `Selection` has them in the order asked, and is never searched."""

    @cached_property
    def domains(self) -> tuple[Domain, ...]:
        """One per scalar component."""
        return tuple(variable.domain for variable in self.variables for _ in range(variable.component_count))

    @cached_property
    def component_names(self) -> tuple[str, ...]:
        """One per scalar component, such as "level" or "stock[0]"."""
        return tuple(name for variable in self.variables for name in variable.component_names)

    @cached_property
    def first_components(self) -> dict[str, int]:
        """The index of each variable's first scalar component, by name."""
        starts = accumulate((variable.component_count for variable in self.variables), initial=0)
        return {variable.name: start for variable, start in zip(self.variables, starts, strict=False)}

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """Per scalar component, what its code is multiplied by in a box index."""
        return tuple(prod(domain.count for domain in self.domains[index + 1 :]) for index in range(len(self.domains)))

    @cached_property
    def box_size(self) -> int:
        return prod(domain.count for domain in self.domains)

    @property
    def count(self) -> int:
        return self.box_size if self.members is None else len(self.members)

    def get_box_indices(self, indices: NDArray[np.integer[Any]]) -> CodeArray:
        return indices.astype(np.int64, copy=False) if self.members is None else self.members.take(indices)

    def compute_codes(self, indices: NDArray[np.integer[Any]], component: int) -> CodeArray:
        """Return the code of one scalar component in each of the combinations at `indices`."""
        quotients = self.get_box_indices(indices) // self.strides[component]
        count = self.domains[component].count
        # NumPy vectorizes the division by a scalar, but not the remainder.
        return quotients - quotients // count * count

    def compute_columns(self, indices: NDArray[np.integer[Any]], *, as_labels: bool = False) -> dict[str, NDArray[Any]]:
        """Return each variable's values at `indices`: shape (n,) for a scalar, and (n, size) for a vector.

        With `as_labels`, grid points are as `Domain.decode_labels` gives them.
        """
        columns = {}
        for variable in self.variables:
            codes = np.empty((len(indices), variable.component_count), np.int64)
            for offset in range(variable.component_count):
                codes[:, offset] = self.compute_codes(indices, self.first_components[variable.name] + offset)
            decode = variable.domain.decode_labels if as_labels else variable.domain.decode
            columns[variable.name] = decode(codes[:, 0] if variable.size is None else codes)
        return columns

    def format_combination(self, index: int) -> str:
        """Return text such as "order_a=2, order_b=0" or "stock=[3, 1]"."""
        return str(self.format_combinations(np.array([index])).item())

    def format_combinations(self, indices: NDArray[np.integer[Any]]) -> NDArray[np.object_]:
        """Return `format_combination` of each of `indices`."""
        template = ", ".join(
            f"{variable.name}=%s" if variable.size is None else f"{variable.name}=[{', '.join(['%s'] * variable.size)}]"
            for variable in self.variables
        )
        columns = [
            domain.format_codes(self.compute_codes(indices, component)) for component, domain in enumerate(self.domains)
        ]
        texts = map(template.__mod__, zip(*columns, strict=True)) if columns else [template] * len(indices)
        return np.fromiter(texts, object, len(indices))


def factorize_indices(indices: NDArray[np.integer[Any]], count: int) -> tuple[CodeArray, CodeArray]:
    """Return the distinct `indices` in ascending order, and the position of each index among those.

    Indices are below `count`. Each -1 is left out of the first array, and stays -1 in the second.
    """
    if count > indices.size:
        distinct = np.unique(indices[indices >= 0]).astype(np.int64)
        return distinct, np.where(indices < 0, -1, distinct.searchsorted(indices))
    is_used = np.zeros(count + 1, np.bool_)
    is_used[indices] = True
    return np.flatnonzero(is_used[:-1]), np.append(np.cumsum(is_used[:-1]) - 1, -1).take(indices)


def _format_label(label: int | float | str) -> str:
    if isinstance(label, str):
        return label if _PLAIN_NAME.fullmatch(label) else json.dumps(label, ensure_ascii=False)
    return repr(label).removesuffix(".0")


def format_value(value: object) -> str:
    """Return a variable's value as text, with names unquoted and reals to 12 digits."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_value, value))}]"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
