"""The history of one solve, thinned evenly so that its size is bounded."""

from bellwright.core.results import HistoryEntry, Snapshot
from bellwright.driver.monitor import Monitor
from bellwright.driver.steps import Step

MAX_HISTORY_ENTRIES = 1000
MAX_HISTORY_VALUES = 1_000_000
# The first entry, the last, and one between.
_MIN_HISTORY_ENTRIES = 3


def compute_batch_size(sweep_count: int) -> int:
    """Return how many sweeps may follow `sweep_count` as one step: as many as a thinned history leaves out anyway."""
    stride = 1 << (sweep_count // MAX_HISTORY_ENTRIES).bit_length()
    return stride - sweep_count % stride


class HistoryRecorder:
    """Keeps the first entry, the last, and those whose sweep is a multiple of a stride that doubles when it is full."""

    def __init__(self, values_per_entry: int) -> None:
        self.entries: list[HistoryEntry] = []
        self._stride = 1
        capacity = MAX_HISTORY_VALUES // max(1, values_per_entry)
        self._capacity = max(_MIN_HISTORY_ENTRIES, min(MAX_HISTORY_ENTRIES, capacity))

    def record_step(self, step: Step, monitor: Monitor, snapshot: Snapshot | None) -> None:
        """`monitor` has already counted `step`."""
        last_sweep = monitor.sweep_count
        iteration = monitor.iteration_count + (step.phase == "evaluation")
        if step.records_each_sweep and step.sweep:
            first_sweep = last_sweep - step.sweep_count + 1
            for sweep in range(first_sweep + (-first_sweep % self._stride), last_sweep, self._stride):
                delta = step.sweep.deltas.item(sweep - first_sweep)
                self._append_entry(HistoryEntry(sweep, iteration, step.phase, delta, 0))
        # Adding 0.0 turns a negative zero into a plain one.
        self._append_entry(
            HistoryEntry(last_sweep, iteration, step.phase, step.delta + 0.0, step.change_count, snapshot)
        )

    def _append_entry(self, entry: HistoryEntry) -> None:
        # The newest entry is always kept, until a newer one shows that it was not the last.
        if len(self.entries) > 1 and self.entries[-1].sweep % self._stride:
            self.entries.pop()
        while len(self.entries) >= self._capacity:
            self._stride *= 2
            self.entries[1:] = [kept for kept in self.entries[1:] if kept.sweep % self._stride == 0]
        self.entries.append(entry)
