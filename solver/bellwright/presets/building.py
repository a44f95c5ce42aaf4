"""Builds a preset's model, from its rows or from its formulas."""

from dataclasses import replace
from typing import Any

import numpy as np

from bellwright.core.arrays import make_read_only
from bellwright.core.errors import InvalidInputError, LimitError
from bellwright.core.labels import Labels
from bellwright.core.limits import Limits
from bellwright.core.model import ModelData
from bellwright.presets.base import BasePreset, FactoredPreset, Preset
from bellwright.presets.terminal_states import add_terminal_states
from bellwright.readers.forms import FACTORED, SPARSE
from bellwright.readers.terminal_states import enable_inference

_FIELD = "model.parameters"


def build_from_rows(preset: Preset, limits: Limits, terminal_states: Any) -> ModelData:
    """See `build_preset`."""
    size = preset.size()
    limits.check("states", size.states, field=_FIELD)
    limits.check("transitions", size.transitions, field=_FIELD)
    rows = preset.rows()
    indptr = rows.indptr
    if indptr is None:
        indptr = np.arange(0, rows.next_state.size + 1, rows.next_state.shape[1], dtype=np.uint32)
    actions = rows.actions if isinstance(rows.actions, int) else Labels("action", len(rows.actions), list(rows.actions))
    model = SPARSE.reader(
        state=rows.state,
        action=rows.action,
        next_state=rows.next_state.ravel(),
        probability=np.broadcast_to(rows.probability, rows.next_state.shape).ravel(),
        reward=rows.reward,
        indptr=indptr,
        terminal_values=rows.terminal_values,
        states=size.states,
        actions=actions,
        terminal_states=enable_inference(terminal_states),
        limits=limits,
        ownership="take",
    )
    if rows.grid is not None:
        model = replace(model, origin=replace(model.origin, grid=make_read_only(rows.grid)))
    return _set_origin(model, preset, len(rows.action))


def build_from_formulas(preset: FactoredPreset, limits: Limits, terminal_states: Any) -> ModelData:
    """See `build_preset`."""
    size = preset.size()
    limits.check("states", size.states, field=_FIELD)
    limits.check("pairs", size.pairs, field=_FIELD)
    limits.check("transitions", size.transitions, field=_FIELD)
    # The reader's errors name keys that the request does not have.
    prefix = f"{_FIELD}: the formulas of {preset.name} cannot be built with these parameters."
    try:
        model = FACTORED.reader(**preset.build_formulas() or {}, limits=limits)
    except LimitError as error:
        raise LimitError(f"{prefix} {error}", limit=error.limit, field=_FIELD) from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{prefix} {error}", field=_FIELD) from None
    return _set_origin(add_terminal_states(model, terminal_states), preset, len(model.action))


def _set_origin(model: ModelData, preset: BasePreset, original_pair_count: int) -> ModelData:
    origin = replace(
        model.origin,
        preset=preset.name,
        parameters={name: getattr(preset, name) for name in type(preset).model_fields},
        defaults=preset.defaults,
        # A summary covers every non-terminal state of the preset, so it would be false with more terminal states.
        summarize=preset.summarize if len(model.action) == original_pair_count else None,
    )
    return replace(model, origin=origin)
