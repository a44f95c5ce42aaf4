"""Converts a policy given by labels to pair indices or pair probabilities."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import FloatArray, IndexArray, SignedIndexArray
from bellwright.core.errors import InvalidInputError, quote_value
from bellwright.core.model import ModelData

Entry = TypeVar("Entry")
Int64Array = NDArray[np.int64]

# Accepts probabilities that are rounded to five decimals or stored as float32.
PROBABILITY_SUM_TOLERANCE = 1e-5


class PolicyPairs(NamedTuple):
    """The pairs that a policy takes, in ascending order: at least one in each state that has any."""

    pairs: IndexArray
    probability: FloatArray
    """Each one's positive probability, given its state."""


def check_state_count(model: ModelData, entries: Sequence[Entry], field: str) -> Sequence[Entry]:
    """Return `entries`. Raises InvalidInputError for `field` unless there is one per state."""
    if len(entries) != model.states.count:
        message = f"{field} has {len(entries):,} entries, and the model has {model.states.count:,} states"
        raise InvalidInputError(f"{message}. Give one per state.", field=field)
    return entries


def read_policy_pairs(model: ModelData, labels: Sequence[Any], field: str) -> IndexArray:
    """Return each state's pair index, with shape (states,), given an action label per state.

    None selects the state's first pair, and the entry of a terminal state is ignored.

    Raises:
        InvalidInputError: For `field`, if the length is wrong or an action is unknown or unavailable.
    """
    pairs = model.pair_start[: model.states.count].copy()
    is_active = _is_active(model).tolist()
    assigned_states = [
        state
        for state, label in enumerate(check_state_count(model, labels, field))
        if label is not None and is_active[state]
    ]
    states = np.array(assigned_states, np.int64)
    pairs[states] = _find_pairs(
        model, states, _find_action_indices(model, states, [labels[s] for s in assigned_states], field), field
    )
    return pairs


def find_policy_pairs(model: ModelData, action_index: SignedIndexArray) -> PolicyPairs:
    """Return the pairs of an action index per state. Raises InvalidInputError if an action is unavailable."""
    states = _is_active(model).nonzero()[0]
    return _build_deterministic_policy(model, states, action_index[states].astype(np.int64))


def is_decision_object(model: ModelData, entry: Mapping[Any, Any]) -> bool:
    """Whether `entry` gives one action of a factored model by its decisions, and not probabilities by action label."""
    space = model.actions.space
    return space is not None and any(decision.name in entry for decision in space.variables)


def read_policy(model: ModelData, policy: Any) -> PolicyPairs:
    """Return the pairs of a policy that is given per state.

    `policy` is a list with an entry per state, or a mapping by state label. An entry is an action label, an object
    of decisions, a mapping from action labels to probabilities, or a list with a probability per action.

    Raises:
        InvalidInputError: If an action is unknown or unavailable, or a state's probabilities do not sum to 1.
    """
    entries = _sort_by_state(model, policy) if isinstance(policy, Mapping) else policy
    entries = entries.tolist() if isinstance(entries, np.ndarray) else entries
    if isinstance(entries, str) or not isinstance(entries, Sequence):
        raise InvalidInputError(
            f"policy is {quote_value(policy)}. Give a list with an entry per state.", field="policy"
        )
    is_active = _is_active(model)
    states = is_active.nonzero()[0]
    active_entries = np.fromiter(check_state_count(model, entries, "policy"), object)[is_active].tolist()
    if {int, float, str}.issuperset(map(type, active_entries)):
        return _build_deterministic_policy(model, states, _find_action_indices(model, states, active_entries, "policy"))
    distributions = [
        _read_distribution(model, state, entry) for state, entry in zip(states.tolist(), active_entries, strict=True)
    ]
    entry_states = np.repeat(states, [len(distribution) for distribution in distributions])
    labels = [label for distribution in distributions for label in distribution]
    probabilities = _read_probabilities(
        model, entry_states, [value for distribution in distributions for value in distribution.values()]
    )
    total = np.bincount(entry_states, probabilities, len(is_active))
    if (is_unnormalized := is_active & (np.abs(total - 1) > PROBABILITY_SUM_TOLERANCE)).any():
        state = int(is_unnormalized.argmax())
        raise _build_policy_error(model, state, f"has probabilities that sum to {total[state]:.6g}. Make them sum to 1")
    is_positive = probabilities > 0
    pairs = _find_pairs(
        model,
        entry_states[is_positive],
        _find_action_indices(model, entry_states, labels, "policy")[is_positive],
        "policy",
    )
    # Two labels may name one action.
    pairs, inverse = np.unique(pairs, return_inverse=True)
    pair_probabilities = np.bincount(inverse, (probabilities / total[entry_states])[is_positive], len(pairs))
    return PolicyPairs(pairs.astype(np.uint32), pair_probabilities.astype(np.float64))


