"""Errors that name the concrete state, decision and draws at which a formula fails."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bellwright.core.errors import InvalidInputError
from bellwright.core.space import Space, format_value
from bellwright.readers.factored.language.causes import evaluate_point, explain_failure
from bellwright.readers.factored.language.expressions import Node, Reads
from bellwright.readers.factored.language.messages import format_list
from bellwright.readers.factored.language.specification import Specification


def build_failure_error(
    specification: Specification, root: Node, values: Mapping[Node, float], context: str | None = None
) -> InvalidInputError:
    """Return the error for the first operation that fails on the used path to `root`, which is NaN at `values`.

    `values` has each leaf and draw that `root` reads. `context` replaces the phrase of `format_context`.
    """
    if context is None:
        unread = None if Reads.STAGE in root.reads else specification.stage
        context = format_context(specification, {node: value for node, value in values.items() if node is not unread})
    with np.errstate(all="ignore"):
        return explain_failure(root, values, context)


def format_context(specification: Specification, values: Mapping[Node, float]) -> str:
    """Return a phrase such as "at stock=3, order=20, demand=0" for the leaves and draws in `values`, if any."""
    parts = [
        *_format_variables(specification.states, specification.variable_codes, values),
        *_format_variables(specification.actions, specification.decision_codes, values),
    ]
    with np.errstate(all="ignore"):
        results = evaluate_point([each.node for each in specification.random_values], values)
    draws = [
        f"{name}={format_value(results[node] + 0.0) if labels is None else labels[int(results[node])]}"
        for name, node, labels in specification.random_values
        if not math.isnan(results[node])
    ]
    if draws:
        parts.append(format_list(draws))
    if specification.stage in values:
        parts.append(f"stage={int(values[specification.stage])}")
    return f"at {', '.join(parts)}" if parts else ""


def _format_variables(space: Space, leaves: Sequence[Node], values: Mapping[Node, float]) -> Iterator[str]:
    remaining = iter(leaves)
    for variable in space.variables:
        components = [next(remaining) for _ in range(variable.component_count)]
        if components and all(leaf in values for leaf in components):
            decoded = variable.domain.decode(np.array([values[leaf] for leaf in components], np.int64)).tolist()
            yield f"{variable.name}={format_value(decoded[0] if variable.size is None else decoded)}"
