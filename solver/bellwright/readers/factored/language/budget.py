"""The fixed limits of the formula language, and the counters that enforce them during parsing."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from bellwright.readers.factored.language.expressions import Location
from bellwright.readers.factored.language.messages import build_formula_error

# Bounds the time and the stack that Python's parser takes.
MAX_FORMULA_LENGTH = 10_000
MAX_NAME_LENGTH = 100
# Lowering recurses a few frames per level, within Python's default limit of 1,000.
MAX_FORMULA_DEPTH = 100
MAX_LIST_DEPTH = 16
# A year in steps of a quarter of an hour fits.
MAX_LIST_LENGTH = 100_000
# Only domains of one value could have more scalar components and still be within the limit on the box.
MAX_COMPONENT_COUNT = 256
# The numbers in all parameters and grids: 80 MB.
MAX_DATA_SIZE = 10_000_000
# Each of these takes about a second to reach.
MAX_NODE_COUNT = 100_000
MAX_STEP_COUNT = 500_000
# A constant power of integers with a larger exponent overflows even as a real.
MAX_INTEGER_EXPONENT = 1024
# An index in the box and a position in a row share 64 bits while rows are sorted.
MAX_BOX_SIZE = 2**40
MAX_ACTION_BOX_SIZE = 2**24
# The values of one distribution, for one tuple of arguments.
MAX_SUPPORT_SIZE = 2**20
# NumPy processes about this many entries in the time of one step.
ENTRIES_PER_STEP = 256
# A loop is refused once it has used this fraction of the steps, if at that rate it would use this multiple of them.
_PROJECTION_MARGIN = 16
# A comprehension's first entry is often a special case.
_MIN_PROJECTED_ITEMS = 2

_Item = TypeVar("_Item")


class Budget:
    """What one model, or one policy, has used."""

    def __init__(self) -> None:
        self.step_count = 0
        self._data_size = 0

    def add_steps(self, count: int, location: Location) -> None:
        self.step_count += count
        if self.step_count > MAX_STEP_COUNT:
            raise build_formula_error(
                location,
                f"takes the formulas past the limit of {MAX_STEP_COUNT:,} steps to unroll",
                "Use shorter lists and fewer nested comprehensions, or give computed tables as `parameters`.",
            )

    def iterate_items(self, items: Sequence[_Item], location: Location) -> Iterator[_Item]:
        """Yield `items`, and raise InvalidInputError early if the steps so far show that the rest exceed the limit."""
        first_step = self.step_count
        for index, item in enumerate(items):
            used = self.step_count - first_step
            if used * _PROJECTION_MARGIN > MAX_STEP_COUNT and index >= _MIN_PROJECTED_ITEMS:
                projected = used * len(items) // index
                self.add_steps(projected if projected > _PROJECTION_MARGIN * MAX_STEP_COUNT else 0, location)
            yield item

    def check_data(self, size: int, location: Location) -> None:
        """Raise InvalidInputError unless `size` more numbers are within the limit."""
        if self._data_size + size > MAX_DATA_SIZE:
            predicate = f"takes the parameters and grids past the limit of {MAX_DATA_SIZE:,} numbers"
            raise build_formula_error(location, predicate, "Use smaller ones.")

    def add_data(self, size: int, location: Location) -> None:
        self.check_data(size, location)
        self._data_size += size


def check_list_length(length: int, location: Location) -> None:
    if length > MAX_LIST_LENGTH:
        predicate = f"has {length:,} entries, and the limit for a list is {MAX_LIST_LENGTH:,}"
        raise build_formula_error(location, predicate, "Use a shorter one.")


def check_list_depth(depth: int, location: Location) -> None:
    if depth > MAX_LIST_DEPTH:
        raise build_formula_error(location, f"nests lists deeper than the limit of {MAX_LIST_DEPTH} levels")
