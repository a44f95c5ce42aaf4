"""The builder's compiled loops. None depends on a model's formulas, so no request compiles anything."""

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import FloatArray
from bellwright.core.jit.decorators import ONE, inlined, kernel, unsigned
from bellwright.core.jit.intrinsics import prefetch_element

WordArray = NDArray[np.uint64]
OffsetArray = NDArray[np.int64]

# A product that underflows keeps this probability, so that the outcome stays possible.
MIN_PROBABILITY = float(np.finfo(np.float64).tiny)
# 2**64 divided by the golden ratio (Fibonacci hashing).
_HASH_MULTIPLIER = unsigned(0x9E3779B97F4A7C15)
_HALF_WORD = unsigned(32)
_LOW_HALF = unsigned(2**32 - 1)
# A sort key has an entry's position in its row below its index. `split_outcomes` keeps rows shorter than that.
_POSITION_BITS = unsigned(24)
_POSITION_MASK = unsigned(2**24 - 1)
# How many sequences ahead a hash slot is prefetched: enough to cover the memory latency.
_PREFETCH_DISTANCE = 16


@inlined
def _hash_word(digest: int, word: int) -> int:
    # A small whole float has only high bits, and multiplication carries bits upwards only.
    product = (digest + (word ^ (word >> _HALF_WORD))) * _HASH_MULTIPLIER
    return product ^ (product >> _HALF_WORD)


@kernel
def intern_sequences(
    starts: OffsetArray, words: WordArray, slots: WordArray, pool_starts: OffsetArray, pool: WordArray, count: int
) -> tuple[OffsetArray, int]:
    """Return each sequence's index in a pool of `count` distinct ones, to which new ones are added, and the new count.

    `slots` is an open-addressing hash table, whose entries hold half of a hash above an index plus 1. The caller
    provides room for every sequence in all three arrays.
    """
    sequence_count = len(starts) - 1
    digests = np.empty(sequence_count, np.uint64)
    for sequence in range(sequence_count):
        digest = ONE
        for position in range(unsigned(starts[sequence]), unsigned(starts[sequence + 1])):
            digest = _hash_word(digest, words[position])
        digests[sequence] = digest
    mask = unsigned(len(slots) - 1)
    indices = np.empty(sequence_count, np.int64)
    for sequence in range(sequence_count):
        prefetch_element(slots, digests[min(sequence + _PREFETCH_DISTANCE, sequence_count - 1)] & mask)
        start = unsigned(starts[sequence])
        length = unsigned(starts[sequence + 1]) - start
        tag = digests[sequence] >> _HALF_WORD
        slot = digests[sequence] & mask
        while slots[slot]:
            index = (slots[slot] & _LOW_HALF) - ONE
            if slots[slot] >> _HALF_WORD == tag:
                pool_start = unsigned(pool_starts[index])
                is_equal = unsigned(pool_starts[index + ONE]) - pool_start == length
                for offset in range(length if is_equal else unsigned(0)):
                    is_equal &= pool[pool_start + offset] == words[start + offset]
                if is_equal:
                    break
            slot = (slot + ONE) & mask
        if not slots[slot]:
            pool_start = unsigned(pool_starts[count])
            for offset in range(length):
                pool[pool_start + offset] = words[start + offset]
            count += 1
            pool_starts[count] = pool_start + length
            slots[slot] = tag << _HALF_WORD | unsigned(count)
        indices[sequence] = (slots[slot] & _LOW_HALF) - ONE
    return indices, count


@kernel
def concatenate_ranges(firsts: OffsetArray, lengths: OffsetArray) -> tuple[OffsetArray, OffsetArray]:
    """Return the offsets and the entries of the ranges that start at `firsts`, one after another."""
    starts = np.zeros(len(firsts) + 1, np.int64)
    for index in range(len(firsts)):
        starts[index + 1] = starts[index] + lengths[index]
    entries = np.empty(starts[-1], np.int64)
    for index in range(len(firsts)):
        start = unsigned(starts[index])
        first = firsts[index]
        for offset in range(lengths[index]):
            entries[start + unsigned(offset)] = first + offset
    return starts, entries


@inlined
def _compute_sum_error(left: float, right: float, total: float) -> float:
    """Return exactly what rounding removed from `total`, the float sum of the other two (Knuth's TwoSum)."""
    right_part = total - left
    return (left - (total - right_part)) + (right - right_part)


@kernel
def sum_groups(starts: OffsetArray, terms: FloatArray) -> FloatArray:
    """Return each group's sum, compensated so that its error does not grow with the number of terms."""
    sums = np.empty(len(starts) - 1)
    for group in range(len(sums)):
        total = 0.0
        compensation = 0.0
        for position in range(unsigned(starts[group]), unsigned(starts[group + 1])):
            compensation += _compute_sum_error(total, terms[position], total + terms[position])
            total += terms[position]
        sums[group] = total + compensation
    return sums


