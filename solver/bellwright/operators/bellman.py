"""The Bellman operator: sweeps of the backup, batched when small, threaded and with action elimination when large."""

from typing import ClassVar, NamedTuple

import numpy as np

from bellwright.core import parallel
from bellwright.core.arrays import EPSILON, FloatArray, IndexArray
from bellwright.core.errors import build_overflow_error
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.mdp import SparseMDP
from bellwright.operators.action_elimination import ActionEliminator
from bellwright.operators.kernels.backup import BackupOptions
from bellwright.operators.kernels.sweeps import COLUMN_COUNT, DELTA, DONE_SWEEPS, STARTED_CHUNKS, run_sweeps
from bellwright.reductions import extract_policy_mdp

# Transitions in a sweep from which action elimination repays its set-up, and in a batch from which threads do.
_MIN_LARGE_WORK = 250_000
# Transitions in the smallest sweep that is split into chunks, and in one chunk of a large sweep.
_MIN_SPLIT_WORK = 20_000
_CHUNK_WORK = 1_000_000
# More chunks than threads even out the load when one thread is slow.
_MAX_CHUNKS_PER_THREAD = 3
# A batch ends after this many transitions or sweeps, so that the time limit is checked. Each sweep has a fixed cost.
_MAX_BATCH_WORK = 50_000_000
_MAX_BATCH_SIZE = 4096
_SWEEP_OVERHEAD = 20
# Copying a policy's rows side by side pays for this many sweeps, if they are short and a small part of the MDP.
_MIN_PACKED_SWEEPS = 8
_MAX_PACKED_ROW_LENGTH = 128
_MAX_PACKED_FRACTION = 2 / 3
# The difference of two values below this is finite.
_MAX_MAGNITUDE = 1e307
_NO_UPPER_BOUNDS = np.empty(0)


class SweepStatistics(NamedTuple):
    """What the last sweep of a batch did. It is all that a certificate needs to know of the operator."""

    min_change: float
    max_change: float
    min_value: float
    max_value: float
    min_action_gap: float
    """How near to the best Q-value any action came that is earlier than the chosen one."""
    change_count: int
    """States whose action changed."""
    delta: float
    """The largest absolute change."""
    magnitude: float
    """No value that a sweep of the batch read from a swept state, or wrote, was larger in size."""
    rounding_error: float
    tie_margin: float
    """The most that the policy may have lost to a tie."""
    deltas: FloatArray
    """The `delta` of each sweep in the batch."""
    is_exact_backup: bool
    """Whether the iterate was left as Tv for every state of the MDP: synchronous, and over all actions."""
    is_in_place: bool
    gain_magnitude: float = 0.0
    """Under relative value iteration, a lower bound on the largest absolute gain."""


