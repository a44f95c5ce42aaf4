"""The metadata with which `schemas.answers` declares a result field, and from which every writer derives its output."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum, IntEnum, auto
from operator import attrgetter
from typing import Any

from pydantic import BaseModel

# Takes a Solution, an Evaluation, a Snapshot or a HistoryEntry, whichever the field belongs to.
Getter = Callable[[Any], Any]


class Shape(Enum):
    """The type of a field's data on the result. A writer handles all fields of one shape alike."""

    SCALAR = auto()
    """A string, number or boolean."""
    MAPPING = auto()
    """A dict from names to scalars. Not written to npz."""
    LABELS = auto()
    """A sequence of state or action labels."""
    STATE_NUMBERS = auto()
    """A float per state."""
    STATE_ACTIONS = auto()
    """An action index per state, -1 for none."""
    VARIABLES = auto()
    """A factored model's variables: an array by name, with a row per state."""
    DECISIONS = auto()
    """An action index per state, which is written as a column per decision. Only a factored model has the field."""
    PAIR_NUMBERS = auto()
    """A float per state-action pair."""
    PAIR_MASK = auto()
    """A boolean per state-action pair."""
    SNAPSHOTS = auto()
    """A list of `Snapshot`."""
    HISTORY = auto()
    """A list of `HistoryEntry`."""


class Section(IntEnum):
    """JSON keys are ordered by section, then by declaration, so that the main fields come before long lists."""

    MAIN = auto()
    OPTIMUM = auto()
    CONTEXT = auto()
    EXTRAS = auto()


@dataclass(frozen=True)
class ResultField:
    """`Annotated` metadata of a response schema's field, which supplies the wire name, type and description."""

    shape: Shape
    _: KW_ONLY
    attribute: str = ""
    """The dotted path on the result of the data that `shape` describes. Defaults to the wire name."""
    stored_key: str = ""
    """The key in a job's archive, which must never change. Empty for a field that is not stored."""
    column: str = ""
    """The column name in CSV, text and charts; columns of one shape are in declaration order. Empty for none.
    For DECISIONS, a template in which `{}` stands for the decision's name."""
    array_name: str = ""
    """The npz key, or the prefix of the keys for a list shape. Defaults to the wire name."""
    section: Section = Section.MAIN
    to_json: Getter | None = None
    """Returns the JSON value. Defaults to the result's attribute of the wire name."""
    to_array: Getter | None = None
    """Returns the npz value. Defaults to `attribute`."""


@dataclass(frozen=True, kw_only=True)
class BoundField(ResultField):
    """A `ResultField` bound to its schema field, with every default resolved."""

    name: str
    is_required: bool
    """A required field is written even when it is None. Any other is then omitted."""
    get_data: Getter
    to_json: Getter
    to_array: Getter


def collect_fields(schema: type[BaseModel]) -> list[BoundField]:
    """Return the fields of `schema` in declaration order. Raises TypeError if one has no `ResultField`."""
    fields = []
    for name, info in schema.model_fields.items():
        declared = next((item for item in info.metadata if isinstance(item, ResultField)), None)
        if declared is None:
            raise TypeError(f"{schema.__name__}.{name} must be annotated with a ResultField.")
        get_data = attrgetter(declared.attribute or name)
        resolved = replace(
            declared,
            attribute=declared.attribute or name,
            array_name=declared.array_name or name,
            to_json=declared.to_json or attrgetter(name),
            to_array=declared.to_array or get_data,
        )
        fields.append(BoundField(**vars(resolved), name=name, is_required=info.is_required(), get_data=get_data))
    return fields
