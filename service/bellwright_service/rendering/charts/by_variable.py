"""Panels over a factored model's variables: lines over one, heat maps over two, and a panel per decision."""

from dataclasses import replace
from math import ceil, isqrt
from typing import NamedTuple

import numpy as np

from bellwright import Evaluation, Solution
from bellwright.core.labels import Label
from bellwright_service.rendering.charts.by_state import (
    ACTION_ROW_HEIGHT,
    build_integer_ticks,
    build_layered_panel,
    build_number_panel,
    list_number_panels,
)
from bellwright_service.rendering.charts.data import (
    MAX_CELLS,
    MAX_NAMED_STATES,
    ChartData,
    build_chart_data,
    compute_domain,
    sample_states,
)
from bellwright_service.rendering.charts.maps import (
    MIN_CELL_SIZE_FOR_ACTION,
    MIN_CELL_SIZE_FOR_ARROW,
    ColorScale,
    build_text_layer,
)
from bellwright_service.rendering.charts.slices import Axis, Slice
from bellwright_service.rendering.charts.style import GRID_COLOR, ORANGE, WIDTH, Spec, encode_quantity, scale_by_zoom
from bellwright_service.rendering.columns import encode_components
from bellwright_service.rendering.text_formatting import MAX_LABEL_LENGTH, escape_label

# Each panel adds to the height and to the rendering time.
MAX_DECISION_PANELS = 6
# Rendering time is proportional to the cells of all heat maps together.
MAX_TOTAL_CELLS = 2 * MAX_CELLS
MAX_CELLS_PER_AXIS = 150
# In pixels.
MAP_HEIGHT = 360
MAX_CELL_WIDTH = 160
MAX_CELL_HEIGHT = 60
DECISION_HEIGHT = 160
AXIS_MARGIN = 90
# More labels crowd an axis of a heat map.
MAX_TICK_COUNT = 13
# The colors of the scheme "tableau10". More names need "tableau20".
MAX_PLAIN_COLORS = 10


class _Decision(NamedTuple):
    """One scalar component. The transform in `_add_decision` gives each row its `decision`."""

    component: int
    title: str
    names: list[str] | None
    """If it has names: `decision` is then an index into these."""
    numbers: list[float]
    """The value of `decision` for each of the chart's actions."""


