"""Policy evaluation in decimal arithmetic of any precision, by state elimination (Grassmann, Taksar and Heyman)."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from heapq import heapify, heappop, heappush
from typing import NamedTuple

Row = dict[int, Decimal]
"""Transition probabilities by next state, without the self-loop."""

_STATES_PER_TIME_CHECK = 64


class _EliminatedState(NamedTuple):
    """Its value is `constant` plus the sum of `weights` times later states' values, which are keyed by rank."""

    constant: Decimal
    exit_probability: Decimal
    weights: Row


def solve_by_elimination(
    rows: Sequence[Row],
    rewards: Sequence[Decimal],
    exit_rates: Sequence[Decimal],
    order: Sequence[int],
    check_time_limit: Callable[[], None],
) -> list[Decimal]:
    """Solve exit_rates[s]·v[s] = rewards[s] + Σ rows[s][t]·(v[t] − v[s]), in the current decimal context."""
    rank = [0] * len(order)
    for index, state in enumerate(order):
        rank[state] = index
    eliminated: list[_EliminatedState] = []
    for index, state in enumerate(order):
        if index % _STATES_PER_TIME_CHECK == 0:
            check_time_limit()
        row = {rank[successor]: probability for successor, probability in rows[state].items()}
        constant = rewards[state]
        exit_rate = exit_rates[state]
        pending = [column for column in row if column < index]
        heapify(pending)
        while pending:
            column = heappop(pending)
            probability = row.pop(column)
            successor = eliminated[column]
            constant += probability * successor.constant
            exit_rate += probability * successor.exit_probability
            for target, weight in successor.weights.items():
                if target in row:
                    row[target] += probability * weight
                elif target != index:
                    row[target] = probability * weight
                    if target < index:
                        heappush(pending, target)
        inverse_pivot = 1 / sum(row.values(), exit_rate)
        weights = {column: probability * inverse_pivot for column, probability in row.items()}
        eliminated.append(_EliminatedState(constant * inverse_pivot, exit_rate * inverse_pivot, weights))
    values = [Decimal(0)] * len(order)
    for index in reversed(range(len(order))):
        constant, _, weights = eliminated[index]
        values[index] = sum((weight * values[column] for column, weight in weights.items()), constant)
    return [values[index] for index in rank]
