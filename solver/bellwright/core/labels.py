"""The labels of a model's states or actions: names if it has any, else numbers, or the values of its decisions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from bellwright.core.combinations import Pattern, find_matches, format_pattern, read_code, read_pattern
from bellwright.core.errors import InvalidInputError, quote_value
from bellwright.core.similar_names import find_nearest_name
from bellwright.core.space import CodeArray, Space, Variable, factorize_indices

# A float is the value of a factored model's decision.
Label = int | str | float
LabelKind = Literal["state", "action"]

# Longer than any index, and short enough that int() is fast.
_MAX_DIGIT_COUNT = 19
# The label of the one action of a factored model that has no decisions.
DEFAULT_ACTION = "none"


@dataclass(frozen=True, eq=False)
class Labels:
    """Maps between the labels of the states, or of the actions, and their indices."""

    kind: LabelKind
    count: int
    names: Sequence[Label] | None = None
    """None if the labels are 0 to count - 1, or come from `space`."""
    space: Space | None = None
    """The variables or the decisions of a factored model."""

    @classmethod
    def from_space(cls, kind: LabelKind, space: Space) -> Self:
        return cls(kind, space.count, space=space)

    @property
    def decision_space(self) -> Space | None:
        """The space, if it determines the labels. Those of a factored model's states are their indices."""
        return self.space if self.kind == "action" else None

    def __getitem__(self, index: int) -> Label:
        if self.decision_space:
            label: Label = self.get_labels(np.array([index]))[0]
            return label
        return int(index) if self.names is None else self.names[index]

    def format_label(self, index: int) -> str:
        """Return a phrase for messages, such as "state 3", "action 'left'" or "state stock=3"."""
        if self.space and self.space.variables:
            return f"{self.kind} {self.space.format_combination(index)}"
        return f"{self.kind} {quote_value(self[index])}"

    def get_labels(self, indices: NDArray[np.integer[Any]]) -> list[Any]:
        """Return the labels at `indices`, as nested lists of the same shape, with None for -1."""
        if space := self.decision_space:
            distinct, inverse = factorize_indices(indices, self.count)
            return _expand_entries(self._compute_action_labels(space, distinct), inverse)
        labels = indices.astype(object) if self.names is None else self._name_array[indices]
        labels[indices < 0] = None
        return list(labels.tolist())

    def list_columns(self, indices: NDArray[np.integer[Any]]) -> dict[str, list[Any]] | None:
        """Return each variable's or decision's values at `indices`, with None for -1; None without a space."""
        if self.space is None:
            return None
        distinct, inverse = factorize_indices(indices, self.count)
        columns = self.space.compute_columns(distinct, as_labels=True)
        return {name: _expand_entries(column.tolist(), inverse) for name, column in columns.items()}

    def find_index(self, label: object) -> int | None:
        """Return the label's index, or None if there is no such label. A number may be a string, as in JSON keys.

        With a space, `label` may also give every variable or decision, as an object or as text such as "stock=3".
        """
        if self.space is None:
            return self._find_label(label)
        with suppress(InvalidInputError):
            return self.index(label, self.kind)
        return None

    def index(self, label: object, field: str) -> int:
        """As `find_index`, but raise InvalidInputError for `field` if the label is unknown."""
        if self.space is not None:
            return self._find_combination(self.space, label, field)
        if (index := self._find_label(label)) is not None:
            return index
        if isinstance(label, Mapping):
            hint = " Only a factored model takes an object: give a label."
        elif self.names is None:
            hint = f" The {self.kind}s are the numbers 0 to {self.count - 1}."
        elif (nearest := find_nearest_name(str(label), list(self._indices_by_name))) is not None:
            hint = f" Did you mean {quote_value(nearest)}?"
        elif self.names:
            hint = f" Use one of the model's labels, such as {quote_value(self.names[0])}."
        else:
            hint = f" The list of {self.kind}s is empty."
        raise self._build_unknown_label_error(label, hint, field)

    def read_pattern(self, label: object, field: str) -> Pattern | None:
        """Return the components that an object or its text gives, or None if `label` is neither.

        The empty object matches everything, in any form of model. Raises InvalidInputError for `field`.
        """
        if self.space is None:
            return {} if isinstance(label, Mapping) and not label else None
        try:
            if isinstance(label, Mapping):
                return read_pattern(self.space, label, self._noun)
            if decision := self._scalar_decision:
                return self._read_decision(self.space, decision, label)
            return read_pattern(self.space, label, self._noun) if isinstance(label, str) and "=" in label else None
        except InvalidInputError as error:
            raise InvalidInputError(f"{field}: {error}", field=field) from None

    def match_pattern(self, pattern: Pattern, field: str) -> CodeArray:
        """Return the indices that match `pattern`. Raises InvalidInputError for `field` if there is none."""
        if self.space is None:
            return np.arange(self.count)
        indices = find_matches(self.space, pattern)
        if not len(indices):
            reason = "valid excludes it" if self.kind == "state" else "it is never feasible"
            message = f"{field}: the model has no {self.kind} with {format_pattern(self.space, pattern)}, as {reason}."
            raise InvalidInputError(message, field=field)
        return indices

    @property
    def _noun(self) -> str:
        return "variable" if self.kind == "state" else "decision"

    @cached_property
    def _scalar_decision(self) -> Variable | None:
        """The decision whose values are the labels, if there is just one and it is a scalar."""
        decisions = self.decision_space.variables if self.decision_space else ()
        return decisions[0] if len(decisions) == 1 and decisions[0].size is None else None

    def _compute_action_labels(self, space: Space, indices: CodeArray) -> list[Any]:
        if decision := self._scalar_decision:
            return list(decision.domain.decode_labels(space.compute_codes(indices, 0)).tolist())
        return space.format_combinations(indices).tolist() if space.variables else [DEFAULT_ACTION] * len(indices)

    def _read_decision(self, space: Space, decision: Variable, label: object) -> Pattern:
        try:
            return {0: read_code(decision.domain, label, decision.name)}
        except InvalidInputError:
            if isinstance(label, str) and "=" in label:
                return read_pattern(space, label, self._noun)
            raise

    def _find_label(self, label: object) -> int | None:
        text = str(label)
        if self.names is not None:
            return self._indices_by_name.get(text)
        return int(text) if text.isdecimal() and len(text) <= _MAX_DIGIT_COUNT and int(text) < self.count else None

    def _find_combination(self, space: Space, label: object, field: str) -> int:
        pattern = self.read_pattern(label, field)
        if pattern is None:
            if self.kind == "state" and (index := self._find_label(label)) is not None:
                return index
            if not space.variables and label == DEFAULT_ACTION:
                return 0
            example = space.format_combination(0) or DEFAULT_ACTION
            alternative = f", or an index from 0 to {self.count - 1}" if self.kind == "state" else ""
            hint = f" Give an object of the {self._noun}s, or text such as {quote_value(example)}{alternative}."
            raise self._build_unknown_label_error(label, hint, field)
        for component, name in enumerate(space.component_names):
            if component not in pattern:
                message = f"{field}: the {self.kind} {quote_value(label)} lacks {name}. Give every {self._noun}."
                raise InvalidInputError(message, field=field)
        return int(self.match_pattern(pattern, field)[0])

    def _build_unknown_label_error(self, label: object, hint: str, field: str) -> InvalidInputError:
        return InvalidInputError(f"{field}: the model has no {self.kind} {quote_value(label)}.{hint}", field=field)

    @cached_property
    def _indices_by_name(self) -> dict[str, int]:
        return {str(name): index for index, name in enumerate(self.names or ())}

    @cached_property
    def _name_array(self) -> NDArray[np.object_]:
        return np.array([*(self.names or ()), None], dtype=object)


def _expand_entries(entries: list[Any], indices: CodeArray) -> list[Any]:
    """Return the entries at `indices`, with None for -1."""
    expanded: list[Any] = np.fromiter([*entries, None], object).take(indices).tolist()
    return expanded
