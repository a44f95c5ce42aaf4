"""Kernels that validate, sort and compress a model's input arrays.

Every input is one-dimensional, contiguous and read-only, so each kernel has one signature. Indices are in range.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import EPSILON, BoolArray, FloatArray, IndexArray
from bellwright.core.jit.decorators import inlined, kernel, vectorized_kernel
from bellwright.readers.numbers import ROW_SUM_TOLERANCE

# Above this relative error from cancellation, an expected reward is summed again exactly if its terms allow that:
# probabilities that are multiples of 1/1024 and whole rewards, whose products fit 64 bits.
_NEGLIGIBLE_CANCELLATION = 1e-12
_EXACT_DENOMINATOR = 2**10
_MAX_EXACT_REWARD = 9e15


@kernel
def count_nonzero(cells: FloatArray) -> int:
    count = 0
    for index in range(len(cells)):
        count += cells[index] != 0
    return count


@kernel
def compress_cells(
    cells: FloatArray,
    rewards: FloatArray,
    shape: tuple[int, int, int],
    strides: tuple[int, int, int],
    next_state: IndexArray,
    probability: FloatArray,
    reward: FloatArray,
) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Fill the last three arrays from a flat tensor's nonzero cells, and return each row's state, action and start.

    `shape` and `strides` are in the order state, action, next state. `rewards` is laid out like `cells`, or empty.
    Every cell is written and only a nonzero one kept, which avoids a branch but needs one spare element.
    """
    row_count = shape[0] * shape[1]
    state = np.empty(row_count, np.uint32)
    action = np.empty(row_count, np.uint32)
    row_start = np.zeros(row_count + 1, np.uint32)
    output_index = np.uint64(0)
    for row in range(row_count):
        state[row], action[row] = divmod(row, shape[1])
        first = state[row] * strides[0] + action[row] * strides[1]
        for target in range(shape[2]):
            cell = cells[np.uint64(first + target * strides[2])]
            next_state[output_index] = target
            probability[output_index] = cell
            output_index += np.uint64(cell != 0)
        row_start[row + 1] = output_index
        if len(rewards):
            for entry in range(row_start[row], row_start[row + 1]):
                reward[entry] = rewards[first + next_state[entry] * strides[2]]
    return state, action, row_start


@kernel
def compute_group_starts(keys: IndexArray, count: int) -> IndexArray:
    """Return the `count + 1` offsets at which the keys 0 to `count - 1` would start if `keys` were sorted."""
    starts = np.zeros(count + 1, np.uint32)
    for key in keys:
        starts[key + 1] += 1
    for key in range(count):
        starts[key + 1] += starts[key]
    return starts


@kernel
def compute_sort_permutation(keys: IndexArray, count: int) -> tuple[IndexArray, NDArray[np.intp]]:
    """Return `compute_group_starts` and each entry's destination index in a stable counting sort."""
    starts = compute_group_starts(keys, count)
    next_free = starts.copy()
    destinations = np.empty(len(keys), np.intp)
    for entry, key in enumerate(keys):
        destinations[entry] = next_free[key]
        next_free[key] += 1
    return starts, destinations


@kernel
def count_pairs(state: IndexArray, action: IndexArray) -> int:
    """Return the number of distinct state-action pairs, or -1 if they are not in ascending order."""
    count = min(len(state), 1)
    is_unordered = False
    for entry in range(len(state) - 1):
        same_state = state[entry + 1] == state[entry]
        is_unordered |= (state[entry + 1] < state[entry]) | (same_state & (action[entry + 1] < action[entry]))
        count += (not same_state) | (action[entry + 1] != action[entry])
    return -1 if is_unordered else count


@kernel
def find_pair_starts(state: IndexArray, action: IndexArray, count: int) -> IndexArray:
    """Return the `count + 1` offsets of the runs of entries with equal state and action."""
    starts = np.zeros(count + 1, np.uint32)
    run = 1
    for entry in range(1, len(state)):
        starts[run] = entry
        run += (state[entry] != state[entry - 1]) | (action[entry] != action[entry - 1])
    starts[count] = len(state)
    return starts


