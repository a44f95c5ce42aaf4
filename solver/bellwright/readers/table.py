"""The table form: table[state][action] is a list of outcomes, as in Gymnasium."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from bellwright.core.arrays import BoolArray, FloatArray, IndexArray, make_read_only
from bellwright.core.errors import InvalidInputError, quote_value
from bellwright.core.input_values import describe_value, is_list
from bellwright.core.labels import Label, LabelKind, Labels
from bellwright.core.limits import Limits
from bellwright.core.model import ModelData
from bellwright.readers.builder import build_model
from bellwright.readers.errors import build_field_error
from bellwright.readers.label_encoding import (
    INTEGER_PATTERN,
    LABEL_MAGNITUDE_LIMIT,
    as_label,
    check_distinct_names,
    check_max_index,
    encode_column,
    index_listed_labels,
    read_names,
)
from bellwright.readers.numbers import BUILTIN_LIST_TYPES, NO_REWARDS, read_flags, read_floats
from bellwright.readers.rows import Rows, map_terminated_outcomes
from bellwright.readers.terminal_states import read_terminal_labels, split_terminal_states

_OUTCOME_SYNTAX = "[probability, next_state, reward] or [probability, next_state, reward, terminated]"


class _OutcomeColumns(NamedTuple):
    probability: FloatArray
    next_state: list[Any]
    """The labels as the caller wrote them."""
    reward: FloatArray
    terminated: BoolArray | None
    """None if no outcome has the flag."""


def read_table(
    table: Any, *, states: Any = None, actions: Any = None, terminal_states: Any = None, limits: Limits
) -> ModelData:
    """See `Model.from_table`."""
    state_keys, state_entries = _split_items(table, ())
    limits.check("states", len(state_keys))
    action_keys: list[Any] = []
    outcome_lists: list[Any] = []
    action_counts = []
    for key, state_entry in zip(state_keys, state_entries, strict=True):
        # The exact type test avoids a function call per state.
        keys, values = (
            (state_entry, state_entry.values()) if type(state_entry) is dict else _split_items(state_entry, (key,))
        )
        action_keys.extend(keys)
        outcome_lists.extend(values)
        action_counts.append(len(keys))

    def build_pair_error(pair: int, reason: str, *path: int) -> InvalidInputError:
        state = list(state_keys)[bisect_right(list(accumulate(action_counts)), pair)]
        return _build_table_error(reason, state, action_keys[pair], *path)

    def build_outcome_error(entry: int, reason: str, *path: int) -> InvalidInputError:
        pair = bisect_right(starts, entry) - 1
        return build_pair_error(pair, reason, entry - starts[pair], *path)

    if (pair := _find_non_list(outcome_lists)) is not None:
        raise build_pair_error(
            pair,
            f"is {describe_value(outcome_lists[pair])}, where a list of outcomes is expected, each {_OUTCOME_SYNTAX}.",
        )
    starts = [0, *accumulate(map(len, outcome_lists))]
    limits.check("transitions", max(starts[-1], len(outcome_lists)))
    probability, next_state, reward, terminated = _read_outcomes(outcome_lists, build_outcome_error)

    states, state, next_indices = _index_states(
        table, state_keys, next_state, terminated, states, terminal_states, limits, build_outcome_error
    )
    action = encode_column(action_keys)
    actions, indices_by_key = _index_keys("action", action.distinct, limits, names=actions)
    row_start = make_read_only(np.array(starts, np.uint32))
    state_start = row_start[[0, *accumulate(action_counts)]]
    rows = Rows(
        states=states,
        actions=actions,
        state=make_read_only(state.repeat(action_counts)),
        action=action.map_codes(map(indices_by_key.__getitem__, action.distinct)),
        row_start=row_start,
        next_state=map_terminated_outcomes(next_indices, terminated, states),
        probability=probability,
        pair_reward=NO_REWARDS,
        outcome_reward=reward,
        empty_states=state[state_start[1:] == state_start[:-1]],
        reject_zero_rows=True,
        may_terminate=terminated is not None,
        next_state_key="table",
        probability_key="table",
        reward_key="table",
    )
    return build_model(rows, terminal_states)


def _build_table_error(reason: str, *path: Any) -> InvalidInputError:
    keys = [key.item() if isinstance(key, np.generic) else key for key in path]
    location = ", ".join(
        f"{kind} {quote_value(_parse_key(key))}" for kind, key in zip(("state", "action"), keys, strict=False)
    )
    return build_field_error("table", reason, keys, location)


def _split_items(level: Any, path: tuple[Any, ...]) -> tuple[Any, Any]:
    if isinstance(level, dict | Mapping):
        return level.keys(), level.values()
    if is_list(level):
        return range(len(level)), level
    if level is None and path:
        return (), ()
    kind = "action" if path else "state"
    hint = " For a Gymnasium environment, give env.unwrapped.P." if hasattr(level, "unwrapped") else ""
    raise _build_table_error(
        f"is {describe_value(level)}, where an object or a list is expected, with an entry per {kind}.{hint}", *path
    )


def _find_non_list(entries: list[Any]) -> int | None:
    if set(map(type, entries)) <= BUILTIN_LIST_TYPES:
        return None
    return next((index for index, entry in enumerate(entries) if not is_list(entry)), None)


def _read_outcomes(outcome_lists: list[Any], build_error: Callable[..., InvalidInputError]) -> _OutcomeColumns:
    """Transpose the lists of outcomes into columns."""
    outcomes: list[Any] = []
    for outcome_list in outcome_lists:
        outcomes.extend(outcome_list)
    if (entry := _find_non_list(outcomes)) is not None:
        raise build_error(
            entry,
            f"is {describe_value(outcomes[entry])}, where an outcome is expected: {_OUTCOME_SYNTAX}, inside a list.",
        )
    if not (lengths := set(map(len, outcomes))) <= {3, 4}:
        entry = next(entry for entry, outcome in enumerate(outcomes) if len(outcome) not in (3, 4))
        raise build_error(entry, f"has {len(outcomes[entry])} entries, but an outcome is {_OUTCOME_SYNTAX}.")
    # Slice one flat list, because zip would allocate an iterator per outcome and trigger garbage collections.
    width = max(lengths, default=3)
    entries: list[Any] = []
    for outcome in outcomes if len(lengths) < 2 else ((*outcome, False)[:4] for outcome in outcomes):
        entries.extend(outcome)
    columns = [entries[column_index::width] for column_index in range(width)]

    def read_column(reader: Callable[[Any, str], Any], column_index: int, expected: str) -> Any:
        try:
            array = reader(columns[column_index], "table")
            if array.ndim == 1:
                return make_read_only(array)
        except InvalidInputError:
            pass
        entry = next(entry for entry, value in enumerate(columns[column_index]) if not _is_readable(reader, value))
        raise build_error(
            entry, f"is {describe_value(columns[column_index][entry])}, where {expected} is expected.", column_index
        )

    terminated = read_column(read_flags, 3, "true or false") if len(columns) == 4 else None
    probability = read_column(read_floats, 0, "a probability")
    reward = read_column(read_floats, 2, "a reward")
    return _OutcomeColumns(probability, columns[1], reward, terminated)


def _is_readable(reader: Callable[[Any, str], Any], value: Any) -> bool:
    try:
        return bool(reader([value, 0], "table").ndim == 1)
    except InvalidInputError:
        return False


def _parse_key(key: Any) -> Label | None:
    """Return the label for a key: an integer if its text is one, else a name, or None if it is invalid."""
    if type(key) is int and abs(key) < LABEL_MAGNITUDE_LIMIT:
        return key
    label = key if type(key) is str else as_label(key)
    return int(label) if isinstance(label, str) and INTEGER_PATTERN.fullmatch(label) else label


def _index_keys(
    kind: LabelKind, keys: Any, limits: Limits, others: Sequence[Label] = (), names: Any = None
) -> tuple[Labels, dict[Any, int]]:
    """Return the labels for `keys` followed by `others`, and a mapping from each key and each label to its index.

    `names` is the caller's list of all labels, if there is one.
    """
    labels_by_key = {key: _parse_key(key) for key in keys}
    labels: list[Any] = list(dict.fromkeys(labels_by_key.values()))
    if None in labels:
        key = next(key for key, label in labels_by_key.items() if label is None)
        raise build_field_error(
            "table", f"has a key that is {describe_value(key)}, where the {kind}'s name or integer is expected."
        )
    is_numbered = str not in set(map(type, labels))
    if is_numbered:
        labels = sorted([*labels, *(other for other in others if isinstance(other, int))])
        others = [other for other in others if isinstance(other, str)]
    if names is not None:
        labels += others
        result, indices = index_listed_labels(kind, labels, names, limits, "model.table")
        indices_by_key = dict(zip(labels, indices, strict=True))
    elif is_numbered and not others and (not labels or labels[0] >= 0):
        max_index = labels[-1] if labels else -1
        check_max_index(kind, max_index, limits, "model.table")
        result = Labels(kind, max_index + 1)
        indices_by_key = dict(zip(labels, labels, strict=True))
    else:
        labels += others
        texts = list(map(str, labels))
        check_distinct_names(kind, texts, lambda _: "table")
        result = read_names(kind, labels if is_numbered else texts, limits)
        indices_by_key = {label: index for index, label in enumerate(labels)}
    return result, indices_by_key | {key: indices_by_key[label] for key, label in labels_by_key.items()}


def _index_states(
    table: Any,
    keys: Any,
    next_state: Sequence[Any],
    terminated: BoolArray | None,
    names: Any,
    terminal_states: Any,
    limits: Limits,
    build_error: Callable[..., InvalidInputError],
) -> tuple[Labels, IndexArray, IndexArray]:
    """Return the labels, the index of each of `keys` and the index of each of `next_state`."""

    def build_next_state_error(label: Label | None, reason: str) -> InvalidInputError:
        entry = next(entry for entry, target in enumerate(next_state) if _parse_key(target) == label)
        return build_error(entry, f"is {describe_value(next_state[entry])}, {reason}", 1)

    if not set(map(type, next_state)) <= {int, str, np.int64}:
        next_labels = list(map(_parse_key, next_state))
        if None in next_labels:
            raise build_next_state_error(None, "where a next state is expected: a name or an integer.")
        next_state = next_labels
    names = None if names is None else read_names("state", names, limits)
    states, indices_by_key = _index_keys("state", keys, limits, names=names)
    encoded_next_state = encode_column(next_state)
    targets = {target: _parse_key(target) for target in encoded_next_state.distinct if target not in indices_by_key}
    if None in targets.values():
        raise build_next_state_error(None, "which is too large to be a next state.")
    unlisted: list[Any] = [label for label in dict.fromkeys(targets.values()) if label not in indices_by_key]
    if unlisted and names is None:
        # These are rejected before they are numbered, since one large number would allocate that many states.
        plausible = _get_plausible_range(indices_by_key, len(unlisted))
        declared = set(map(_parse_key, read_terminal_labels(split_terminal_states(terminal_states)[0])))
        continuing_codes = encoded_next_state.codes if terminated is None else encoded_next_state.codes[~terminated]
        reached = {targets.get(encoded_next_state.distinct[code]) for code in np.unique(continuing_codes).tolist()}
        reached = reached.intersection(unlisted) - declared
        unknown = [
            label
            for label in unlisted
            if label in reached and (is_list(table) or (isinstance(label, int) and label not in plausible))
        ]
        if unknown:
            others = f", nor {len(reached) - 1:,} more of the next states" if len(reached) > 1 else ""
            hint = "Correct the next state, add its entry or, if the process ends there, list it in terminal_states."
            raise build_next_state_error(
                unknown[0], f"but the table has no state {quote_value(unknown[0])}{others}. {hint}"
            )
    if unlisted:
        states, indices_by_key = _index_keys("state", keys, limits, unlisted, names)
    indices_by_key |= {target: indices_by_key[label] for target, label in targets.items()}
    state = np.fromiter(map(indices_by_key.__getitem__, keys), np.uint32, len(keys))
    return states, state, encoded_next_state.map_codes(map(indices_by_key.__getitem__, encoded_next_state.distinct))


def _get_plausible_range(keys: Iterable[Any], margin: int) -> range:
    """Return the integers that may be next states without a key. One beyond `margin` of the keys is probably a typo."""
    numbers = [key for key in keys if isinstance(key, int)]
    if not numbers:
        return range(0)
    return range(min(numbers) - margin if min(numbers) < 0 else 0, max(numbers) + margin + 1)
