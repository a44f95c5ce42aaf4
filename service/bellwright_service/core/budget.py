"""One request's size limits, and the estimate of its memory, which is reserved before it is allocated."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bellwright import EvaluateOptions, Limits, SolveOptions
from bellwright.core.limits import CountKind
from bellwright.core.mdp import MAX_EXPANDED_TRANSITIONS
from bellwright.core.model import ModelData
from bellwright.core.space import CodeArray
from bellwright_service.core.problems import build_body_limit_error, build_limit_error
from bellwright_service.core.settings import Settings

# Peak bytes per item, over building and solving.
_MEMORY_PER_ITEM = {"states": 200, "actions": 8, "transitions": 40, "pairs": 24}
# A pair that has its own row is copied and certified on more of the solver's paths.
_MEMORY_PER_EXPLICIT_PAIR = 60
# An explicit copy, and the predecessor lists.
_MEMORY_PER_EXPANDED_TRANSITION = 20
# One result entry (a value with its action or label): its size in JSON, and the peak memory to serialize it.
_JSON_BYTES_PER_ENTRY = 20
_MEMORY_PER_ENTRY = 100
# The same for one scalar of a factored model's variables or decisions.
_JSON_BYTES_PER_COMPONENT = 3
_MEMORY_PER_COMPONENT = 30


@dataclass(frozen=True, kw_only=True)
class Budget(Limits):
    """Limits that also reserve memory: readers and presets call `check` before they allocate."""

    settings: Settings
    reserve: Callable[[int], None] | None
    _memory_by_part: dict[str, int] = field(default_factory=dict)

    def reserve_memory(self, part: str, memory: int) -> None:
        """Raise the estimate of `part` to `memory` bytes, and report the total of all parts to `reserve`."""
        if self.reserve and memory > self._memory_by_part.get(part, 0):
            self._memory_by_part[part] = memory
            self.reserve(sum(self._memory_by_part.values()))

    def check(self, what: CountKind, count: int, *, field: str = "model") -> None:
        super().check(what, count, field=field)
        self.reserve_memory(what, count * _MEMORY_PER_ITEM[what])

    def check_body(self, size: int) -> None:
        if size > self.settings.max_body_bytes:
            raise build_body_limit_error("max_body_bytes", self.settings.max_body_bytes)

    def check_horizon(self, horizon: int | None) -> None:
        if horizon and horizon > self.settings.max_horizon:
            detail = f"horizon is {horizon:,}, and max_horizon allows {self.settings.max_horizon:,}."
            raise build_limit_error(
                "max_horizon", f"{detail} Reduce horizon, or use a discount instead.", field="horizon"
            )

    def reserve_pairs(self, model: ModelData, options: EvaluateOptions) -> None:
        """Reserve memory for solving. Shared rows are expanded in continuous time, and for a total at discount 1."""
        is_total = options.discount == 1 and options.criterion == "total" and not options.horizon
        if model.shared_rows is None or model.exit_rate is not None or is_total:
            self.reserve_memory("pairs", len(model.action) * _MEMORY_PER_EXPLICIT_PAIR)
            # Beyond this count, the solver refuses before it allocates.
            if model.shared_rows and model.shared_rows.transition_count <= MAX_EXPANDED_TRANSITIONS:
                self.reserve_memory("expansion", model.shared_rows.transition_count * _MEMORY_PER_EXPANDED_TRANSITION)

    def reserve_output(
        self, model: ModelData, options: EvaluateOptions, indices: CodeArray | None, *, has_columns: bool
    ) -> int:
        """Reserve memory for a response before it is computed, and return its number of entries.

        Args:
            indices: The selected states, or None for all.
            has_columns: Whether the format lists a factored model's variables and decisions.

        Raises:
            ProblemDetailsError: 413, if the response will be too large.
        """
        state_count = model.states.count if indices is None else len(indices)
        extras = options.extras if isinstance(options, SolveOptions) else []
        stage_count = (options.horizon or 0) if "stages" in extras else 0
        entry_count = state_count + stage_count * (state_count + 2)
        if "q_values" in extras and indices is not None:
            entry_count += int(np.sum(model.pair_start.take(indices + 1) - model.pair_start.take(indices)))
        elif "q_values" in extras:
            entry_count += len(model.action)
        component_count = 0
        if has_columns and model.states.space and model.actions.space:
            decision_count = (1 + stage_count) * len(model.actions.space.domains)
            component_count = state_count * (len(model.states.space.domains) + decision_count)
        self.check_response_size(entry_count * _JSON_BYTES_PER_ENTRY + component_count * _JSON_BYTES_PER_COMPONENT)
        self.reserve_memory("result", entry_count * _MEMORY_PER_ENTRY + component_count * _MEMORY_PER_COMPONENT)
        return entry_count

    def check_response_size(self, size: int) -> None:
        if size > (max_bytes := self.settings.max_response_bytes):
            detail = f"The response would take about {size:,} bytes, and max_response_bytes allows {max_bytes:,}."
            hint = (
                'Request less: "select" keeps only some states (but a job stores all), "include": [] leaves out '
                'stages and q_values, and "history": "none" the history.'
            )
            raise build_limit_error("max_response_bytes", f"{detail} {hint}")