@vectorized_kernel
def _sum_probabilities(probability: FloatArray, start: int, end: int) -> tuple[float, int, int]:
    """Return a row's sum, its number of positive entries and its number of zeros."""
    total = 0.0
    positive_count = 0
    zero_count = 0
    for entry in range(np.uint64(start), np.uint64(end)):
        total += probability[entry]
        positive_count += probability[entry] > 0
        zero_count += probability[entry] == 0
    return total, positive_count, zero_count


@inlined
def _is_inexact(total: float, size: int) -> bool:
    return abs(total - 1) > (size + 1) * EPSILON


@inlined
def _compute_reward_parts(
    probability: FloatArray, reward: FloatArray, start: int, end: int, total: float
) -> tuple[float, float]:
    """Return the expected positive and negative parts of a row's rewards. Their sizes bound the cancellation."""
    positive_part = 0.0
    negative_part = 0.0
    min_reward = np.inf
    max_reward = -np.inf
    for entry in range(np.uint64(start), np.uint64(end)):
        if probability[entry] > 0:
            if np.isnan(reward[entry]):
                return np.nan, np.nan
            positive_part += probability[entry] * max(reward[entry], 0.0)
            negative_part += probability[entry] * max(-reward[entry], 0.0)
            min_reward = min(min_reward, reward[entry])
            max_reward = max(max_reward, reward[entry])
    # A reward that is constant along the row is returned exactly, which preserves ties between actions.
    if min_reward == max_reward:
        return max(max_reward, 0.0), max(-min_reward, 0.0)
    return min(positive_part / total, max(max_reward, 0.0)), min(negative_part / total, max(-min_reward, 0.0))


@inlined
def _sum_rewards_exactly(
    probability: FloatArray, reward: FloatArray, start: int, end: int, pair_reward: float
) -> float:
    """Return a row's expected reward by integer arithmetic, or NaN unless its numbers are all free of rounding."""
    total = 0
    total_weight = 0
    for entry in range(np.uint64(start), np.uint64(end)):
        weight = probability[entry] * _EXACT_DENOMINATOR
        if weight:
            if weight % 1 or reward[entry] % 1 or abs(reward[entry]) + abs(pair_reward) > _MAX_EXACT_REWARD:
                return np.nan
            total += int(weight) * (int(reward[entry]) + int(pair_reward))
            total_weight += int(weight)
    return total / _EXACT_DENOMINATOR if total_weight == _EXACT_DENOMINATOR and not pair_reward % 1 else np.nan


@inlined
def _find_finite_reward(pair_reward: float, outcome_reward: FloatArray, start: int, end: int) -> float:
    """Return one finite, nonzero reward of a row, or 0 if it has none."""
    for entry in range(np.uint64(start), np.uint64(end)):
        if outcome_reward[entry] != 0 and np.isfinite(outcome_reward[entry]):
            return float(outcome_reward[entry])
    return pair_reward if np.isfinite(pair_reward) else 0.0


class RowSummary(NamedTuple):
    """The result of `validate_rows`. A row index of -1 means that there is no such row."""

    row_lengths: IndexArray
    """Each row's number of positive entries, or 0 if the row is dropped."""
    rewards: FloatArray
    """Each row's expected reward: 0 for an ignored row, and `_find_finite_reward` for an all-zero one."""
    invalid_row: int
    """The first invalid row. If there is one, the other fields are incomplete."""
    positive_infinite_row: int
    """The first row with reward inf."""
    negative_infinite_row: int
    """The first row with reward -inf."""
    pair_count: int
    """The number of rows that are kept."""
    transition_count: int
    """The number of positive entries in those rows."""
    needs_rescaling: bool
    """Whether the sum of one of those rows differs from 1 by more than its rounding error."""
    reward_error: float
    """`ModelData.reward_error`."""


