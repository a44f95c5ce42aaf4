"""The datasets of a chart: states and frames, downsampled so that the chart renders quickly."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from bellwright import Evaluation, Solution
from bellwright.core.arrays import FloatArray, SignedIndexArray
from bellwright.core.labels import Label
from bellwright_service.rendering.captions import UNKNOWN, describe_missing_number
from bellwright_service.rendering.charts.style import WIDTH, Spec
from bellwright_service.rendering.columns import compute_display_columns, list_pairs
from bellwright_service.rendering.text_formatting import (
    MAX_LABEL_LENGTH,
    TRAPPED,
    escape_label,
    format_numbers,
)

# A minimum and a maximum per pixel column.
MAX_STATES = 2 * WIDTH
# Every cell is a separate mark, so rendering time is proportional to their count.
MAX_CELLS = 4096
# Leaves a cell at least two pixels in either direction.
MAX_CELLS_PER_SIDE = 200
# These limit the size of an animated specification.
MAX_FRAMES = 300
MAX_ANIMATED_VALUES = 100_000
# Lines in a tooltip.
MAX_Q_VALUES = 8
# More state names do not fit along the x axis.
MAX_NAMED_STATES = 40
# Up to this count the policy axis lists every action; above it, only the actions in use.
MAX_LISTED_ACTIONS = 8
# A narrower range of values, relative to their magnitude, is rounding error.
MIN_RELATIVE_RANGE = 1e-9
# JavaScript numbers represent integers exactly only below this.
_SAFE_INTEGER_LIMIT = 2**53
# An animated chart shows labels in tooltips and in the playground's table, where truncated ones could be identical.
_MAX_ANIMATED_LABEL_LENGTH = 400
# A tooltip's numbers keep this many decimals, within this range of significant digits.
_TOOLTIP_DECIMALS = 3
_TOOLTIP_DIGIT_RANGE = (6, 15)

T = TypeVar("T")


class Frame(NamedTuple):
    """One step of the animation: a sweep, a stage or the final result."""

    label: str
    values: FloatArray
    action_index: SignedIndexArray
    sweep: int | None = None


@dataclass(frozen=True, kw_only=True)
class ChartData:
    states: NDArray[np.integer[Any]]
    rows: list[dict[str, Any]]
    """One per element of `states`. A row's `values` and `choices` have an entry per frame."""
    frames: list[Frame]
    parameters: dict[str, Any]
    missing_labels: dict[str, str]
    """What null means in each numeric column of `rows`."""
    actions: NDArray[np.integer[Any]]
    """The action index of each entry of the parameter `actions`, which `choices` refer to."""
    notes: list[str]
    """Caption lines about which states are shown."""
    is_animated: bool

    def build_panel(self, title: str, width: float, height: float, **properties: Any) -> Spec:
        """Return a panel over `rows`, in which `value`, `choice` and `action` are those of the current frame."""
        no_action = "'none'"
        if self.missing_labels.get("regret") == UNKNOWN:
            no_action = f"isValid(datum.regret) ? {no_action} : '{UNKNOWN}'"
        expressions = {
            "value": "datum.values[frame]",
            "choice": "datum.choices[frame]",
            "action": "isValid(datum.choice) ? actions[datum.choice] : null",
            "action_text": f"isValid(datum.choice) ? datum.action : {no_action}",
        }
        specifier = f".{self.parameters['digits']}~g"
        for name, label in self.missing_labels.items():
            expressions[f"{name}_text"] = f"isValid(datum.{name}) ? format(datum.{name}, '{specifier}') : '{label}'"
        transform = [{"calculate": expression, "as": name} for name, expression in expressions.items()]
        size = {"width": width, "height": height}
        return {"title": title, "data": {"name": "states"}, "transform": transform, **size, **properties}

    def get_column(self, name: str) -> FloatArray:
        """Return a numeric column of `rows`, in the frame that holds the result."""
        frame = self.parameters["frame"]
        return np.array([row["values"][frame] if name == "value" else row[name] for row in self.rows])

    @property
    def tooltip(self) -> list[Spec]:
        return [
            {"field": "name", "title": "state"},
            *({"field": f"{name}_text", "title": name.replace("_", " ")} for name in self.missing_labels),
            {"field": "action_text", "title": "better action" if "regret" in self.missing_labels else "action"},
            *([{"field": "q_values", "title": "final Q-values"}] if "q_values" in self.rows[0] else []),
        ]


