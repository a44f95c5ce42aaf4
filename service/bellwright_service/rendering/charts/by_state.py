"""Panels of the values and the policy by state, for any model."""

import numpy as np

from bellwright import Evaluation, Solution
from bellwright_service.rendering.captions import get_time_unit
from bellwright_service.rendering.charts.data import MAX_NAMED_STATES, ChartData, compute_domain
from bellwright_service.rendering.charts.style import (
    BLUE,
    MUTED_COLOR,
    ORANGE,
    RED,
    WIDTH,
    Spec,
    encode_quantity,
    scale_by_zoom,
)
from bellwright_service.rendering.text_formatting import TRAPPED

HEIGHT = 200
ACTION_ROW_HEIGHT = 24
# With more states, "trapped" or "unknown" does not fit above each, and a symbol replaces it.
MAX_STATES_WITH_TEXT = 6
# More characters of state names overlap on a horizontal axis, so the labels are rotated.
MAX_HORIZONTAL_CHARACTERS = 50


def build_state_panels(result: Solution | Evaluation, data: ChartData) -> list[Spec]:
    x = _build_name_axis(data) or build_index_axis(data, "state" if result.states is None else "state, by position")
    panels = [build_number_panel(data, x, *panel) for panel in list_number_panels(result)]
    # An empty panel of better actions would imply that the policy is optimal.
    if isinstance(result, Evaluation) and result.error_bound is None:
        return panels
    if data.parameters["actions"]:
        panels.append(_build_policy_panel(data, x, "Better action" if isinstance(result, Evaluation) else "Policy"))
    return panels


def list_number_panels(result: Solution | Evaluation) -> list[tuple[str, str, str]]:
    """Return the column name, the title and the color of each numeric panel."""
    panels = [("value", get_value_title(result), BLUE)]
    if _has_distinct_gains(result):
        panels.insert(0, ("gain", f"Gain per {get_time_unit(result)}", BLUE))
    if isinstance(result, Evaluation) and result.error_bound is not None:
        panels.append(("regret", "Regret against the optimum", ORANGE))
    return panels


def get_value_title(result: Solution | Evaluation) -> str:
    return "Bias" if result.gain is not None else "Cost" if result.options.objective == "minimize" else "Value"


def build_index_axis(data: ChartData, title: str) -> Spec:
    last_state = int(data.states[-1])
    scale = {"domain": [-0.5, last_state + 0.5], "nice": False, "zero": False}
    return encode_quantity("state", title, scale=scale, axis=build_integer_ticks(0, last_state, 10) | {"grid": False})


def build_integer_ticks(minimum: int, maximum: int, max_count: int) -> Spec:
    if maximum - minimum <= max_count:
        return {"format": ",d", "values": [*range(minimum, maximum + 1)]}
    return {"format": ",d", "tickCount": max_count}


def build_layered_panel(data: ChartData, title: str, height: int, x: Spec, layers: list[Spec]) -> Spec:
    """An animated chart also gets a transparent rule per state, so that a tooltip needs no hit on a thin line."""
    if data.is_animated:
        rule = {"type": "rule", "strokeWidth": scale_by_zoom(WIDTH / len(data.rows) + 1), "opacity": 0}
        layers = [*layers, {"mark": rule, "encoding": {"tooltip": data.tooltip}}]
    return data.build_panel(title, WIDTH, height, encoding={"x": x}, layer=layers)


def _has_distinct_gains(result: Solution | Evaluation) -> bool:
    """Return whether `error_bound` proves that two states differ in gain."""
    if result.gain is None or result.error_bound is None:
        return False
    return bool(np.fmax.reduce(result.gain) - np.fmin.reduce(result.gain) > 2 * result.error_bound)


def _build_name_axis(data: ChartData) -> Spec | None:
    if not (names := data.parameters["names"]):
        return None
    axis = {"labelExpr": "names[datum.value]", "labelLimit": 130}
    if len(names) * max(map(len, names)) > MAX_HORIZONTAL_CHARACTERS:
        axis |= {"labelAngle": -45, "labelOverlap": False}
    return {"field": "state", "type": "ordinal", "title": None, "axis": axis, "scale": {"domain": [*range(len(names))]}}


def build_number_panel(data: ChartData, x: Spec, column_name: str, title: str, color: str) -> Spec:
    column = data.get_column(column_name)
    is_bar_chart = x["type"] == "ordinal"
    mark = {"type": "bar", "width": {"band": 0.6}} if is_bar_chart else {"type": "line", "strokeWidth": 1.5}
    # The domain always spans the final result, so that the axis is stable during the animation.
    domain = {"unionWith": compute_domain(column)}
    scale = {"zero": is_bar_chart or column_name == "regret", "nice": True, "domain": domain}
    y = encode_quantity(column_name, stack=None, scale=scale, axis={"format": ".9~g", "tickCount": 5})
    layers: list[Spec] = [{"mark": mark | {"color": color}, "encoding": {"y": y}}]
    if not is_bar_chart and len(data.rows) <= MAX_NAMED_STATES:
        points = {"type": "circle", "color": color, "size": 40, "opacity": 1}
        layers.append({"mark": points, "encoding": {"y": encode_quantity(column_name)}})
    if np.isnan(column).any():
        layers.append(_build_missing_layer(data, column_name))
    return build_layered_panel(data, title, HEIGHT, x, layers)


def _build_missing_layer(data: ChartData, column_name: str) -> Spec:
    label = data.missing_labels[column_name]
    is_trapped = label == TRAPPED
    symbol = "×" if is_trapped else "?"
    text = label if len(data.rows) <= MAX_STATES_WITH_TEXT else symbol
    mark = {"type": "text", "text": text, "color": RED if is_trapped else MUTED_COLOR, "y": HEIGHT - 10}
    return {"transform": [{"filter": f"!isValid(datum.{column_name})"}], "mark": mark}


def _build_policy_panel(data: ChartData, x: Spec, title: str) -> Spec:
    actions = data.parameters["actions"]
    if all(isinstance(action, int) for action in actions):
        min_action = min(actions)
        max_action = max(actions)
        scale = {"domain": [min_action - 0.5, max_action + 0.5], "nice": False, "zero": False}
        y = encode_quantity("action", scale=scale, axis=build_integer_ticks(min_action, max_action, 6))
        height = min(ACTION_ROW_HEIGHT * (max_action - min_action + 1), 180)
    else:
        axis = {"labelExpr": "actions[datum.value]", "labelLimit": 130, "labelOverlap": True, "grid": True}
        scale = {"domain": [*reversed(range(len(actions)))]}
        y = {"field": "choice", "type": "ordinal", "title": None, "axis": axis, "scale": scale}
        height = min(ACTION_ROW_HEIGHT * len(actions), 360)
    points = {
        "transform": [{"filter": "isValid(datum.choice)"}],
        "mark": {"type": "circle", "color": ORANGE, "opacity": 1, "size": max(12, min(110, 3000 / len(data.rows)))},
        "encoding": {"y": y},
    }
    return build_layered_panel(data, title, height, x, [points])
