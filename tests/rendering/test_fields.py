"""Every writer derives its output from the field declarations."""

import dataclasses
from typing import Annotated

import numpy as np
import pytest

from bellwright import Solution, solve
from bellwright_service.rendering.fields import FIELDS
from bellwright_service.schemas.answers import HistoryEntry, SolveAnswer, Stage
from bellwright_service.schemas.result_fields import ResultField, Shape, collect_fields
from tests.rendering.outputs import render_arrays, render_csv_rows, render_json, render_text_cells


def test_every_solution_attribute_has_a_stored_key():
    stored_attributes = {field.attribute for field in FIELDS[Solution] if field.stored_key}
    assert stored_attributes | {"model", "options", "selection"} == {
        field.name for field in dataclasses.fields(Solution)
    }


def test_json_list_items_have_the_declared_keys(machine):
    document = render_json(solve(machine, horizon=2, history="full"))
    assert list(document["history"][0]) == list(HistoryEntry.model_fields)
    assert list(document["stages"][0]) == [name for name in Stage.model_fields if name != "decisions"]


def test_one_declaration_adds_an_array_and_a_column(machine, monkeypatch):
    class ExtendedAnswer(SolveAnswer):
        occupancy: Annotated[list[float] | None, ResultField(Shape.STATE_NUMBERS, column="visits")] = None

    monkeypatch.setitem(FIELDS, Solution, collect_fields(ExtendedAnswer))
    solution = solve(machine, discount=0.5)
    solution.occupancy = np.array([1.5, 0.5])
    assert render_arrays(solution)["occupancy"].tolist() == [1.5, 0.5]
    assert [row["visits"] for row in render_csv_rows(solution)] == ["1.5", "0.5"]
    assert render_text_cells(solution)[-3] == ["state", "value", "visits", "action"]


def test_schema_field_without_a_declaration_is_rejected():
    class ExtendedAnswer(SolveAnswer):
        occupancy: list[float] | None = None

    with pytest.raises(TypeError, match=r"ExtendedAnswer\.occupancy"):
        collect_fields(ExtendedAnswer)
