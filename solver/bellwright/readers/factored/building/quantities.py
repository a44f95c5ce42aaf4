"""Collects the distinct keys of random quantities over all pairs, and finds the draws behind a failure."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellwright.core.arrays import BoolArray, FloatArray
from bellwright.readers.factored.building.interning import InternTable
from bellwright.readers.factored.building.outcomes import OutcomeExpander, Outcomes
from bellwright.readers.factored.building.pairs import Chunk
from bellwright.readers.factored.building.plan import Plan, build_plan
from bellwright.readers.factored.building.sums import is_random
from bellwright.readers.factored.building.work import HANDLING_COST, WorkCounter
from bellwright.readers.factored.language.evaluation import evaluate_nodes
from bellwright.readers.factored.language.expressions import Node

# Keys count against max_transitions by their memory.
_BYTES_PER_TRANSITION = 16
# From this many keys, expanding a sample of them first adds little time.
_MIN_FORECAST_KEYS = 50_000
_FORECAST_SAMPLE_SIZE = 15


class RandomQuantity:
    """A plan, and the key of each pair."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._table = InternTable()
        self._keys_by_chunk: dict[int, NDArray[Any]] = {}
        self._key_byte_count = 0

    @property
    def byte_count(self) -> int:
        return self._table.words.nbytes + self._key_byte_count

    @property
    def key_count(self) -> int:
        return self._table.count

    def add_chunk(self, chunk: Chunk, features: Sequence[FloatArray]) -> None:
        keys = chunk.intern_tuples(self._table, features)
        self._keys_by_chunk[chunk.pairs.start] = keys.astype(np.min_scalar_type(self._table.count))
        self._key_byte_count += self._keys_by_chunk[chunk.pairs.start].nbytes

    def iterate_tables(self, work: WorkCounter) -> Iterator[Outcomes]:
        """Yield the outcomes of every key. No chunk can be added afterwards."""
        keys = self._table.get_tuples()
        self._table = InternTable()
        if len(keys) > _MIN_FORECAST_KEYS:
            self._forecast_work(keys, work)
        return OutcomeExpander(self.plan, keys, work).iterate_tables() if len(keys) else iter([])

    def pop_keys(self, chunk: Chunk) -> NDArray[Any]:
        """Return the chunk's keys, in an array that broadcasts to its shape."""
        return chunk.scatter_pairs(self._keys_by_chunk.pop(chunk.pairs.start))

    def _forecast_work(self, keys: FloatArray, work: WorkCounter) -> None:
        """Refuse now what would exceed the limit later: about half of the keys have the median's outcomes or more."""
        sample = keys[np.linspace(0, len(keys) - 1, _FORECAST_SAMPLE_SIZE).astype(np.int64)]
        tables = OutcomeExpander(self.plan, sample, WorkCounter(work.limits)).iterate_tables()
        median_length = int(np.median(np.concatenate([table.lengths for table in tables])))
        WorkCounter(work.limits).add_work(HANDLING_COST * median_length * len(keys) // 2, "model.random")


def collect_keys(plans: Sequence[Plan], chunks: Iterable[Chunk], work: WorkCounter) -> list[RandomQuantity]:
    """Return the quantity of each plan."""
    quantities = [RandomQuantity(plan) for plan in plans]
    features = list(dict.fromkeys(feature for plan in plans for feature in plan.features))
    for chunk in chunks if plans else ():
        values = dict(zip(features, chunk.evaluate(features), strict=True))
        for quantity in quantities:
            quantity.add_chunk(chunk, [values[feature] for feature in quantity.plan.features])
        byte_count = sum(quantity.byte_count for quantity in quantities)
        work.limits.check("transitions", byte_count // _BYTES_PER_TRANSITION, field="model.random")
    return quantities


def find_outcome(
    root: Node, point: dict[Node, float], is_match: Callable[[FloatArray], BoolArray], work: WorkCounter
) -> dict[Node, float] | None:
    """Return `point` with the draws of the likeliest outcome in which `root` matches, and that value of `root`."""
    leaves = {leaf: np.array([value]) for leaf, value in point.items()}
    if is_random(root):
        plan = build_plan(root)
        keys = np.array([[np.asarray(value).item() for value in evaluate_nodes(plan.features, leaves)]])
        [table] = OutcomeExpander(plan, keys, work, keeps_draws=True).iterate_tables()
        columns = table.columns
        probability = table.probability
    else:
        columns = {root: np.ravel(evaluate_nodes([root], leaves)[0])}
        probability = np.ones(1)
    scores = probability * is_match(columns[root])
    outcome = scores.argmax()
    return point | {node: float(column[outcome]) for node, column in columns.items()} if scores[outcome] else None
