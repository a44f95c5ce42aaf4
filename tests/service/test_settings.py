"""The table of settings in docs/operations.md matches `Settings`."""

import re
from pathlib import Path

from bellwright_service.core.settings import GIBIBYTE, MEBIBYTE, Settings

PAGE = Path(__file__).parents[2] / "docs" / "operations.md"


def format_default(value):
    if value in (None, []):
        return "unset"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).lower()
    for unit, size in (("GiB", GIBIBYTE), ("MiB", MEBIBYTE)):
        if value >= size and value % size == 0:
            return f"{value // size} {unit}"
    return f"{value:,}" if value >= 10_000 else str(value)


def test_the_table_has_every_setting_with_its_default():
    section = PAGE.read_text("utf-8").partition("\n## Settings\n")[2].partition("\n## ")[0]
    documented = re.findall(r"^\| `(\w+)` \| `?(.*?)`? \|", section, re.MULTILINE)
    assert documented == [(name, format_default(field.default)) for name, field in Settings.model_fields.items()]
