"""Heat maps: a grid's values with the policy's arrows, and the car rental's policy over its two lots."""

from math import isqrt

import numpy as np

from bellwright import Evaluation, Solution
from bellwright.core.arrays import FloatArray, SignedIndexArray
from bellwright.core.model import ModelData
from bellwright_service.rendering.charts.by_state import get_value_title
from bellwright_service.rendering.charts.data import ChartData, compute_domain
from bellwright_service.rendering.charts.style import (
    GRID_COLOR,
    TEXT_COLOR,
    WIDTH,
    Spec,
    encode_quantity,
    scale_by_zoom,
)
from bellwright_service.rendering.text_formatting import TRAPPED

WALL_COLOR = "#8d959f"
TRAPPED_COLOR = "#e8b4b0"
ARROW_PATH = "M0,-1L0.72,-0.1L0.24,-0.1L0.24,1L-0.24,1L-0.24,-0.1L-0.72,-0.1Z"
# Sizes in pixels. In a cell below a minimum, that annotation would be illegible and is omitted.
MAX_MAP_HEIGHT = 480
MAX_CELL_SIZE = 130
MIN_CELL_SIZE_FOR_NUMBER = 44
MIN_CELL_SIZE_FOR_ACTION = 16
MIN_CELL_SIZE_FOR_ARROW = 7
# Text is white where the fill is dark: above this position on a sequential scale, or this far from a diverging
# scale's center.
DARK_POSITION = 0.6
DARK_DISTANCE_FROM_CENTER = 0.35


def get_map_layout(model: ModelData) -> SignedIndexArray | None:
    """Return the state in each cell, or None if `model` is not plotted as a map."""
    if model.origin.preset == "car_rental":
        return np.arange(model.states.count, dtype=np.int32).reshape(isqrt(model.states.count), -1)
    return model.origin.grid


def build_map_panels(result: Solution | Evaluation, data: ChartData) -> list[Spec]:
    title = get_value_title(result)
    value_scale = ColorScale("value", data.get_column("value"), "yellowgreenblue")
    is_grid = result.model.origin.grid is not None
    if isinstance(result, Evaluation):
        build_panel = _build_grid_panel if is_grid else _build_car_rental_panel
        panels = [build_panel(data, title, value_scale, show_actions=False)]
        if result.error_bound is not None:
            regret = np.append(data.get_column("regret"), 0)
            regret_scale = ColorScale("regret", regret, "oranges", missing_label=data.missing_labels["regret"])
            panels.append(build_panel(data, "Regret and better actions", regret_scale, show_actions=True))
        return panels
    if is_grid:
        return [_build_grid_panel(data, f"{title} and policy", value_scale, show_actions=True)]
    max_move = max([1, *map(abs, data.parameters["actions"])])
    move_scale = ColorScale("action", np.array([-max_move, max_move], float), "blueorange", is_diverging=True)
    return [
        _build_car_rental_panel(data, "Cars moved from the first lot to the second", move_scale, show_actions=True),
        _build_car_rental_panel(data, title, value_scale, show_actions=False),
    ]


class ColorScale:
    """Fill and text color encodings whose domain is that of the final result, and so stable during the animation."""

    def __init__(
        self, field: str, numbers: FloatArray, scheme: str, *, is_diverging: bool = False, missing_label: str = TRAPPED
    ) -> None:
        minimum, maximum = compute_domain(numbers)
        missing_color = TRAPPED_COLOR if missing_label == TRAPPED else GRID_COLOR
        self.field = field
        self.missing_label = missing_label
        self.fill = encode_quantity(
            field,
            scale={"scheme": scheme, "domain": [minimum, maximum], "clamp": True},
            legend={"format": ".4~g", "gradientLength": 220},
            condition={"test": f"!isValid(datum.{field})", "value": missing_color},
        )
        position = f"(datum.{field} - ({minimum})) / {maximum - minimum}"
        if is_diverging:
            is_dark = f"abs({position} - 0.5) > {DARK_DISTANCE_FROM_CENTER}"
        else:
            is_dark = f"{position} > {DARK_POSITION}"
        self.text_color = {
            "condition": {"test": f"isValid(datum.{field}) && {is_dark}", "value": "white"},
            "value": TEXT_COLOR,
        }