def _build_deterministic_policy(model: ModelData, states: Int64Array, actions: Int64Array) -> PolicyPairs:
    return PolicyPairs(_find_pairs(model, states, actions, "policy").astype(np.uint32), np.ones(len(states)))


class _DecisionObject(dict[Any, Any]):
    """An object of decisions that can be a key, so that equal ones are looked up once."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(repr(self))


def _read_distribution(model: ModelData, state: int, entry: Any) -> Mapping[Any, Any]:
    """Return one state's probabilities by action label."""
    if isinstance(entry, Mapping):
        return {_DecisionObject(entry): 1.0} if is_decision_object(model, entry) else entry
    if isinstance(entry, str) or not isinstance(entry, Sequence | np.ndarray):
        return {entry if isinstance(entry, Hashable) else quote_value(entry): 1.0}
    if len(entry) != model.actions.count:
        actual = f"lists {len(entry)} probabilities, and the model has {model.actions.count} actions"
        raise _build_policy_error(model, state, f"{actual}. Give one per action, or an object by label")
    return dict(zip(model.actions.get_labels(np.arange(len(entry))), entry, strict=True))


def _is_active(model: ModelData) -> NDArray[np.bool_]:
    return np.diff(model.pair_start[: model.states.count + 1]) > 0


def _sort_by_state(model: ModelData, policy: Mapping[Any, Any]) -> list[Any]:
    entries: list[Any] = [None] * model.states.count
    for label, entry in policy.items():
        entries[model.states.index(label, "policy")] = entry
    return entries


def _read_probabilities(model: ModelData, states: Int64Array, values: list[Any]) -> FloatArray:
    invalid_types = {kind for kind in set(map(type, values)) if kind is bool or not issubclass(kind, Real)}
    for index, value in enumerate(values):
        if type(value) in invalid_types or not 0 <= value <= 1 + PROBABILITY_SUM_TOLERANCE:
            raise _build_policy_error(
                model, states[index], f"has the probability {quote_value(value)}. Give a number from 0 to 1"
            )
    return np.array(values, np.float64)


def _find_action_indices(model: ModelData, states: Int64Array, labels: list[Any], field: str) -> Int64Array:
    # True equals 1 as a dictionary key, but must not match the label 1.
    labels = [str(label) if type(label) is bool else label for label in labels] if bool in map(type, labels) else labels
    indices_by_label = dict.fromkeys(labels, 0)
    for label in indices_by_label:
        if label is None:
            reason = "has no action, but is not terminal. Give it an action"
            raise _build_policy_error(model, states[labels.index(None)], reason, field)
        try:
            indices_by_label[label] = model.actions.index(label, field)
        except InvalidInputError as error:
            raise InvalidInputError(
                f"At {model.states.format_label(states[labels.index(label)])}, {error}", field=field
            ) from None
    return np.fromiter(map(indices_by_label.__getitem__, labels), np.int64, len(labels))


def _find_pairs(model: ModelData, states: Int64Array, actions: Int64Array, field: str) -> Int64Array:
    """Search each state's own actions by bisection, which needs no array with an entry per pair."""
    pairs = model.pair_start[states].astype(np.int64)
    counts = model.pair_start[states + 1] - pairs
    while counts.max(initial=0) > 1:
        halves = counts >> 1
        pairs += halves * (model.action.take(pairs + halves) <= actions)
        counts -= halves
    if (is_missing := model.action.take(pairs) != actions).any():
        state = int(states[is_missing.argmax()])
        action = int(actions[is_missing.argmax()])
        available = model.actions.get_labels(model.action[model.pair_start[state] : model.pair_start[state + 1]])
        raise _build_policy_error(
            model,
            state,
            f"takes {model.actions.format_label(action)}, which is not available there. "
            f"Use one of {quote_value(available)}",
            field,
        )
    return pairs


def _build_policy_error(model: ModelData, state: int, reason: str, field: str = "policy") -> InvalidInputError:
    return InvalidInputError(f"{field}: {model.states.format_label(state)} {reason}.", field=field)
