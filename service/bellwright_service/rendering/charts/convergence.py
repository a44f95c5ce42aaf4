"""The largest change in each sweep, on a log scale."""

from math import inf
from typing import Any

import numpy as np

from bellwright import Evaluation, Solution
from bellwright.core.arrays import EPSILON
from bellwright_service.rendering.charts.data import sample_evenly
from bellwright_service.rendering.charts.style import BLUE, MUTED_COLOR, ORANGE, WIDTH, Spec, encode_quantity

# About one point per pixel of WIDTH.
MAX_SWEEPS = 500


def build_convergence_rows(result: Solution | Evaluation) -> list[dict[str, Any]]:
    """Return no rows if there are fewer than two points to plot. A `delta` of 0 is plotted at float64 resolution."""
    if isinstance(result, Evaluation) or result.options.horizon:
        return []
    entries = sample_evenly([entry for entry in result.history if entry.delta < inf], MAX_SWEEPS)
    min_delta = EPSILON * float(np.fmax.reduce(np.abs(result.values), initial=0))
    rows = [
        {
            "run": result.algorithm.replace("_", " "),
            "sweep": int(entry.sweep),
            "delta": float(entry.delta),
            "height": max(float(entry.delta), min_delta),
            "phase": entry.phase,
            "changes": int(entry.policy_changes),
        }
        for entry in entries
    ]
    return rows if len(rows) > 1 and min_delta else []


def build_convergence_panel() -> Spec:
    integer_label = "datum.value % 1 ? '' : format(datum.value, ',d')"
    x = encode_quantity(
        "sweep", "sweep", scale={"nice": False}, axis={"grid": False, "labelExpr": integer_label, "tickCount": 8}
    )
    is_decade = "abs(log(datum.value) / LN10 - round(log(datum.value) / LN10)) < 1e-6"
    decade_axis = {
        "tickCount": 5,
        "labelExpr": f"{is_decade} ? format(datum.value, inrange(datum.value, [0.005, 5000]) ? '~g' : '.0e') : ''",
        "gridOpacity": {"condition": {"test": is_decade, "value": 1}, "value": 0},
    }
    encoding = {
        "x": x,
        "y": encode_quantity("height", scale={"type": "log", "nice": True}, axis=decade_axis),
        "color": {"field": "run", "title": None, "sort": None, "scale": {"range": [BLUE, ORANGE]}},
    }
    tooltip = [
        encode_quantity("sweep", "sweep"),
        {"field": "phase"},
        encode_quantity("delta", "largest change", format=".3~g"),
        encode_quantity("changes", "policy changes"),
    ]
    frame_marker = {
        "data": {"values": [{}]},
        "transform": [{"calculate": "sweeps[frame] || 1", "as": "sweep"}],
        "mark": {
            "type": "rule",
            "color": MUTED_COLOR,
            "strokeDash": [3, 3],
            "opacity": {"expr": "sweeps[frame] ? 1 : 0"},
        },
        "encoding": {"x": x},
    }
    return {
        "name": "convergence",
        "title": "Largest change in a sweep",
        "width": WIDTH,
        "height": 150,
        "data": {"name": "history"},
        "layer": [
            {"mark": {"type": "line", "strokeWidth": 1.5}, "encoding": encoding},
            {"mark": {"type": "circle", "size": 16, "opacity": 1}, "encoding": encoding | {"tooltip": tooltip}},
            frame_marker,
        ],
    }