@kernel
def merge_outcomes(
    starts: OffsetArray, columns: WordArray, probability: FloatArray
) -> tuple[OffsetArray, OffsetArray, FloatArray]:
    """Merge the outcomes of each group that are equal in every row of `columns`, with compensated sums.

    Returns the groups' new offsets, and each merged outcome's first original and its probability.
    """
    slot_count = 2
    for group in range(len(starts) - 1):
        while slot_count < 2 * (starts[group + 1] - starts[group]):
            slot_count *= 2
    mask = unsigned(slot_count - 1)
    digests = np.ones(len(probability), np.uint64)
    for column in columns:
        for outcome in range(len(digests)):
            digests[outcome] = _hash_word(digests[outcome], column[outcome])
    # A slot is free if it refers to an earlier group, so the table is never cleared.
    slots = np.full(slot_count, -1, np.int64)
    merged_starts = np.zeros(len(starts), np.int64)
    originals = np.empty(len(probability), np.int64)
    sums = np.empty(len(probability))
    compensations = np.empty(len(probability))
    count = 0
    for group in range(len(starts) - 1):
        first = count
        for outcome in range(unsigned(starts[group]), unsigned(starts[group + 1])):
            slot = digests[outcome] & mask
            while slots[slot] >= first:
                original = unsigned(originals[unsigned(slots[slot])])
                is_equal = digests[original] == digests[outcome]
                for row in range(unsigned(len(columns) if is_equal else 0)):
                    is_equal &= columns[row, original] == columns[row, outcome]
                if is_equal:
                    break
                slot = (slot + ONE) & mask
            if slots[slot] < first:
                slots[slot] = count
                originals[count] = outcome
                sums[count] = probability[outcome]
                compensations[count] = 0.0
                count += 1
            else:
                merged = unsigned(slots[slot])
                total = sums[merged] + probability[outcome]
                compensations[merged] += _compute_sum_error(sums[merged], probability[outcome], total)
                sums[merged] = total
        merged_starts[group + 1] = count
    for merged in range(count):
        sums[merged] += compensations[merged]
    return merged_starts, originals[:count], sums[:count]


@kernel
def decode_indices(indices: OffsetArray, counts: OffsetArray) -> FloatArray:
    """Return the digits of ascending `indices`, a row per digit, where `counts` are the radices."""
    digits = np.empty((len(counts), len(indices)))
    current = np.zeros(len(counts), np.int64)
    previous_index = 0
    for position, index in enumerate(indices):
        # Adding the difference to the previous digits avoids most divisions.
        carry = index - previous_index
        previous_index = index
        for digit in range(len(counts) - 1, -1, -1):
            value = current[digit] + carry
            carry = 0
            if not 0 <= value < counts[digit]:
                carry, value = divmod(value, counts[digit])
            current[digit] = value
            digits[digit, position] = value
    return digits


@kernel
def normalize_rows(
    starts: OffsetArray, next_index: FloatArray, probability: FloatArray
) -> tuple[FloatArray, WordArray, FloatArray]:
    """Sort each row by `next_index`, which is below 2**40, and rescale its probabilities to sum to 1.

    Returns each row's first index, which is NaN if any is, the indices relative to it, and the probabilities.
    """
    totals = sum_groups(starts, probability)
    offsets = np.empty(len(totals))
    keys = np.empty(len(probability), np.uint64)
    sorted_probability = np.empty(len(probability))
    for row in range(len(totals)):
        start = unsigned(starts[row])
        end = unsigned(starts[row + 1])
        # A draw is often subtracted, and then the reversed row is nearly sorted.
        is_reversed = next_index[start] > next_index[end - ONE]
        has_failed = False
        for position in range(start, end):
            source = start + end - ONE - position if is_reversed else position
            has_failed |= np.isnan(next_index[source])
            keys[position] = unsigned(0 if has_failed else int(next_index[source])) << _POSITION_BITS | source - start
        _sort_range(keys, start, end)
        first = keys[start] >> _POSITION_BITS
        offsets[row] = np.nan if has_failed else first
        for position in range(start, end):
            sorted_probability[position] = probability[start + (keys[position] & _POSITION_MASK)] / totals[row]
            keys[position] = (keys[position] >> _POSITION_BITS) - first
    return offsets, keys, sorted_probability


@inlined
def _sort_range(keys: WordArray, start: int, end: int) -> None:
    """Shellsort with Knuth's gaps, which takes few steps on the short and nearly sorted rows that are usual."""
    gap = ONE
    while gap < (end - start) // unsigned(9):
        gap = unsigned(3) * gap + ONE
    while gap:
        for position in range(start + gap, end):
            key = keys[position]
            target = position
            while target >= start + gap and keys[target - gap] > key:
                keys[target] = keys[target - gap]
                target -= gap
            keys[target] = key
        gap //= unsigned(3)


@kernel
def multiply_rows(
    starts: OffsetArray,
    next_index: FloatArray,
    probability: FloatArray,
    extents: OffsetArray,
    successors: WordArray,
    factors: FloatArray,
) -> tuple[OffsetArray, FloatArray, FloatArray]:
    """Return each row's distribution of its index plus an independent one, whose rows are at `extents`.

    Those refer to `successors` and `factors` as in `SharedRows`.
    """
    product_starts = np.zeros(len(starts), np.int64)
    for row in range(len(extents)):
        length = (starts[row + 1] - starts[row]) * (extents[row, 1] - extents[row, 0])
        product_starts[row + 1] = product_starts[row] + length
    sums = np.empty(product_starts[-1])
    products = np.empty(product_starts[-1])
    position = unsigned(0)
    for row in range(len(extents)):
        start = unsigned(extents[row, 0])
        successor_start = unsigned(extents[row, 2])
        for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            for offset in range(unsigned(extents[row, 1]) - start):
                sums[position] = next_index[entry] + successors[successor_start + offset]
                products[position] = max(probability[entry] * factors[start + offset], MIN_PROBABILITY)
                position += ONE
    return product_starts, sums, products
