"""The form declarations agree with the readers, the constructors and one another."""

import inspect
import subprocess
import sys
from typing import get_args
from unittest.mock import Mock

import pytest

from bellwright import Model
from bellwright.api.forms import FORMS, MODEL_KEYS
from bellwright.core.model import Layout
from bellwright.readers.forms import CSV, FACTORED, NPZ, READER_FORMS, KeyKind, find_form
from bellwright.readers.layouts import LAYOUTS

# from_dense uses the textbook's symbols.
KEYS_BY_PARAMETER = {"P": "transitions", "R": "rewards"}
NON_KEY_PARAMETERS = {"limits", "copy", "ownership", "source"}
REQUIRED = inspect.Parameter.empty
# The factored form's reader takes any keys, and checks them against the declaration.
EXPLICIT_FORMS = [form for form in READER_FORMS if form is not FACTORED]
CONSTRUCTORS = [getattr(Model, name) for name in vars(Model) if name.startswith("from_")]


def mark_all_forms(forms):
    return pytest.mark.parametrize("form", forms, ids=lambda form: form.name)


def get_parameter_defaults(function):
    parameters = inspect.signature(function).parameters
    return {name: parameter.default for name, parameter in parameters.items() if name not in NON_KEY_PARAMETERS}


def get_key_defaults(form):
    return {key.name: REQUIRED if key.is_required else key.default for key in form.keys}


@mark_all_forms([form for form in FORMS if form is not FACTORED])
def test_the_reader_takes_the_declared_keys(form):
    assert get_parameter_defaults(form.reader) == get_key_defaults(form)


@mark_all_forms(EXPLICIT_FORMS)
def test_the_constructor_takes_the_declared_keys(form):
    defaults = get_parameter_defaults(getattr(Model, f"from_{form.name}"))
    assert {KEYS_BY_PARAMETER.get(name, name): value for name, value in defaults.items()} == get_key_defaults(form)


@mark_all_forms(EXPLICIT_FORMS)
def test_the_constructor_passes_every_key_to_the_reader(form, monkeypatch):
    reader = Mock(return_value=Model.from_preset("forest"))
    monkeypatch.setitem(vars(form), "reader", reader)
    constructor = getattr(Model, f"from_{form.name}")
    constructor(**{name: KEYS_BY_PARAMETER.get(name, name) for name in get_parameter_defaults(constructor)})
    actual = {name: value for name, value in reader.call_args.kwargs.items() if name not in NON_KEY_PARAMETERS}
    assert actual == {name: name for name in form.keys_by_name}


@pytest.mark.parametrize(("constructor", "container"), [(Model.from_csv, CSV), (Model.from_npz, NPZ)])
def test_a_file_constructor_takes_the_query_keys_of_its_forms(constructor, container):
    assert get_parameter_defaults(constructor) == dict.fromkeys(container.query_names)


@pytest.mark.parametrize("constructor", CONSTRUCTORS)
def test_the_constructor_documents_every_parameter(constructor):
    assert [name for name in inspect.signature(constructor).parameters if f"{name}: " not in constructor.__doc__] == []
    assert "Raises:" in constructor.__doc__


@mark_all_forms(FORMS)
def test_the_identifying_key_is_required_and_unique(form):
    assert form.identifying_key in form.required_names
    assert [other for other in FORMS if form.identifying_key in other.keys_by_name] == [form]
    assert find_form(FORMS, form.keys_by_name) is form


@mark_all_forms(FORMS)
def test_keys_with_the_same_name_are_parsed_alike(form):
    for key in form.keys:
        assert key.in_query == MODEL_KEYS[key.name].in_query
        assert key.kind in (KeyKind.OBJECT, MODEL_KEYS[key.name].kind)


def test_from_formulas_documents_the_declared_keys():
    assert [name for name in FACTORED.keys_by_name if f"`{name}`" not in Model.from_formulas.__doc__] == []


def test_every_declared_layout_has_its_axes():
    assert set(get_args(Layout)) == LAYOUTS.keys()


def test_the_declarations_load_neither_numba_nor_polars():
    script = "import sys, bellwright.api.forms; sys.exit(bool({'numba', 'polars'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
