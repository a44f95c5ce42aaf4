"""Lists longer than the 2**24 - 1 elements that simdjson can count."""

from functools import reduce
from operator import getitem

import pytest

from bellwright_service.core.budget import Budget
from bellwright_service.core.settings import Settings
from bellwright_service.parsing.json_body import parse_json

LENGTH = 2**24 + 1000
BUDGET = Budget(10**8, 10**8, settings=Settings(), reserve=None)


@pytest.mark.parametrize(
    ("template", "path"),
    [
        (b'{"model": {"terminated": %s}}', ["model", "terminated"]),
        (b'{"model": {"table": {"a": [[], %s]}}}', ["model", "table", "a", 1]),
        (b'{"model": {"rewards": [-Infinity]}, "policy": [%s]}', ["policy", 0]),
        (b'{"model": {"transitions": [%s]}}', ["model", "transitions", 0]),
    ],
    ids=["column", "nested in an object", "nested in a list beside -Infinity", "row of a numeric array"],
)
def test_a_long_list_is_read_whole(template, path):
    document = parse_json(template % (b"[" + b"0," * (LENGTH - 1) + b"7]"), BUDGET)
    elements = reduce(getitem, path, document)
    assert (len(elements), elements[0], elements[-1]) == (LENGTH, 0, 7)