def compute_domain(numbers: FloatArray) -> list[float]:
    """Return a scale domain that spans `numbers`, widened if they differ only by rounding error."""
    valid_numbers = numbers[~np.isnan(numbers)].tolist() or [0]
    minimum = min(valid_numbers)
    maximum = max(valid_numbers)
    if maximum - minimum > MIN_RELATIVE_RANGE * abs(maximum):
        return [minimum, maximum]
    return [min(minimum, 0), max(maximum, 0) if minimum else 1]


def sample_evenly(items: list[T], max_count: int) -> list[T]:
    """Return at most `max_count` evenly spaced items, including the first and the last."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)
    return [items[index] for index in indices]


def sample_states(result: Solution | Evaluation, is_animated: bool, candidates: NDArray[np.integer[Any]]) -> ChartData:
    """Above MAX_STATES, keep the minimum and the maximum of each interval of `candidates`, which preserves outliers."""
    state_count = len(candidates)
    if state_count <= MAX_STATES:
        return build_chart_data(result, is_animated, candidates, [])
    plotted_columns = [result.values, result.gain, result.regret if isinstance(result, Evaluation) else None]
    columns = [np.nan_to_num(column[candidates], nan=-np.inf) for column in plotted_columns if column is not None]
    states = {0, state_count - 1}
    for start, end in pairwise(np.linspace(0, state_count, MAX_STATES // (2 * len(columns))).astype(int)):
        for column in columns:
            states |= {start + column[start:end].argmin(), start + column[start:end].argmax()}
    note = f"Showing {len(states):,} states: the minimum and the maximum of each interval"
    return build_chart_data(result, is_animated, candidates[sorted(states)], [note])


def sample_cells(result: Solution | Evaluation, is_animated: bool, grid: SignedIndexArray) -> ChartData:
    """Above MAX_CELLS, keep one non-wall cell of each square block. Each row gets its block's `row` and `column`."""
    row_count, column_count = grid.shape
    stride = 1
    while (
        ceil(row_count / stride) * ceil(column_count / stride) > MAX_CELLS
        or max(grid.shape) > MAX_CELLS_PER_SIDE * stride
    ):
        # Growing by 5% keeps the search logarithmic in the grid's size.
        stride += 1 + stride // 20
    rows = np.arange(0, row_count, stride)
    columns = np.arange(0, column_count, stride)
    blocks = np.maximum.reduceat(np.maximum.reduceat(grid, rows), columns, axis=1)
    block_rows, block_columns = np.nonzero(blocks >= 0)
    notes = [f"Showing one cell of each block of {stride} × {stride}"] if stride > 1 else []
    data = build_chart_data(result, is_animated, blocks[block_rows, block_columns], notes)
    for record, row, column in zip(data.rows, rows[block_rows].tolist(), columns[block_columns].tolist(), strict=True):
        record |= {"row": row, "column": column}
    data.parameters.update(rows=rows.tolist(), columns=columns.tolist())
    return data


