"""Protects a model from later writes to the caller's arrays."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from bellwright.core.arrays import make_read_only
from bellwright.core.model import ModelData
from bellwright.readers.numbers import as_array

# What a reader does with the input arrays. "share" makes those that the model uses read-only, and "take" may
# overwrite them, so nothing else may refer to them.
Ownership = Literal["copy", "share", "take"]

_SHAREABLE_FIELDS = ("action", "reward", "row_start", "next_state", "probability")


def get_ownership(copy: bool | None) -> Ownership:
    """Translate a constructor's `copy` argument. None copies, so that sharing is always explicit."""
    return "copy" if copy or copy is None else "share"


def apply_ownership(model: ModelData, inputs: Iterable[Any], ownership: Ownership) -> ModelData:
    """Return `model`, with each array that shares memory with one of `inputs` copied or made read-only."""
    if ownership == "take":
        return model
    copies: dict[str, Any] = {}
    for source in inputs:
        if source is None or isinstance(source, list | tuple):
            continue
        array = source if isinstance(source, np.ndarray) else as_array(source)
        for name in _SHAREABLE_FIELDS:
            if np.may_share_memory(getattr(model, name), array):
                if ownership == "copy":
                    copies[name] = make_read_only(getattr(model, name).copy())
                else:
                    _lock_array(array)
    return replace(model, **copies) if copies else model


def _lock_array(array: object) -> None:
    while isinstance(array, np.ndarray):
        array.setflags(write=False)
        array = array.base
