"""The /presets routes."""

from functools import cache
from typing import Annotated

from fastapi import APIRouter, Path

from bellwright import InvalidInputError
from bellwright.presets import PRESETS, BasePreset, find_preset
from bellwright_service.api.openapi import describe_problems
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.schemas.answers import PresetDescription

router = APIRouter(prefix="/presets", tags=["presets"])


@router.get("", operation_id="list_presets")
async def list_presets() -> list[PresetDescription]:
    """Every preset, with its parameters, its formulas and an example request."""
    return [_describe_preset(preset) for preset in PRESETS.values()]


@router.get("/{name}", operation_id="get_preset", responses=describe_problems(404))
async def get_preset(name: Annotated[str, Path(examples=["gambler"])]) -> PresetDescription:
    """One preset, with its parameters, its formulas and an example request."""
    try:
        return _describe_preset(find_preset(name))
    except InvalidInputError as error:
        raise ProblemDetailsError(404, str(error)) from None


@cache
def _describe_preset(preset: type[BasePreset]) -> PresetDescription:
    return PresetDescription(
        name=preset.name,
        description=preset.get_description(),
        parameters=preset.model_json_schema(),
        defaults=dict(preset.defaults),
        example=preset.build_example(),
        formulas=preset().build_formulas(),
    )
