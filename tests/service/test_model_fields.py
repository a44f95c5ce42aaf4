"""A model's fields in the body, in the query and on the task."""

import json

import pytest

from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Task
from bellwright_service.execution.tasks import execute_task
from tests.readers.samples import encode_csv, encode_npz

# State "end" has no rows.
COLUMNS = {
    "state": ["start", "infer"],
    "action": ["go", "go"],
    "next_state": ["end", "infer"],
    "probability": [1, 1],
    "reward": [1, 1],
}
ENCODERS = {
    "json": lambda fields: json.dumps(fields).encode(),
    "csv": encode_csv,
    "npz": lambda fields: encode_npz(**fields),
}


def solve_task(media, model, query="", **task_fields):
    """Return the values or the error message."""
    task = Task("solve", ENCODERS[media](model), media, query=f"discount=0.5&{query}", **task_fields)
    document = json.loads(execute_task(task, Settings.model_construct()).body)
    return document.get("detail") or pytest.approx(document["values"], abs=1e-5)


@pytest.mark.parametrize("media", ENCODERS)
def test_terminal_states_in_the_query(media):
    assert "to state 'end', which has no rows" in solve_task(media, COLUMNS)
    assert solve_task(media, COLUMNS, "terminal_states=end") == [1, 2, 0]
    assert solve_task(media, COLUMNS, "terminal_states=infer") == [1, 2, 0]
    assert solve_task(media, COLUMNS, "terminal_states=end,infer") == [1, 0, 0]
    assert "to state 'end'" in solve_task(media, COLUMNS, 'terminal_states=["infer"]')


@pytest.mark.parametrize("media", ["json", "npz"])
def test_inference_adds_to_the_list_in_the_body(media):
    assert solve_task(media, COLUMNS | {"terminal_states": "infer"}) == [1, 2, 0]
    model = COLUMNS | {"terminal_states": ["infer"]}
    assert solve_task(media, model, "terminal_states=infer") == [1, 0, 0]
    assert solve_task(media, model, infer_terminal_states=True) == [1, 0, 0]


@pytest.mark.parametrize("media", ENCODERS)
def test_the_task_flag_adds_to_the_list_in_the_query(media):
    assert solve_task(media, COLUMNS, infer_terminal_states=True) == [1, 2, 0]
    assert solve_task(media, COLUMNS, "terminal_states=start", infer_terminal_states=True) == [0, 2, 0]
    assert solve_task(media, COLUMNS, "terminal_states=infer", infer_terminal_states=True) == [1, 0, 0]


@pytest.mark.parametrize("model", [{"preset": "forest"}, {"transitions": [[[1]]], "rewards": [1]}])
def test_inference_changes_neither_a_preset_nor_a_dense_model(model):
    expected = solve_task("json", model).expected
    assert solve_task("json", model, "terminal_states=infer") == expected
    assert solve_task("json", model, infer_terminal_states=True) == expected


@pytest.mark.parametrize("media", ENCODERS)
def test_names_in_the_query_keep_similar_names_apart(media):
    model = COLUMNS | {"state": ["a", "A"], "action": ["x", "X"], "next_state": ["a", "a"], "reward": [1, 2]}
    assert "'A', which differs from state 'a'" in solve_task(media, model)
    assert solve_task(media, model, "states=A,a&actions=x,X") == [3, 2]
