"""Sutton and Barto's figure 4.3: the gambler's value curves by sweep, and the stake by capital."""

import numpy as np

import bellwright
from bellwright import Solution
from bellwright.core.results import HistoryEntry
from bellwright.presets import build_preset
from bellwright_service.rendering.charts.by_state import (
    build_index_axis,
    build_integer_ticks,
    build_layered_panel,
    get_value_title,
)
from bellwright_service.rendering.charts.data import ChartData
from bellwright_service.rendering.charts.style import ORANGE, TEXT_COLOR, WIDTH, Spec, encode_quantity, scale_by_zoom

PLOTTED_SWEEPS = (1, 2, 3, 32)
SWEEP_COLORS = ("#e3a72f", "#3f9c6d", "#5b9bd9", "#b05fb0")
# A larger model omits the last plotted sweep, which would take longer to recompute than the chart takes to render.
MAX_PAIRS_FOR_ALL_SWEEPS = 100_000
# Gives the same curves as discount=1 without the cost of its certificate.
MAX_RECOMPUTED_DISCOUNT = 1 - 1e-9
# Small enough that only `max_iterations` stops the recomputation.
UNREACHABLE_THETA = 1e-300


def build_gambler_panels(solution: Solution, data: ChartData) -> list[Spec]:
    x = build_index_axis(data, "capital")
    curves = {
        f"sweep {entry.sweep}": entry.snapshot.values[data.states].tolist()
        for entry in _compute_sweep_history(solution)
        if entry.snapshot and entry.sweep in PLOTTED_SWEEPS
    }
    points = [
        {"curve": curve, "state": state, "value": value}
        for curve, values in curves.items()
        for state, value in zip(data.states.tolist(), values, strict=True)
    ]
    frame_label = "answer" if len(data.frames) == 1 else "shown"
    y = encode_quantity("value", axis={"tickCount": 5})
    scale = {"domain": [*curves, frame_label], "range": [*SWEEP_COLORS[: len(curves)], TEXT_COLOR]}
    color = {"field": "curve", "legend": {"orient": "top-left"}, "scale": scale, "title": None}
    sweep_layer = {
        "data": {"values": points},
        "mark": {"type": "line", "strokeWidth": 1.3},
        "encoding": {"y": y, "color": color},
    }
    frame_layer = {"mark": {"type": "line", "strokeWidth": 2, "color": TEXT_COLOR}, "encoding": {"y": y}}
    bar_width = min(12, max(1, 0.7 * WIDTH / len(data.rows)))
    stake_ticks = build_integer_ticks(0, max(data.parameters["actions"], default=1), 5)
    stake_layer = {
        "mark": {"type": "rule", "color": ORANGE, "strokeWidth": scale_by_zoom(bar_width)},
        "encoding": {"y": encode_quantity("action", axis=stake_ticks), "y2": {"datum": 0}},
    }
    return [
        build_layered_panel(data, get_value_title(solution), 280, x, [sweep_layer, frame_layer]),
        build_layered_panel(data, "Stake", 170, x, [stake_layer]),
    ]


def _compute_sweep_history(solution: Solution) -> list[HistoryEntry]:
    """Return the solution's own history if it has snapshots, or else rerun the first sweeps of value iteration."""
    options = solution.options
    if options.horizon or (options.algorithm != "auto" and options.history == "full"):
        return solution.history
    model = solution.model
    sweep_count = PLOTTED_SWEEPS[-1] if len(model.action) <= MAX_PAIRS_FOR_ALL_SWEEPS else PLOTTED_SWEEPS[-2]
    is_value_iteration = options.algorithm == "value_iteration"
    if is_value_iteration:
        sweep_count = min(sweep_count, solution.iterations)
    # An archived solution has no transitions, so its model is rebuilt.
    if not len(model.probability):
        terminal_states = np.flatnonzero(solution.action_index < 0).tolist()
        model = build_preset("gambler", model.origin.parameters, terminal_states=terminal_states)
    return bellwright.solve(
        model,
        objective=options.objective,
        discount=min(options.discount or 0, MAX_RECOMPUTED_DISCOUNT),
        algorithm="value_iteration",
        update=options.update if is_value_iteration else "in_place",
        max_iterations=max(sweep_count, 1),
        theta=UNREACHABLE_THETA,
        history="full",
    ).history