def build_chart_data(
    result: Solution | Evaluation, is_animated: bool, states: NDArray[np.integer[Any]], notes: list[str]
) -> ChartData:
    """Return a row for each of `states`, which index the result's arrays."""
    scope = result.scope
    numbers = compute_display_columns(result)
    missing_labels = {name: describe_missing_number(result, name) for name in numbers}
    max_frame_count = min(MAX_FRAMES, MAX_ANIMATED_VALUES // len(states)) if is_animated else 0
    frames = _build_frames(result, numbers.pop("value"), max_frame_count)
    action_index = np.array([frame.action_index[states] for frame in frames]).T
    if scope.actions.count <= MAX_LISTED_ACTIONS:
        listed_actions = np.arange(scope.actions.count)
    else:
        listed_actions = np.unique(action_index[action_index >= 0])
    label_length = _MAX_ANIMATED_LABEL_LENGTH if is_animated else MAX_LABEL_LENGTH
    digits = _choose_digit_count(result.values[states])
    space = scope.states.space
    labels = space.format_combinations(states) if space else scope.states.get_labels(states)
    names = [escape_label(label, label_length) for label in labels]
    columns = {
        "state": states.tolist(),
        "name": names,
        "values": np.array([frame.values[states] for frame in frames]).T.tolist(),
        "choices": np.where(action_index < 0, np.array(None), np.searchsorted(listed_actions, action_index)).tolist(),
        **{name: column[states].tolist() for name, column in numbers.items()},
    }
    if isinstance(result, Solution) and result.pair_values is not None:
        columns["q_values"] = [
            _format_q_values(result, result.pair_values, state, label_length, digits) for state in states
        ]
    parameters = {
        "frame": 0 if isinstance(result, Solution) and result.stages else len(frames) - 1,
        "sweeps": [frame.sweep for frame in frames],
        "actions": [_convert_label(label, label_length) for label in scope.actions.get_labels(listed_actions)],
        "digits": digits,
        "names": names if (result.states or space) and scope.states.count <= MAX_NAMED_STATES else [],
    }
    return ChartData(
        states=states,
        rows=[dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        frames=frames,
        parameters=parameters,
        missing_labels=missing_labels,
        actions=listed_actions,
        notes=notes,
        is_animated=is_animated,
    )


def _build_frames(result: Solution | Evaluation, values: FloatArray, max_count: int) -> list[Frame]:
    if isinstance(result, Evaluation):
        return [Frame("Answer", values, _select_better_actions(result))]
    if result.stages:
        stages = sample_evenly(list(enumerate(result.stages)), max(max_count, 1))
        return [Frame(f"Stage {index}", stage.values, stage.action_index) for index, stage in stages]
    sweeps = [
        Frame(f"Sweep {entry.sweep}, {entry.phase}", entry.snapshot.values, entry.snapshot.action_index, entry.sweep)
        for entry in result.history
        if entry.snapshot
    ]
    return [*sample_evenly(sweeps, max_count), Frame("Answer", values, result.action_index)]


def _select_better_actions(evaluation: Evaluation) -> SignedIndexArray:
    """Return one provably better action per state, or -1. The optimal policy's is preferred if it is among them."""
    states, actions = list_pairs(evaluation.scope, evaluation.better_pairs)
    is_preferred = actions == evaluation.optimum.action_index[states]
    action_index = np.full(len(evaluation.values), -1, np.int32)
    np.maximum.at(action_index, states, actions)
    action_index[states[is_preferred]] = actions[is_preferred]
    return action_index


def _choose_digit_count(values: FloatArray) -> int:
    integer_digit_count = len(f"{np.fmax.reduce(np.abs(values), initial=0):.0f}")
    return int(np.clip(integer_digit_count + _TOOLTIP_DECIMALS, *_TOOLTIP_DIGIT_RANGE))


def _format_q_values(solution: Solution, pair_values: FloatArray, state: int, label_length: int, digits: int) -> str:
    """Return the best MAX_Q_VALUES actions of `state` with their Q-values, one per line."""
    scope = solution.scope
    start, end = scope.pair_start[state : state + 2].tolist()
    if start == end:
        return TRAPPED if np.isnan(solution.values[state]) else "terminal"
    q_values = pair_values[start:end]
    order = np.argsort(q_values if solution.options.objective == "minimize" else -q_values, kind="stable")
    pairs = start + order[:MAX_Q_VALUES]
    actions = [escape_label(action, label_length) for action in scope.actions.get_labels(scope.action[pairs])]
    lines = list(map(": ".join, zip(actions, format_numbers(pair_values[pairs], f".{digits}g"), strict=True)))
    if len(order) > MAX_Q_VALUES:
        lines.append(f"and {len(order) - MAX_Q_VALUES:,} more")
    return "\n".join(lines)


def _convert_label(label: Label, max_length: int) -> Label:
    """Return an integer that JavaScript represents exactly as it is, and any other label as escaped text."""
    return label if isinstance(label, int) and abs(label) < _SAFE_INTEGER_LIMIT else escape_label(label, max_length)
