"""A result's chart as one Vega-Lite specification: vertically concatenated panels over shared datasets.

User-supplied names appear only in data, never in an expression or a field name.
"""

import numpy as np

from bellwright import Evaluation, InvalidInputError, Solution
from bellwright_service.rendering.captions import build_caption
from bellwright_service.rendering.charts.by_state import build_state_panels
from bellwright_service.rendering.charts.by_variable import build_variable_chart
from bellwright_service.rendering.charts.convergence import build_convergence_panel, build_convergence_rows
from bellwright_service.rendering.charts.data import ChartData, sample_cells, sample_states
from bellwright_service.rendering.charts.gambler import build_gambler_panels
from bellwright_service.rendering.charts.maps import build_map_panels, get_map_layout
from bellwright_service.rendering.charts.slices import choose_slice
from bellwright_service.rendering.charts.style import CONFIG, Spec


def build_chart(result: Solution | Evaluation, *, is_animated: bool) -> Spec:
    """With `is_animated`, the chart also holds the sweeps or the stages, and its parameter `frame` selects one.

    Raises:
        InvalidInputError: If `select` is empty.
    """
    if not result.scope.states.count:
        raise InvalidInputError("select is empty, and a picture needs a state. Name one, or omit it.", field="select")
    data, panels = _build_panels(result, is_animated)
    history = build_convergence_rows(result)
    if history:
        panels.append(build_convergence_panel())
    title, *subtitle = build_caption(result)
    subtitle += data.notes
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "title": {"text": title, "subtitle": subtitle, "fontSize": 17, "offset": 18},
        "params": [{"name": name, "value": value} for name, value in (data.parameters | {"zoom": 1}).items()],
        "datasets": {"states": data.rows, "history": history},
        "vconcat": panels,
        "resolve": {"scale": {"color": "independent"}},
        "config": CONFIG,
        "usermeta": {
            "frames": [frame.label for frame in data.frames],
            "status": result.status,
            "algorithm": result.algorithm if isinstance(result, Solution) else None,
        },
    }


def _build_panels(result: Solution | Evaluation, is_animated: bool) -> tuple[ChartData, list[Spec]]:
    # A preset's own chart needs every state.
    if not result.selection and (grid := get_map_layout(result.model)) is not None:
        data = sample_cells(result, is_animated, grid)
        return data, build_map_panels(result, data)
    states = np.arange(result.scope.states.count)
    is_gambler = result.model.origin.preset == "gambler" and not result.selection
    if isinstance(result, Solution) and is_gambler and result.gain is None:
        data = sample_states(result, is_animated, states)
        return data, build_gambler_panels(result, data)
    if view := choose_slice(result):
        return build_variable_chart(result, view, is_animated)
    data = sample_states(result, is_animated, states)
    return data, build_state_panels(result, data)
