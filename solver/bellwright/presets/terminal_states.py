"""Makes more states of a factored preset terminal, after it is built."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bellwright.core.arrays import BoolArray, SignedIndexArray, make_read_only
from bellwright.core.model import ModelData
from bellwright.readers.terminal_states import read_terminal_states, split_terminal_states

_FIELD = "model.terminal_states"


def add_terminal_states(model: ModelData, terminal_states: Any) -> ModelData:
    """Return the factored `model` without the pairs of `terminal_states`, whose value is then 0.

    Raises InvalidInputError if one of them is not a state.
    """
    listed = split_terminal_states(terminal_states)[0]
    if listed is None:
        return model
    if isinstance(listed, list | tuple):
        listed = [model.states.index(entry, _FIELD) if isinstance(entry, Mapping) else entry for entry in listed]
    is_terminal = read_terminal_states(listed, model.states, allow_indices=True)
    return replace(
        _remove_pairs(model, is_terminal),
        iterate_stages=model.iterate_stages and partial(_iterate_stages, model.iterate_stages, is_terminal),
        read_formula_policy=model.read_formula_policy and _MaskedPolicyReader(model.read_formula_policy, is_terminal),
    )


def _remove_pairs(model: ModelData, is_terminal: BoolArray) -> ModelData:
    shared_rows = model.shared_rows
    assert shared_rows is not None
    pair_counts = np.diff(model.pair_start)
    is_kept = np.repeat(~is_terminal, pair_counts)
    pair_row = make_read_only(shared_rows.pair_row[is_kept])
    row_lengths = shared_rows.row_extent[:, 1] - shared_rows.row_extent[:, 0]
    return replace(
        model,
        pair_start=make_read_only(np.append(0, np.cumsum(pair_counts * ~is_terminal)).astype(np.uint32)),
        action=make_read_only(model.action[is_kept]),
        reward=make_read_only(model.reward[is_kept]),
        exit_rate=None if model.exit_rate is None else make_read_only(model.exit_rate[is_kept]),
        shared_rows=shared_rows._replace(
            pair_row=pair_row,
            pair_offset=make_read_only(shared_rows.pair_offset[is_kept]),
            transition_count=int(row_lengths.take(pair_row).sum(dtype=np.int64)),
        ),
    )


def _iterate_stages(
    iterate_stages: Callable[[int], Iterator[ModelData]], is_terminal: BoolArray, horizon: int
) -> Iterator[ModelData]:
    return (_remove_pairs(model, is_terminal) for model in iterate_stages(horizon))


class _MaskedPolicyReader:
    """A `read_formula_policy` with -1 in the added terminal states. Identical arrays stay identical."""

    def __init__(
        self, read_policy: Callable[[Mapping[str, Any], int], SignedIndexArray], is_terminal: BoolArray
    ) -> None:
        self._read_policy = read_policy
        self._is_terminal = is_terminal
        self._cached: tuple[SignedIndexArray, SignedIndexArray] | None = None

    def __call__(self, formulas: Mapping[str, Any], stage: int) -> SignedIndexArray:
        actions = self._read_policy(formulas, stage)
        cached = self._cached
        if cached is None or cached[0] is not actions:
            cached = (actions, np.where(self._is_terminal, np.int32(-1), actions))
            self._cached = cached
        return cached[1]
