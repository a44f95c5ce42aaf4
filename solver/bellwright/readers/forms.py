"""The declarations of the model forms.

The request schemas, request validation, the JSON and npz parsers, the query parameters and the client's encoding all
derive from them. Importing this module loads neither Numba nor Polars.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Literal, Protocol, cast

from bellwright.core.limits import CountKind, Limits
from bellwright.core.model import DEFAULT_LAYOUT, Layout, ModelData

# Only a decision of the factored form can have a real number as its label.
_Name = int | str


class KeyKind(Enum):
    """The kind of a key's value, which decides how it is parsed and encoded."""

    NUMBERS = auto()
    """An array of floats with up to three dimensions."""
    LABEL_COLUMN = auto()
    """A state or an action per row, as an index or a name."""
    OFFSETS = auto()
    """An integer per row, and one more."""
    FLAGS = auto()
    """A boolean per row."""
    LABELS = auto()
    """A list of distinct states or actions."""
    TEXT = auto()
    OBJECT = auto()
    """Nested objects or lists, which only JSON can carry."""


@dataclass(frozen=True)
class Key:
    """A key of a model form. Its name is the same in JSON, in an npz file and among the reader's parameters."""

    name: str
    kind: KeyKind
    json_type: Any
    """The type annotation from which the JSON Schema is generated."""
    description: str | None = None
    _: KW_ONLY
    is_required: bool = False
    required_unless: str | None = None
    """The name of another key, without which this one is required."""
    default: Any = None
    limited_by: CountKind = "transitions"
    """The count whose limit applies to the number of entries."""
    in_query: bool = False
    """Whether it may be given outside the model: in a URL's query, or as an argument beside a file."""


class Reader(Protocol):
    def __call__(self, *, limits: Limits, **fields: Any) -> ModelData: ...


@dataclass(frozen=True, kw_only=True)
class Form:
    """A way to write a model, as an object with these keys."""

    name: str
    description: str
    identifying_key: str
    """A required key that no other form has."""
    keys: Sequence[Key]
    reader_path: str
    """The reader as "module:function". It takes `limits` and each key as keyword arguments."""

    @cached_property
    def keys_by_name(self) -> Mapping[str, Key]:
        return {key.name: key for key in self.keys}

    @cached_property
    def required_names(self) -> tuple[str, ...]:
        return tuple(key.name for key in self.keys if key.is_required or key.required_unless)

    def list_missing_names(self, names: Collection[str | None]) -> list[str]:
        """Return the required keys that are not in `names`, and that no key in `names` replaces."""
        missing_keys = (self.keys_by_name[name] for name in self.required_names if name not in names)
        return [key.name for key in missing_keys if key.is_required or key.required_unless not in names]

    @cached_property
    def is_array_form(self) -> bool:
        """Whether every key fits an array, so that an npz file can hold the form."""
        return all(key.kind is not KeyKind.OBJECT for key in self.keys)

    @cached_property
    def reader(self) -> Reader:
        """The reader. It is imported on first use, because it loads Numba."""
        return cast(Reader, resolve_name(self.reader_path))


def find_form(forms: Sequence[Form], names: Collection[str]) -> Form | None:
    """Return the form whose identifying key is in `names`, or else one that has another required key there."""
    for form in forms:
        if form.identifying_key in names:
            return form
    return next((form for form in forms if any(name in names for name in form.required_names)), None)


def _build_names_key(name: Literal["states", "actions"], description: str) -> Key:
    return Key(name, KeyKind.LABELS, list[_Name] | int, description, limited_by=name, in_query=True)


def _build_per_state_key(name: str, description: str) -> Key:
    return Key(name, KeyKind.NUMBERS, list[float], description, limited_by="states")


_Tensor = list[list[list[float]]]
_Outcome = tuple[float, _Name, float] | tuple[float, _Name, float, bool]
_OutcomesByAction = dict[str, list[_Outcome]] | list[list[_Outcome]]

TERMINAL_STATES = Key(
    "terminal_states",
    KeyKind.LABELS,
    list[_Name] | Literal["infer"],
    'States in which the process ends, or `"infer"` for every state that has no rows. Outside the dense form, a state '
    "that is reached and has no rows is an error unless it is declared terminal.",
    limited_by="states",
    in_query=True,
)

DENSE = Form(
    name="dense",
    description="A tensor of probabilities. An all-zero row is an unavailable action.",
    identifying_key="transitions",
    reader_path="bellwright.readers.dense:read_dense",
    keys=(
        TERMINAL_STATES,
        Key("transitions", KeyKind.NUMBERS, _Tensor, is_required=True),
        Key(
            "rewards",
            KeyKind.NUMBERS,
            list[float] | list[list[float]] | _Tensor,
            "`R[state]`, `R[state][action]`, or shaped like `transitions`. `-Infinity` marks an unavailable action.",
        ),
        _build_per_state_key("entry_rewards", "The reward for entering each state, in addition to `rewards`."),
        Key(
            "durations",
            KeyKind.NUMBERS,
            list[list[float]],
            "`durations[state][action]`: the time that the transition takes. `discount` and `gain` are then per unit "
            "of time.",
        ),
        Key(
            "layout",
            KeyKind.TEXT,
            Layout,
            "The order of the tensor's axes. It is never inferred.",
            default=DEFAULT_LAYOUT,
            in_query=True,
        ),
        _build_names_key("states", "A name for each state."),
        _build_names_key("actions", "A name for each action."),
    ),
)

