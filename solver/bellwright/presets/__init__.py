"""The preset form: well-known models, built from a few parameters."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import WithJsonSchema

from bellwright.core.errors import InvalidInputError, quote_value, suggest_name
from bellwright.core.limits import NO_LIMITS, Limits
from bellwright.core.model import ModelData
from bellwright.core.options import SolveOptions
from bellwright.core.validation import validate_fields
from bellwright.presets.aima_gridworld import AimaGridworld
from bellwright.presets.base import BasePreset, FactoredPreset, Preset
from bellwright.presets.battery_storage import BatteryStorage
from bellwright.presets.building import build_from_formulas, build_from_rows
from bellwright.presets.car_rental import CarRental
from bellwright.presets.forest import Forest
from bellwright.presets.frozen_lake import FrozenLake
from bellwright.presets.gambler import Gambler
from bellwright.presets.garnet import Garnet
from bellwright.presets.gridworld import Gridworld
from bellwright.presets.inventory import Inventory
from bellwright.presets.lost_sales import LostSales
from bellwright.presets.machine_replacement import MachineReplacement
from bellwright.presets.perishable_inventory import PerishableInventory
from bellwright.presets.queue_admission import QueueAdmission
from bellwright.presets.queue_routing import QueueRouting
from bellwright.presets.sutton_gridworld import SuttonGridworld
from bellwright.readers.forms import TERMINAL_STATES, Form, Key, KeyKind

__all__ = ["PRESET", "PRESETS", "BasePreset", "FactoredPreset", "Preset", "build_preset", "find_preset"]

_PRESET_CLASSES: list[type[Preset | FactoredPreset]] = [
    Gridworld,
    AimaGridworld,
    SuttonGridworld,
    FrozenLake,
    Gambler,
    CarRental,
    Forest,
    Inventory,
    PerishableInventory,
    LostSales,
    QueueAdmission,
    QueueRouting,
    MachineReplacement,
    BatteryStorage,
    Garnet,
]
PRESETS = {preset.name: preset for preset in _PRESET_CLASSES}

_PresetName = Annotated[str, WithJsonSchema({"type": "string", "enum": list(PRESETS)})]
PRESET = Form(
    name="preset",
    description="A well-known model, built from a few parameters.",
    identifying_key="preset",
    reader_path="bellwright.presets:build_preset",
    keys=(
        TERMINAL_STATES,
        Key("preset", KeyKind.TEXT, _PresetName, is_required=True),
        Key(
            "parameters",
            KeyKind.OBJECT,
            dict[str, Any],
            "`GET /presets/{name}` gives their schema. Each has a default.",
        ),
    ),
)


def find_preset(name: str) -> type[Preset | FactoredPreset]:
    """Return the preset's class. Raises InvalidInputError if `name` is unknown."""
    if not isinstance(name, str) or name not in PRESETS:
        hint = suggest_name(name, PRESETS) or f" The presets are {', '.join(PRESETS)}."
        raise InvalidInputError(f"model.preset: there is no preset {quote_value(name)}.{hint}", field="model.preset")
    return PRESETS[name]


def build_preset(
    preset: str,
    parameters: Mapping[str, Any] | None = None,
    limits: Limits = NO_LIMITS,
    *,
    terminal_states: Any = None,
) -> ModelData:
    """Return the model of the preset with this name. `terminal_states` adds to the preset's terminal states.

    Raises:
        InvalidInputError: If the name or a parameter is unknown, or a value is invalid.
        LimitError: If the model would exceed `limits`. This is checked before anything is allocated.
    """
    instance = _validate_parameters(find_preset(preset), {} if parameters is None else parameters)
    if isinstance(instance, FactoredPreset):
        return build_from_formulas(instance, limits, terminal_states)
    return build_from_rows(instance, limits, terminal_states)


def _validate_parameters(
    preset: type[Preset | FactoredPreset], parameters: Mapping[str, Any]
) -> Preset | FactoredPreset:
    def get_hint(name: str) -> str:
        is_option = name in SolveOptions.model_fields
        return f" {name} is an option of the solve: give it beside the model." if is_option else ""

    unknown_prefix = f"model.parameters: {preset.name} has no parameter"
    return validate_fields(
        preset, parameters, path="model.parameters", unknown_prefix=unknown_prefix, get_hint=get_hint
    )
