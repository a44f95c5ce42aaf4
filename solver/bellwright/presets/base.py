"""The base classes of the presets, their parameter types, and helpers that build index arrays."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from inspect import cleandoc
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from bellwright.core.arrays import FloatArray, SignedIndexArray
from bellwright.core.input_values import normalize_number
from bellwright.core.labels import Label

IntegerArray = NDArray[np.integer[Any]]

# Far above any size that can be built, and small enough that no product of parameters overflows.
_MAX_PARAMETER = 10**15
# A longer vector has more than 2**31 combinations, unless nearly all are invalid.
_MAX_VECTOR_SIZE = 30

NonNegativeInteger = Annotated[int, Field(strict=True, ge=0, le=_MAX_PARAMETER), BeforeValidator(normalize_number)]
Count = Annotated[int, Field(strict=True, ge=1, le=_MAX_PARAMETER), BeforeValidator(normalize_number)]
CountFromTwo = Annotated[int, Field(strict=True, ge=2, le=_MAX_PARAMETER), BeforeValidator(normalize_number)]
VectorSize = Annotated[int, Field(strict=True, ge=1, le=_MAX_VECTOR_SIZE), BeforeValidator(normalize_number)]
Reward = Annotated[float, Field(strict=True, ge=-_MAX_PARAMETER, le=_MAX_PARAMETER), BeforeValidator(normalize_number)]
NonNegativeFloat = Annotated[float, Field(strict=True, ge=0, le=_MAX_PARAMETER), BeforeValidator(normalize_number)]
Rate = Annotated[float, Field(strict=True, gt=0, le=_MAX_PARAMETER), BeforeValidator(normalize_number)]
Probability = Annotated[float, Field(strict=True, ge=0, le=1), BeforeValidator(normalize_number)]


class ModelSize(NamedTuple):
    states: int
    transitions: int


class FactoredSize(NamedTuple):
    states: int
    pairs: int
    transitions: int = 0
    """An upper bound on those that are stored, or 0 to leave their check to the factored reader."""


@dataclass(frozen=True, kw_only=True)
class PresetRows:
    """A row per state-action pair, in ascending order. A state with no row is terminal."""

    actions: int | Sequence[Label]
    state: IntegerArray
    action: IntegerArray
    reward: FloatArray
    next_state: IntegerArray
    probability: FloatArray
    """Broadcast to the shape of `next_state`."""
    indptr: IntegerArray | None = None
    """CSR offsets, or None if `next_state` is a matrix with a row per pair."""
    terminal_values: FloatArray | None = None
    """Each state's value if it is terminal."""
    grid: SignedIndexArray | None = None


class BasePreset(BaseModel):
    """A subclass's docstring describes the preset to users, and its fields are the parameters."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, use_attribute_docstrings=True
    )

    name: ClassVar[str]
    defaults: ClassVar[Mapping[str, Any]]
    """The preset's default `discount`, `horizon`, `criterion` or `objective`."""
    example_parameters: ClassVar[Mapping[str, Any]] = {}
    formulas: ClassVar[Mapping[str, Any]] = {}
    """The keys of the factored form, except `parameters`. Empty if the preset has no such form."""

    @classmethod
    def get_description(cls) -> str:
        return " ".join(cleandoc(cls.__doc__ or "").split())

    @classmethod
    def build_example(cls) -> dict[str, Any]:
        """Return a complete request that solves the preset."""
        return {"model": {"preset": cls.name, "parameters": dict(cls.example_parameters)}}

    def build_formulas(self) -> dict[str, Any] | None:
        """Return the complete factored model at these parameters, or None if the preset has no `formulas`."""
        return {"parameters": self.model_dump(), **deepcopy(self.formulas)} if self.formulas else None

    def summarize(self, policy: SignedIndexArray) -> str | None:
        """Return a one-line summary of `policy` (an action index per state), if it has this preset's typical form."""
        return None


class Preset(BasePreset):
    """A preset that builds its own arrays. Its `formulas`, if any, are only shown, and must describe the same model."""

    @abstractmethod
    def size(self) -> ModelSize:
        """Return the state count and an upper bound on the transition count, without allocating the model."""

    @abstractmethod
    def rows(self) -> PresetRows:
        """Return the model's arrays, which the caller may overwrite."""


class FactoredPreset(BasePreset):
    """A preset that is built from its `formulas`."""

    @abstractmethod
    def size(self) -> FactoredSize:
        """Return the counts that are checked against the limits, without allocating the model."""


def enumerate_groups(lengths: IntegerArray) -> tuple[SignedIndexArray, SignedIndexArray]:
    """Return each entry's group and its index in that group, for consecutive groups of these `lengths`."""
    group = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    position = np.arange(len(group), dtype=np.int32)
    position -= np.repeat(compute_offsets(lengths)[:-1], lengths)
    return group, position


def compute_offsets(lengths: IntegerArray) -> SignedIndexArray:
    """Return the `len(lengths) + 1` offsets of consecutive groups."""
    result = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=result[1:])
    return result


def enumerate_pairs(state_count: int, action_count: int) -> tuple[SignedIndexArray, SignedIndexArray]:
    """Return the state and the action of each row, if every action is available in every state."""
    return enumerate_groups(np.full(state_count, action_count, np.int32))


def find_threshold(policy: SignedIndexArray, below: int, above: int) -> int | None:
    """Return t if `policy` is `below` in the states before t and `above` in all others, and otherwise None."""
    threshold = int(np.count_nonzero(policy == below))
    return threshold if (policy[threshold:] == above).all() else None