SPARSE = Form(
    name="sparse",
    description="Columns with an entry per transition, in any order.",
    identifying_key="next_state",
    reader_path="bellwright.readers.sparse:read_sparse",
    keys=(
        TERMINAL_STATES,
        Key("state", KeyKind.LABEL_COLUMN, list[_Name], is_required=True),
        Key("action", KeyKind.LABEL_COLUMN, list[_Name], is_required=True),
        Key("next_state", KeyKind.LABEL_COLUMN, list[_Name], is_required=True),
        Key("probability", KeyKind.NUMBERS, list[float], "Required unless `rate` is given.", required_unless="rate"),
        Key(
            "reward",
            KeyKind.NUMBERS,
            list[float],
            "Required unless `reward_rate` is given. With `rate`, the lump reward at the jump.",
            required_unless="reward_rate",
        ),
        Key("stage", KeyKind.NUMBERS, list[int], "With a horizon: the step, from 0, to which each row applies."),
        Key(
            "duration",
            KeyKind.NUMBERS,
            list[float],
            "The time that each transition takes. `discount` and `gain` are then per unit of time.",
        ),
        Key(
            "rate",
            KeyKind.NUMBERS,
            list[float],
            "In place of `probability`: each transition's rate in continuous time.",
        ),
        Key("reward_rate", KeyKind.NUMBERS, list[float], "With `rate`: the pair's reward per unit of time."),
        Key(
            "indptr",
            KeyKind.OFFSETS,
            list[int],
            "CSR offsets: where each pair's transitions start. `state`, `action`, `reward`, `stage`, `duration` and "
            "`reward_rate` then have an entry per pair.",
        ),
        Key("terminated", KeyKind.FLAGS, list[bool], "Whether the process ends after each transition."),
        _build_per_state_key("terminal_values", "An entry per state: its value if it is terminal. Defaults to 0."),
        _build_per_state_key("entry_rewards", "The reward for entering each state, in addition to `reward`."),
        _build_names_key("states", "A name for each state, or their number."),
        _build_names_key("actions", "A name for each action, or their number."),
    ),
)

TABLE = Form(
    name="table",
    description="Outcomes by state and action, as in Gymnasium's `env.unwrapped.P`.",
    identifying_key="table",
    reader_path="bellwright.readers.table:read_table",
    keys=(
        TERMINAL_STATES,
        Key(
            "table",
            KeyKind.OBJECT,
            dict[str, _OutcomesByAction] | list[_OutcomesByAction],
            "`table[state][action]` lists `[probability, next_state, reward]`, optionally with `terminated` fourth.",
            is_required=True,
        ),
        _build_names_key(
            "states",
            "Every state's name, in order. Needed only if two names differ only in case, spacing or Unicode form.",
        ),
        _build_names_key("actions", "Every action's name, likewise."),
    ),
)

_Formula = str | float
_Formulas = _Formula | list[_Formula]
_Domains = dict[str, dict[str, Any] | list[float] | list[str]]


def _build_formula_key(name: str, description: str, json_type: Any = _Formula) -> Key:
    return Key(name, KeyKind.OBJECT, json_type, description)


FACTORED = Form(
    name="factored",
    description="Variables and formulas, in Python's expression syntax.",
    identifying_key="variables",
    reader_path="bellwright.readers.factored.reader:read_factored",
    keys=(
        _build_formula_key("parameters", "Name → a number, or nested lists of numbers.", dict[str, Any]),
        Key(
            "variables",
            KeyKind.OBJECT,
            _Domains,
            "Name → a domain: integers from `min` to `max`, a grid of `count` reals between them, or a list of "
            "`values`. `size` makes it a vector. The states are all combinations, the last varying fastest.",
            is_required=True,
        ),
        _build_formula_key("valid", "Which combinations of the variables are states. Defaults to all."),
        _build_formula_key("decisions", "Name → a domain. The actions are all combinations.", _Domains),
        _build_formula_key("feasible", "Which actions a state has. Defaults to all."),
        _build_formula_key(
            "random", "Name → a distribution, or a list of independent ones.", dict[str, str | list[str]]
        ),
        _build_formula_key("definitions", "Name → a formula, in any order.", dict[str, _Formulas]),
        _build_formula_key("next", "Each variable's next value.", dict[str, _Formulas]),
        _build_formula_key(
            "events",
            "For continuous time, in place of `random` and `next`: name → `rate`, `next` and a lump `reward`.",
            dict[str, dict[str, Any]],
        ),
        _build_formula_key("reward", "The reward of a step or, with `events`, per unit of time."),
        _build_formula_key("terminal", "Which states end the process. Defaults to none."),
        _build_formula_key("terminal_value", "A terminal state's value. Defaults to 0."),
        _build_formula_key("final_value", "Any other state's value after a horizon. Defaults to 0."),
    ),
)

# The preset form is declared in the layer above, and `bellwright.api.forms.FORMS` adds it to these.
READER_FORMS = (DENSE, SPARSE, TABLE, FACTORED)


@dataclass(frozen=True)
class Container:
    """A file format, and the forms that it can hold."""

    forms: Sequence[Form]

    @cached_property
    def query_names(self) -> frozenset[str]:
        """The keys that may be given beside the file."""
        return frozenset(key.name for form in self.forms for key in form.keys if key.in_query)


CSV = Container([SPARSE])
NPZ = Container([form for form in READER_FORMS if form.is_array_form])
