"""Turns the distributions of a `random` entry into draws."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.readers.factored.language.budget import ENTRIES_PER_STEP, MAX_SUPPORT_SIZE
from bellwright.readers.factored.language.distributions import (
    Bernoulli,
    Categorical,
    Distribution,
    Draw,
    IntegerDistribution,
    TableCategorical,
)
from bellwright.readers.factored.language.emitter import (
    Emitter,
    build_type_error,
    identify_array,
    require_list,
    require_number,
)
from bellwright.readers.factored.language.expressions import Location, Node, Reads
from bellwright.readers.factored.language.families import FAMILIES
from bellwright.readers.factored.language.functions import DISTRIBUTIONS, LIMIT_KEYWORDS
from bellwright.readers.factored.language.lists import choose_value, index_list
from bellwright.readers.factored.language.messages import build_formula_error
from bellwright.readers.factored.language.values import (
    DistributionCall,
    DistributionChoice,
    FilteredVector,
    Name,
    RandomValue,
    Table,
    Value,
    Vector,
    get_length,
)

# Bounding a draw's values takes about as long as this many steps of unrolling.
_STEPS_PER_DRAW = 25
# Compressing a table makes about this many passes over it.
_PASSES_PER_TABLE = 8


def add_draw(emitter: Emitter, draw: Draw, operands: Sequence[Node], location: Location) -> Node:
    emitter.add_steps(_STEPS_PER_DRAW, location)
    return emitter.graph.add_draw(draw, tuple(operands), draw.distribution.bound_values(operands), location)


class DrawFactory:
    """`random_values` collects the scalars of the entries that it has instantiated."""

    def __init__(self, emitter: Emitter, name_numbers: Mapping[str, int]) -> None:
        self._emitter = emitter
        self._name_numbers = name_numbers
        self._labels: list[str] = []
        self._tables: dict[Hashable, TableCategorical] = {}
        self.random_values: list[RandomValue] = []

    def instantiate_entry(self, name: str, value: Value, location: Location) -> Value:
        """Return `value` with an independent draw at each index that has a distribution."""
        result = self._instantiate_value(name, value, location)
        self._record_scalars(name, result, location)
        return result

    def _record_scalars(self, name: str, value: Value, location: Location) -> None:
        if isinstance(value, Vector):
            for index, item in enumerate(self._emitter.list_items(value, location)):
                self._record_scalars(f"{name}[{index}]", item, location)
        elif isinstance(value, Name):
            self._labels = self._labels or list(self._name_numbers)
            self.random_values.append(RandomValue(name, value.node, self._labels))
        elif isinstance(value, Node) and Reads.DRAWS in value.reads:
            self.random_values.append(RandomValue(name, value))

    def _instantiate_value(self, name: str, value: Value, location: Location) -> Value:
        emitter = self._emitter
        if isinstance(value, FilteredVector):
            raise build_type_error(value, "a constant length", location)
        if isinstance(value, Vector):
            items = [
                self._instantiate_value(f"{name}[{index}]", item, location) for index, item in enumerate(value.items)
            ]
            return emitter.build_vector(items, location)
        if isinstance(value, DistributionChoice):
            options = [self._instantiate_value(name, option, location) for option in value.options]
            return choose_value(emitter, value.operation, value.selector, options, location)
        return self._instantiate_call(name, value) if isinstance(value, DistributionCall) else value

    def _instantiate_call(self, name: str, call: DistributionCall) -> Value:
        emitter = self._emitter
        location = call.location
        keywords = [keyword for keyword in LIMIT_KEYWORDS if keyword in call.arguments]
        if call.name in FAMILIES:
            names = [*DISTRIBUTIONS[call.name].required, *keywords]
            operands = [require_number(call.arguments[each], location) for each in names]
            return add_draw(emitter, Draw(name, IntegerDistribution(call.name, keywords)), operands, location)
        result: Value
        if call.name == "bernoulli":
            result = add_draw(
                emitter, Draw(name, Bernoulli()), [require_number(call.arguments["p"], location)], location
            )
        else:
            result = self._instantiate_categorical(name, call)
        for keyword in keywords:
            operands = [require_number(result, location), require_number(call.arguments[keyword], location)]
            result = emitter.apply("max" if keyword == "min" else "min", location, *operands)
        return result

    def _instantiate_categorical(self, name: str, call: DistributionCall) -> Value:
        emitter = self._emitter
        location = call.location
        probabilities = require_list(call.arguments["probabilities"], location)
        length = get_length(probabilities)
        if not 0 < length <= MAX_SUPPORT_SIZE:
            hint = f"Give from 1 to {MAX_SUPPORT_SIZE:,}."
            raise build_formula_error(location, f"has {length:,} probabilities", hint)
        distribution: Distribution
        if isinstance(probabilities, Table) and probabilities.array.ndim == len(("row", "outcome")):
            # A row that is constant is the table's only one.
            row = probabilities.row
            table = probabilities.array[int(row.payload)][None] if row.is_constant else probabilities.array
            distribution = self._build_table_distribution(table, location)
            operands = [] if row.is_constant else [row]
        else:
            operands = [require_number(item, location) for item in emitter.list_items(probabilities, location)]
            distribution = Categorical()
            if all(operand.is_constant for operand in operands):
                distribution = TableCategorical(np.array([[operand.payload for operand in operands]]))
                operands = []
        index = add_draw(emitter, Draw(name, distribution), operands, location)
        if "values" not in call.arguments:
            return index
        values = require_list(call.arguments["values"], location)
        if get_length(values) != length:
            predicate = f"has {length} probabilities and {get_length(values)} values"
            raise build_formula_error(location, predicate, "Give one probability per value.")
        return self._instantiate_value(name, index_list(emitter, values, index, location), location)

    def _build_table_distribution(self, table: FloatArray, location: Location) -> TableCategorical:
        key = identify_array(table)
        if key not in self._tables:
            self._emitter.add_steps(_PASSES_PER_TABLE * table.size // ENTRIES_PER_STEP, location)
            self._tables[key] = TableCategorical(table)
        return self._tables[key]