def build_variable_chart(result: Solution | Evaluation, view: Slice, is_animated: bool) -> tuple[ChartData, list[Spec]]:
    """Return the data and the panels of `view`."""
    space = result.model.actions.space
    is_policy_shown = isinstance(result, Solution) or result.error_bound is not None
    decision_count = len(space.domains) if space and is_policy_shown else 0
    shown_count = min(decision_count, MAX_DECISION_PANELS)
    number_panels = list_number_panels(result)
    if len(view.axes) == 1:
        data = _sample_line(result, view, is_animated)
    else:
        data = _sample_map(result, view, is_animated, MAX_TOTAL_CELLS // (len(number_panels) + shown_count))
    notes = [*view.notes, *data.notes]
    if shown_count < decision_count:
        notes.append(f"Showing the first {shown_count} of {decision_count:,} decisions")
    data = replace(data, notes=notes)
    decisions = _list_decisions(result, data)[:shown_count]
    data.parameters["decisions"] = [decision.numbers for decision in decisions]
    data.parameters["decision_names"] = [decision.names for decision in decisions]
    if len(view.axes) == 1:
        x = _build_line_axis(view.axes[0], data)
        panels = [build_number_panel(data, x, *panel) for panel in number_panels]
        return data, panels + [_build_decision_line(data, x, decision) for decision in decisions]
    panels = [_build_number_map(data, view, column_name, title) for column_name, title, _ in number_panels]
    return data, panels + [_build_decision_map(data, view, decision) for decision in decisions]


def _list_decisions(result: Solution | Evaluation, data: ChartData) -> list[_Decision]:
    if not len(data.actions):
        return []
    prefix = "Better" if isinstance(result, Evaluation) else "Policy:"
    decisions = []
    for index, (name, column) in enumerate(encode_components(result.model.actions, data.actions).items()):
        has_names = isinstance(column.entries[0], str)
        numbers = column.indices if has_names else np.array(column.entries, float)[column.indices]
        names = list(map(_format_tick, column.entries)) if has_names else None
        decisions.append(_Decision(index, f"{prefix} {_format_tick(name)}", names, numbers.tolist()))
    return decisions


def _add_decision(panel: Spec, decision: _Decision) -> Spec:
    expression = f"isValid(datum.choice) ? decisions[{decision.component}][datum.choice] : null"
    return panel | {"transform": [*panel["transform"], {"calculate": expression, "as": "decision"}]}


def _format_tick(label: Label) -> str:
    return f"{label:.6g}" if isinstance(label, float) else escape_label(label, MAX_LABEL_LENGTH)


def _sample_line(result: Solution | Evaluation, view: Slice, is_animated: bool) -> ChartData:
    """Each row gets its `x`: the variable's value, or the index of its name."""
    (axis,) = view.axes
    states = view.states[axis.positions.argsort()]
    data = sample_states(result, is_animated, states)
    order = states.argsort()
    positions = order[states.searchsorted(data.states, sorter=order)].tolist()
    for row, position in zip(data.rows, positions, strict=True):
        row["x"] = position if isinstance(axis.labels[0], str) else float(axis.labels[position])
    return data


def _build_line_axis(axis: Axis, data: ChartData) -> Spec:
    title = _format_tick(axis.name)
    first = axis.labels[0]
    last = axis.labels[-1]
    if isinstance(first, str) or isinstance(last, str):
        data.parameters["x_labels"] = {str(row["x"]): _format_tick(axis.labels[row["x"]]) for row in data.rows}
        labels = {"labelExpr": "x_labels[datum.value]", "labelLimit": 130}
        return {"field": "x", "type": "ordinal", "title": title, "axis": labels}
    ticks = build_integer_ticks(first, last, 10) if isinstance(first, int) and isinstance(last, int) else {}
    scale = {"domain": [float(first), float(last)], "nice": False, "zero": False, "padding": 10}
    return encode_quantity("x", title, scale=scale, axis={"format": ".9~g", "tickCount": 10, "grid": False} | ticks)


def _build_decision_line(data: ChartData, x: Spec, decision: _Decision) -> Spec:
    height = DECISION_HEIGHT
    if decision.names:
        axis = {"labelExpr": f"decision_names[{decision.component}][datum.value]", "labelLimit": 130, "grid": True}
        scale: Spec = {"domain": [*reversed(range(len(decision.names)))]}
        y = {
            "field": "decision",
            "type": "ordinal",
            "title": None,
            "axis": axis | {"labelOverlap": True},
            "scale": scale,
        }
        height = min(ACTION_ROW_HEIGHT * len(decision.names), 2 * DECISION_HEIGHT)
    else:
        minimum, maximum = compute_domain(np.array(decision.numbers))
        is_integral = all(number.is_integer() for number in decision.numbers)
        axis = build_integer_ticks(int(minimum), int(maximum), 6) if is_integral else {"format": ".9~g", "tickCount": 5}
        scale = {"domain": [minimum, maximum], "nice": False, "zero": False, "padding": 8}
        y = encode_quantity("decision", scale=scale, axis=axis)
    size = 50 if len(data.rows) <= MAX_NAMED_STATES else 10
    points = {"type": "circle", "color": ORANGE, "opacity": 1, "size": size}
    layers: list[Spec] = [{"transform": [{"filter": "isValid(datum.choice)"}], "mark": points, "encoding": {"y": y}}]
    if x["type"] != "ordinal" and not decision.names:
        steps = {"type": "line", "interpolate": "step", "color": ORANGE, "strokeWidth": 1, "opacity": 0.5}
        layers.insert(0, {"mark": steps, "encoding": {"y": y}})
    return _add_decision(build_layered_panel(data, decision.title, height, x, layers), decision)


def _sample_map(result: Solution | Evaluation, view: Slice, is_animated: bool, max_cell_count: int) -> ChartData:
    """Keep the first state of each block of cells. Each row gets its block's indices, `x` and `y`."""
    counts = [len(axis.labels) for axis in view.axes]
    shorter_limit = min(*counts, isqrt(max_cell_count))
    limits = [min(MAX_CELLS_PER_AXIS, max_cell_count // shorter_limit)] * 2
    limits[counts.index(min(counts))] = shorter_limit
    strides = [_round_stride(count / limit) for count, limit in zip(counts, limits, strict=True)]
    x_axis, y_axis = view.axes
    x, x_offsets = np.divmod(x_axis.positions, strides[0])
    y, y_offsets = np.divmod(y_axis.positions, strides[1])
    # Of each block's states, the one with the lowest score is the nearest to the values on the axes.
    scores = (x_offsets + y_offsets) * len(view.states) + np.arange(len(view.states))
    unused_score = np.iinfo(np.int64).max
    best_scores = np.full(MAX_CELLS_PER_AXIS**2, unused_score)
    np.minimum.at(best_scores, x * MAX_CELLS_PER_AXIS + y, scores)
    kept = best_scores[best_scores != unused_score] % len(view.states)
    notes = [f"Showing one state of each block of {strides[0]:,} × {strides[1]:,}"] if max(strides) > 1 else []
    data = build_chart_data(result, is_animated, view.states[kept], notes)
    for row, x_index, y_index in zip(data.rows, x[kept].tolist(), y[kept].tolist(), strict=True):
        row |= {"x": x_index, "y": y_index}
    for field, axis, stride in zip("xy", view.axes, strides, strict=True):
        data.parameters[f"{field}_labels"] = list(map(_format_tick, axis.labels[::stride]))
    return data


def _round_stride(minimum: float) -> int:
    """Return the first of 1, 2, 3, 4, 5, 10, 20, 30, 40, 50, 100, ... that is at least `minimum`."""
    magnitude = 1
    while minimum > 5 * magnitude:
        magnitude *= 10
    return ceil(minimum / magnitude) * magnitude


def _build_number_map(data: ChartData, view: Slice, column_name: str, title: str) -> Spec:
    numbers = data.get_column(column_name)
    is_regret = column_name == "regret"
    scale = ColorScale(
        column_name,
        np.append(numbers, 0) if is_regret else numbers,
        "oranges" if is_regret else "yellowgreenblue",
        missing_label=data.missing_labels[column_name],
    )
    return _build_heat_map(data, view, title, scale.fill, [])


def _build_decision_map(data: ChartData, view: Slice, decision: _Decision) -> Spec:
    numbers = np.array(decision.numbers, float)
    is_diverging = numbers.min() < 0 < numbers.max()
    if is_diverging:
        numbers = np.append(numbers, -numbers)
    scheme = "blueorange" if is_diverging else "oranges"
    scale = ColorScale("decision", numbers, scheme, is_diverging=is_diverging, missing_label="none")
    fill = scale.fill
    layers = []
    if decision.names:
        colors = "tableau10" if len(decision.names) <= MAX_PLAIN_COLORS else "tableau20"
        fill = fill | {
            "type": "nominal",
            "scale": {"scheme": colors, "domain": [*range(len(decision.names))]},
            "legend": {"labelExpr": f"decision_names[{decision.component}][datum.value]", "columns": 5},
        }
    elif all(number.is_integer() for number in decision.numbers):
        fill["legend"] |= build_integer_ticks(int(numbers.min()), int(numbers.max()), 5)
        width, height = _compute_cell_size(data)
        digit_count = max(len(f"{number:.0f}") for number in decision.numbers)
        if min(2 * width / max(2, digit_count), height + 2) >= MIN_CELL_SIZE_FOR_ACTION:
            label = "isValid(datum.decision) ? format(datum.decision, 'd') : ''"
            font_size = min(13, height - 4, 1.2 * width / digit_count)
            layers.append(build_text_layer(label, scale, fontSize=scale_by_zoom(font_size)))
    return _add_decision(_build_heat_map(data, view, decision.title, fill, layers), decision)


def _compute_cell_size(data: ChartData) -> tuple[int, int]:
    """Return even sizes, which are whole pixels at the scale of a PNG: a fractional edge would show as a seam."""
    width = WIDTH // len(data.parameters["x_labels"]) // 2 * 2
    height = MAP_HEIGHT // len(data.parameters["y_labels"]) // 2 * 2
    return min(width, MAX_CELL_WIDTH), min(height, MAX_CELL_HEIGHT)


def _build_heat_map(data: ChartData, view: Slice, title: str, fill: Spec, layers: list[Spec]) -> Spec:
    width, height = _compute_cell_size(data)
    border = {"stroke": "white", "strokeWidth": 0.5} if min(width, height) >= MIN_CELL_SIZE_FOR_ARROW else {}
    tooltip = {"tooltip": data.tooltip} if data.is_animated else {}
    cells = {"mark": {"type": "rect", "invalid": None, **border}, "encoding": {"color": fill, **tooltip}}
    x, y = (_build_map_axis(data, field, axis) for field, axis in zip("xy", view.axes, strict=True))
    return data.build_panel(
        title,
        width=width * len(data.parameters["x_labels"]),
        height=height * len(data.parameters["y_labels"]),
        layer=[cells, *layers],
        encoding={"x": x, "y": y},
        view={"stroke": GRID_COLOR},
        usermeta={"margin": AXIS_MARGIN},
    )


def _build_map_axis(data: ChartData, field: str, axis: Axis) -> Spec:
    positions = [*range(len(data.parameters[f"{field}_labels"]))]
    tick_stride = 1 if isinstance(axis.labels[0], str) else _round_stride(len(positions) / MAX_TICK_COUNT)
    labels = {"labelExpr": f"{field}_labels[datum.value]", "labelLimit": 130, "labelOverlap": True}
    return {
        "field": field,
        "type": "ordinal",
        "title": _format_tick(axis.name),
        "scale": {"domain": positions, "paddingInner": 0, "paddingOuter": 0, "reverse": field == "y"},
        "axis": labels | {"values": positions[::tick_stride]},
    }