class BellmanOperator:
    """Applies backups to one iterate, on `states` or on every state that is not terminal.

    The contract:
    - `sweep` writes only the iterate's entries for its states. It may replace `iterate.values` by another array.
    - Between sweeps, the caller may change the iterate at those states, and at other states if `states` was given.
    - The attributes are read-only, but for `relaxation_factor`. A sweep returns all that it measured.
    - The result does not depend on the number of threads.
    """

    relaxation_factor = 1.0
    """The fraction of each change that is applied."""
    is_closed: ClassVar[bool] = False
    """Whether the blocks are closed classes at discount 1, which have gains and relative values."""

    def __init__(self, mdp: SparseMDP, iterate: Iterate, states: IndexArray | None = None) -> None:
        self.mdp = mdp
        self.iterate = iterate
        self._is_whole = states is None
        self._states = mdp.list_active_states() if states is None else states
        self.has_fixed_states = len(self._states) < mdp.state_count
        has_terminal_states = self._is_whole and self.has_fixed_states
        self.terminal_magnitude = compute_magnitude(mdp.terminal_value) if has_terminal_states else 0.0
        self.last_improvement: SweepStatistics | None = None
        """The last synchronous sweep over all actions of all states, from which progress reports take a bound."""
        self._rounding_error = mdp.reward_error
        self._min_magnitude = self.terminal_magnitude
        self._spare_values: FloatArray | None = None
        self._work = mdp.transition_count * len(self._states) // mdp.state_count
        self._policy_work = self._work * mdp.state_count // max(mdp.state_count, mdp.pair_count)
        self._eliminator: ActionEliminator | None = None
        self._packed: tuple[IndexArray, SparseMDP, IndexArray] | None = None
        self._chunk_starts = {1: np.array([0, len(self._states)], np.uint32)}

    @property
    def states(self) -> IndexArray:
        return self._states

    @property
    def blocks(self) -> list[IndexArray]:
        """The sets of states that a policy evaluation solves one at a time."""
        return [self._states]

    def fork(self, iterate: Iterate) -> "BellmanOperator":
        """Return a plain operator on another `iterate` that shares this one's upper bounds, which hold for any."""
        operator = BellmanOperator(self.mdp, iterate)
        if self._work >= _MIN_LARGE_WORK:
            operator._eliminator = self._eliminator = self._eliminator or ActionEliminator(self.mdp)
        return operator

    def invert_order(self) -> None:
        """Make later in-place sweeps run in the opposite direction."""
        self._states = self._states[::-1].copy()

    def sweep(
        self,
        *,
        improve: bool,
        in_place: bool = False,
        count: int = 1,
        theta: float = 0.0,
        tie_margin: float | None = None,
        keep_action_on_tie: bool = True,
        reward_offset: float = 0.0,
        stride: int = 1,
    ) -> SweepStatistics:
        """Make at least one and at most `count` sweeps, stopping once the largest change is below `theta`.

        `tie_margin` defaults to the previous sweep's rounding error. `BackupOptions` describes the other parameters.
        Raises UnsolvableError if a value overflows.
        """
        mdp = self.mdp
        values = self.iterate.values
        policy = self.iterate.policy
        work = self._work if improve else self._policy_work
        is_exact_backup = improve and not in_place and stride == 1
        q_upper_bound = _NO_UPPER_BOUNDS
        upper_bound_offset = 0.0
        group_shift = 0
        if is_exact_backup and work >= _MIN_LARGE_WORK and mdp.pair_count > len(self._states):
            self._eliminator = self._eliminator or ActionEliminator(mdp)
            q_upper_bound = self._eliminator.q_upper_bound
            upper_bound_offset = self._eliminator.update_offset(values)
            group_shift = self._eliminator.group_shift
        count = min(count, 1 + _MAX_BATCH_WORK // (work + _SWEEP_OVERHEAD), _MAX_BATCH_SIZE)
        count = count if self._is_whole and not len(q_upper_bound) else 1
        # Shared rows are packed without a copy of their entries, which pays within a sweep or two.
        is_packing_due = count >= _MIN_PACKED_SWEEPS or (mdp.has_shared_rows and self._is_whole)
        if not improve and is_packing_due and work >= _MIN_SPLIT_WORK:
            mdp, policy = self._pack_policy()
        if not in_place and self._spare_values is None:
            self._spare_values = values.copy()
        updated = values if in_place or self._spare_values is None else self._spare_values
        tie_margin = self._rounding_error if tie_margin is None else tie_margin
        options = BackupOptions(
            improve,
            tie_margin,
            keep_action_on_tie,
            reward_offset,
            self.relaxation_factor,
            upper_bound_offset,
            group_shift,
            stride,
        )
        is_parallel = work >= _MIN_SPLIT_WORK and work * count >= _MIN_LARGE_WORK and not in_place
        chunk_starts = self._split_states(work) if is_parallel else self._chunk_starts[1]
        counters = np.zeros(STARTED_CHUNKS + count, np.int64)
        table = np.empty((count, len(chunk_starts) - 1, COLUMN_COUNT))
        # Numba finds the type of a plain tuple faster than that of a named one.
        arguments = (mdp, self._states, chunk_starts, values, updated, policy, q_upper_bound, options[:], theta)
        if is_parallel:
            parallel.run_in_parallel(run_sweeps, *arguments, counters, table)
        else:
            run_sweeps(*arguments, counters, table)
        count = counters.item(DONE_SWEEPS)
        if not in_place and not self._is_whole:
            values[self._states] = updated[self._states]
        elif not in_place and count % 2:
            self.iterate.values = updated
            self._spare_values = values
        is_exact_backup &= self._is_whole and self.relaxation_factor == 1
        sweep = self._summarize_batch(table[:count, 0], options, is_exact_backup, in_place)
        if is_exact_backup:
            self.last_improvement = sweep
        return sweep

    def improve_policy(self, *, tie_margin: float | None = None, keep_action_on_tie: bool = True) -> SweepStatistics:
        """Make the policy greedy, and leave the values as they are. `tie_margin` defaults to their rounding error."""
        values = self.iterate.values.copy()
        tie_margin = self.compute_rounding_error() if tie_margin is None else tie_margin
        sweep = self.sweep(improve=True, tie_margin=tie_margin, keep_action_on_tie=keep_action_on_tie)
        self.iterate.values = values
        return sweep._replace(is_exact_backup=False)

    def compute_rounding_error(self) -> float:
        """Return the error bound of one backup of the iterate's present values. Raises UnsolvableError on overflow."""
        magnitude = float(np.abs(self.iterate.values).max())
        if not magnitude < _MAX_MAGNITUDE:
            raise build_overflow_error()
        return self.mdp.compute_rounding_error(magnitude)

    def compute_span(self, sweep: SweepStatistics) -> float:
        """Return the span of a sweep's changes, with 0 for each state that is not swept."""
        if self.has_fixed_states:
            return max(sweep.max_change, 0) - min(sweep.min_change, 0)
        return sweep.max_change - sweep.min_change

    def is_stall_possible(self, sweep: SweepStatistics, *, improve: bool) -> bool:
        """Whether more sweeps of this kind might never make the change smaller."""
        return sweep.delta <= sweep.rounding_error

    def _summarize_batch(
        self, table: FloatArray, options: BackupOptions, is_exact_backup: bool, in_place: bool
    ) -> SweepStatistics:
        min_change, max_change, min_value, max_value, min_action_gap, change_count, delta, magnitude = table[
            -1
        ].tolist()
        if not magnitude < _MAX_MAGNITUDE:
            raise build_overflow_error()
        # Values that tend to 0 would otherwise be refined until they underflow.
        self._min_magnitude = max(self._min_magnitude, EPSILON * magnitude)
        magnitude = max(magnitude + abs(options.reward_offset), self._min_magnitude)
        self._rounding_error = self.mdp.compute_rounding_error(magnitude)
        return SweepStatistics(
            min_change,
            max_change,
            min_value,
            max_value,
            min_action_gap,
            int(change_count),
            delta,
            magnitude,
            self._rounding_error,
            options.tie_margin,
            table[:, DELTA],
            is_exact_backup,
            in_place,
        )

    def _split_states(self, work: int) -> IndexArray:
        """Return the offsets of chunks of about equal work."""
        chunk_count = parallel.get_thread_count() * min(_MAX_CHUNKS_PER_THREAD, 1 + work // _CHUNK_WORK)
        if chunk_count not in self._chunk_starts:
            states = self._states
            pair_start = self.mdp.pair_start
            # Among many states the work evens out, and counting it would take as long as a sweep.
            if len(states) < _MIN_SPLIT_WORK:
                cumulative = np.cumsum(pair_start[states + 1] - pair_start[states])
            else:
                cumulative = np.arange(len(states))
            targets = np.arange(1, chunk_count) * float(cumulative[-1]) / chunk_count
            offsets = np.searchsorted(cumulative, targets.astype(cumulative.dtype))
            self._chunk_starts[chunk_count] = np.array([0, *offsets, len(states)], np.uint32)
        return self._chunk_starts[chunk_count]

    def _pack_policy(self) -> tuple[SparseMDP, IndexArray]:
        """Return an MDP of the policy's rows alone, which takes far less of the cache, and its only policy."""
        mdp = self.mdp
        policy = self.iterate.policy
        has_long_copy = not mdp.has_shared_rows and self._policy_work > _MAX_PACKED_ROW_LENGTH * len(self._states)
        if has_long_copy or self._policy_work > _MAX_PACKED_FRACTION * self._work:
            return mdp, policy
        if self._packed is None or not np.array_equal(policy, self._packed[0]):
            # Frees the previous copy first.
            self._packed = None
            packed = extract_policy_mdp(mdp, policy)
            self._packed = policy.copy(), packed, packed.build_first_policy()
        return self._packed[1:]
