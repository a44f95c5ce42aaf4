"""Random models as request bodies."""

import io
from typing import Any

import numpy as np
import orjson
import polars

Arrays = dict[str, np.ndarray]
CONTENT_TYPES = {"json": "application/json", "csv": "text/csv", "npz": "application/x-npz"}


def build_dense_model(state_count: int, action_count: int, seed: int = 0) -> Arrays:
    generator = np.random.default_rng(seed)
    return {
        "transitions": generator.dirichlet(np.ones(state_count), (action_count, state_count)),
        "rewards": generator.random((state_count, action_count)),
    }


def build_grid_like_model(state_count: int, action_count: int, seed: int) -> Arrays:
    """Return a dense tensor in which each action has three successors, as in a grid world."""
    generator = np.random.default_rng(seed)
    rows = np.zeros((action_count, state_count, state_count))
    rows[..., :3] = 0.8, 0.1, 0.1
    return {
        "transitions": generator.permuted(rows, axis=2),
        "rewards": generator.random((state_count, action_count)).round(2),
    }


def build_sparse_model(state_count: int, action_count: int, successor_count: int, seed: int = 0) -> Arrays:
    generator = np.random.default_rng(seed)
    state, action, _ = np.indices((state_count, action_count, successor_count), np.int32).reshape(3, -1)
    return {
        "state": state,
        "action": action,
        "next_state": generator.integers(state_count, size=len(state), dtype=np.int32),
        "probability": generator.dirichlet(np.ones(successor_count), state_count * action_count).ravel(),
        "reward": generator.random(state_count * action_count).repeat(successor_count),
    }


def as_table(columns: Arrays) -> dict[str, Any]:
    rows: dict[str, Any] = {}
    for state, action, next_state, probability, reward in zip(
        *(each.tolist() for each in columns.values()), strict=True
    ):
        rows.setdefault(str(state), {}).setdefault(str(action), []).append([probability, next_state, reward])
    return {"table": rows}


def encode_body(model: dict[str, Any], media: str, **options: Any) -> bytes:
    """`options` are included only if `media` is "json"."""
    if media == "json":
        return orjson.dumps({"model": model, **options}, option=orjson.OPT_SERIALIZE_NUMPY)
    file = io.BytesIO()
    if media == "csv":
        polars.DataFrame(model).write_csv(file)
    else:
        np.savez(file, **model)
    return file.getvalue()