def _build_grid_panel(data: ChartData, title: str, scale: ColorScale, *, show_actions: bool) -> Spec:
    cell_size = _compute_cell_size(data)
    show_numbers = cell_size >= MIN_CELL_SIZE_FOR_NUMBER
    # A cell with both has the arrow above the number.
    is_stacked = show_actions and show_numbers
    layers = []
    if show_numbers:
        value = f"datum.{scale.field}"
        number_format = f"inrange(abs({value}), [999.5, 1e6]) ? ',d' : '.3~g'"
        label = f"isValid({value}) ? format({value}, {number_format}) : '{scale.missing_label}'"
        font_size = {"expr": f"min(15, {1.4 * cell_size} * zoom / max(6, length(datum.label)))"}
        offset = {"expr": f"isValid(datum.choice) ? {0.27 * cell_size * is_stacked} * zoom : 0"}
        layers.append(build_text_layer(label, scale, fontSize=font_size, dy=offset))
    if show_actions and cell_size >= MIN_CELL_SIZE_FOR_ARROW:
        layers.append(_build_arrow_layer(data, scale, cell_size, is_stacked=is_stacked))
    x = _build_cell_axis(data, "column", None)
    y = _build_cell_axis(data, "row", None)
    return _build_heat_map(data, title, scale, layers, x=x, y=y)


def _build_arrow_layer(data: ChartData, scale: ColorScale, cell_size: int, *, is_stacked: bool) -> Spec:
    angle = "indexof(['up', 'right', 'down', 'left'], datum.action) * 90"
    return {
        "transform": [{"filter": "isValid(datum.choice)"}, {"calculate": angle, "as": "heading"}],
        "mark": {
            "type": "point",
            "shape": ARROW_PATH,
            "filled": True,
            "opacity": 1,
            "yOffset": scale_by_zoom(-0.1 * cell_size * is_stacked),
            "size": scale_by_zoom((cell_size * (0.36 if is_stacked else 0.62)) ** 2, power=2),
        },
        "encoding": {
            "angle": encode_quantity("heading", scale=None),
            "color": scale.text_color,
            "tooltip": data.tooltip,
        },
    }


def _build_car_rental_panel(data: ChartData, title: str, scale: ColorScale, *, show_actions: bool) -> Spec:
    cell_size = _compute_cell_size(data)
    layers = []
    if show_actions and cell_size >= MIN_CELL_SIZE_FOR_ACTION:
        label = "datum.action ? format(datum.action, 'd') : ''"
        layers.append(build_text_layer(label, scale, fontSize=scale_by_zoom(min(15, cell_size / 2))))
    x = _build_cell_axis(data, "column", "cars at the second lot")
    y = _build_cell_axis(data, "row", "cars at the first lot")
    y["scale"]["reverse"] = True
    return _build_heat_map(data, title, scale, layers, x=x, y=y)


def _build_heat_map(data: ChartData, title: str, scale: ColorScale, layers: list[Spec], *, x: Spec, y: Spec) -> Spec:
    cell_size = _compute_cell_size(data)
    has_borders = cell_size >= MIN_CELL_SIZE_FOR_ARROW
    border = {"stroke": "white", "strokeWidth": min(1.5, cell_size / 40)} if has_borders else {}
    cell_layer = {
        "mark": {"type": "rect", "invalid": None, **border},
        "encoding": {"color": scale.fill, "tooltip": data.tooltip},
    }
    return data.build_panel(
        title,
        width=cell_size * len(data.parameters["columns"]),
        height=cell_size * len(data.parameters["rows"]),
        layer=[cell_layer, *layers],
        encoding={"x": x, "y": y},
        view={"fill": WALL_COLOR},
        usermeta={"margin": 76 if y["title"] else 56},
    )


def _compute_cell_size(data: ChartData) -> int:
    max_width = WIDTH // len(data.parameters["columns"])
    max_height = MAX_MAP_HEIGHT // len(data.parameters["rows"])
    return max(2, min(MAX_CELL_SIZE, max_width, max_height))


def _build_cell_axis(data: ChartData, field: str, title: str | None) -> Spec:
    scale = {"domain": data.parameters[f"{field}s"], "paddingInner": 0, "paddingOuter": 0}
    axis = {"labelOverlap": True, "labelSeparation": 8}
    return {"field": field, "type": "ordinal", "title": title, "scale": scale, "axis": axis}


def build_text_layer(expression: str, scale: ColorScale, **mark_properties: Spec) -> Spec:
    return {
        "transform": [{"calculate": expression, "as": "label"}],
        "mark": {"type": "text", **mark_properties},
        "encoding": {"text": {"field": "label"}, "color": scale.text_color},
    }