@kernel
def validate_rows(
    state: IndexArray,
    row_start: IndexArray,
    probability: FloatArray,
    pair_reward: FloatArray,
    outcome_reward: FloatArray,
    is_ignored: BoolArray,
) -> RowSummary:
    """Validate each row and compute its expected reward. Either reward may be empty. `is_ignored` is per state."""
    row_lengths = np.zeros(len(state), np.uint32)
    rewards = np.empty(len(state))
    invalid_row = -1
    positive_infinite_row = -1
    negative_infinite_row = -1
    pair_count = 0
    transition_count = 0
    needs_rescaling = False
    reward_error = 0.0
    for row in range(len(state)):
        start = row_start[row]
        end = row_start[row + 1]
        total, size, zero_count = _sum_probabilities(probability, start, end)
        row_reward = pair_reward[row] if len(pair_reward) else 0.0
        if is_ignored[state[row]]:
            rewards[row] = 0.0
            continue
        if zero_count == end - start:
            rewards[row] = _find_finite_reward(row_reward, outcome_reward, start, end if len(outcome_reward) else start)
            continue
        positive_part = 0.0
        negative_part = 0.0
        if len(outcome_reward) and size:
            positive_part, negative_part = _compute_reward_parts(
                probability, outcome_reward, start, end, total if total > 0 else 1.0
            )
        reward = row_reward + (positive_part - negative_part)
        if np.isinf(reward) and (np.isinf(row_reward) or np.isinf(positive_part) or np.isinf(negative_part)):
            if reward > 0 and positive_infinite_row < 0:
                positive_infinite_row = row
            if reward < 0 and negative_infinite_row < 0:
                negative_infinite_row = row
            rewards[row] = reward
            continue
        if size + zero_count != end - start or not abs(total - 1) <= ROW_SUM_TOLERANCE or not np.isfinite(reward):
            invalid_row = row
            break
        relative_error = (size + 2) * EPSILON
        cancellation_error = (
            2 * relative_error * min(positive_part + max(row_reward, 0.0), negative_part + max(-row_reward, 0.0))
        )
        if cancellation_error > _NEGLIGIBLE_CANCELLATION * abs(reward):
            exact_reward = _sum_rewards_exactly(probability, outcome_reward, start, end, row_reward)
            if not np.isnan(exact_reward):
                cancellation_error = 0.0
                reward = exact_reward
            elif abs(reward) <= cancellation_error:
                cancellation_error += 2 * abs(reward)
                reward = 0.0
        reward_error = max(reward_error, cancellation_error)
        row_lengths[row] = size
        rewards[row] = reward
        pair_count += 1
        transition_count += size
        needs_rescaling |= _is_inexact(total, size)
    return RowSummary(
        row_lengths=row_lengths,
        rewards=rewards,
        invalid_row=invalid_row,
        positive_infinite_row=positive_infinite_row,
        negative_infinite_row=negative_infinite_row,
        pair_count=pair_count,
        transition_count=transition_count,
        needs_rescaling=needs_rescaling,
        reward_error=reward_error,
    )


@kernel
def pack_rows(
    rows: IndexArray,
    row_start: IndexArray,
    next_state: IndexArray,
    probability: FloatArray,
    packed_next_state: IndexArray,
    packed_probability: FloatArray,
) -> None:
    """Copy the positive entries of `rows` to the last two arrays, and rescale each row that does not sum to 1.

    If `rows` is ascending, the outputs may alias the inputs.
    """
    output_index = np.uint64(0)
    for row in rows:
        total, size, _ = _sum_probabilities(probability, row_start[row], row_start[row + 1])
        divisor = total if _is_inexact(total, size) else 1.0
        for entry in range(np.uint64(row_start[row]), np.uint64(row_start[row + 1])):
            if probability[entry] > 0:
                packed_next_state[output_index] = next_state[entry]
                packed_probability[output_index] = probability[entry] / divisor
                output_index += np.uint64(1)


@kernel
def measure_rows(row_start: IndexArray, next_state: IndexArray) -> tuple[int, bool]:
    """Return the maximum row length, and whether `next_state` is strictly increasing within every row."""
    max_length = 0
    is_unordered = False
    for row in range(len(row_start) - 1):
        max_length = max(max_length, int(np.int64(row_start[row + 1]) - np.int64(row_start[row])))
        if not is_unordered:
            for entry in range(np.uint64(row_start[row] + 1), np.uint64(row_start[row + 1])):
                is_unordered |= next_state[entry] <= next_state[entry - np.uint64(1)]
    return max_length, not is_unordered
