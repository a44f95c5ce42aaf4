"""The reader of the factored form."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bellwright.core.arrays import SignedIndexArray
from bellwright.core.limits import Limits
from bellwright.core.model import ModelData, Origin
from bellwright.readers.factored.building.builder import ModelBuilder
from bellwright.readers.factored.language.expressions import Node, Reads
from bellwright.readers.factored.language.parsing import parse_model, parse_policy


def read_factored(*, limits: Limits, **fields: Any) -> ModelData:
    """Return the model that the keys of the factored form describe. See `Model.from_formulas`."""
    source = _Source({name: value for name, value in fields.items() if value is not None}, limits)
    with np.errstate(all="ignore"):
        model = source.first_model
    return replace(
        model,
        origin=Origin(formulas=source.fields),
        iterate_stages=source.iterate_stages if source.builder.has_stages else None,
        read_formula_policy=source.read_policy,
    )


def _copy_value(value: Any) -> Any:
    """As `deepcopy`, which would visit each number of a large table."""
    if isinstance(value, Mapping):
        return {key: _copy_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
        return [_copy_value(item) for item in value]
    return copy(value)


class _Source:
    """What a model needs of its formulas after it is built. It is pickled as those formulas."""

    def __init__(self, fields: dict[str, Any], limits: Limits) -> None:
        self.fields = fields
        self._limits = limits
        self._last_policy: tuple[str, tuple[Node, ...], SignedIndexArray] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.fields, self._limits)

    @cached_property
    def builder(self) -> ModelBuilder:
        specification = parse_model(self.fields, self._limits)
        # Parsing has bounded their size. The copy keeps the caller's later changes out of the model.
        self.fields = _copy_value(self.fields)
        return ModelBuilder(specification, self._limits)

    @cached_property
    def first_model(self) -> ModelData:
        return self.builder.build_model()

    def iterate_stages(self, horizon: int) -> Iterator[ModelData]:
        return self.builder.iterate_stages(self.first_model, horizon)

    def read_policy(self, formulas: Mapping[str, Any], stage: int) -> SignedIndexArray:
        builder = self.builder
        specification = builder.specification
        text = repr(formulas)
        last_policy = self._last_policy
        if last_policy is None or last_policy[0] != text:
            codes = parse_policy(specification, formulas)
        elif any(Reads.STAGE in code.reads for code in last_policy[1]):
            codes = last_policy[1]
        else:
            return last_policy[2]
        active_actions = np.zeros(len(builder.active_states))
        with np.errstate(all="ignore"):
            for code, stride in zip(codes, specification.actions.strides, strict=True):
                active_actions += stride * builder.evaluate_states(code, builder.active_states, stage)
        actions = np.full(builder.states.count, -1, np.int32)
        actions[builder.active_states] = active_actions
        self._last_policy = (text, codes, actions)
        return actions
