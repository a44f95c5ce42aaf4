"""The axis orders of a dense tensor, and the hints for a tensor that fits another order than the declared one."""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from bellwright.core.errors import suggest_name
from bellwright.core.input_values import describe_value
from bellwright.readers.errors import build_field_error
from bellwright.readers.numbers import ROW_SUM_TOLERANCE


class Axes(NamedTuple):
    """The axis of the tensor that each index runs along."""

    state: int
    action: int
    next_state: int


LAYOUTS = {
    "action_state_next": Axes(action=0, state=1, next_state=2),
    "state_action_next": Axes(state=0, action=1, next_state=2),
    "next_state_action": Axes(next_state=0, state=1, action=2),
    "state_next_action": Axes(state=0, next_state=1, action=2),
}


def read_layout(layout: Any) -> Axes:
    if isinstance(layout, str) and layout in LAYOUTS:
        return LAYOUTS[layout]
    hint = ""
    if isinstance(layout, str):  # The names are permutations of one another, so a common prefix takes precedence.
        hint = suggest_name(layout, [name for name in LAYOUTS if name.startswith(layout.lower())] or LAYOUTS)
    raise build_field_error("layout", f"is {describe_value(layout)}. Use one of {', '.join(LAYOUTS)}.{hint}")


def format_axes(axes: Axes) -> str:
    return "P" + "".join(("[state]", "[action]", "[next state]")[axes.index(axis)] for axis in range(3))


def suggest_layouts(tensor: Any, axes: Axes) -> str:
    """Return sentences that name the axis orders other than `axes` under which `tensor` would be valid."""
    fitting_axes = _find_fitting_axes(tensor)
    if not fitting_axes or axes in fitting_axes:
        return ""
    names = {order: name for name, order in LAYOUTS.items()}
    reorder_hint = f"reorder its axes to {format_axes(axes)}, and those of rewards if shaped like it"
    if len(fitting_axes) == 1:
        (order,) = fitting_axes
        if order in names:
            return f' It fits "layout": "{names[order]}", which is {format_axes(order)}: set that if you meant it.'
        return f" The tensor looks transposed, as it fits {format_axes(order)}. If you meant that, {reorder_hint}."
    hint = " Several axis orders fit and give different models, so check how the tensor was built."
    for order in sorted(fitting_axes, key=lambda order: order not in names):
        correction = f'set "layout": "{names[order]}"' if order in names else f"it is transposed: {reorder_hint}"
        hint += f" If it is {format_axes(order)}, {correction}."
    return hint


def _find_fitting_axes(tensor: Any) -> list[Axes]:
    """Return every axis order under which the tensor has as many next states as states, and rows that sum to 1 or 0."""
    is_matrix_list = isinstance(tensor, list)
    shape = (len(tensor), *tensor[0].shape) if is_matrix_list else tensor.shape

    def is_stochastic(axis: int) -> bool:
        with np.errstate(all="ignore"):
            sums = np.array([np.ravel(each.sum(axis - 1)) for each in tensor]) if is_matrix_list else tensor.sum(axis)
        return bool(sums.any() and ((sums == 0) | (abs(sums - 1) <= ROW_SUM_TOLERANCE)).all())

    return [
        Axes(state, action, next_state)
        for state, action, next_state in permutations(range(3))
        if (action == 0 or not is_matrix_list) and shape[state] == shape[next_state] and is_stochastic(next_state)
    ]
