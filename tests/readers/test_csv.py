import gzip
import io
import subprocess
import sys
import zlib

import pytest

from bellwright import BellwrightError, Model, solve
from bellwright.core.errors import UnreadableError
from tests.readers.samples import assert_values, get_error_message

HEADER = "state,action,next_state,probability,reward\n"
ROWS = "Zürich,go,Zürich,0.25,1234.5\nZürich,go,東京,0.75,-2\n東京,go,end,1,10\n"
CLEAN = HEADER + ROWS
VALUES = {"Zürich": (0.25 * 1234.5 + 0.75 * (-2 + 9)) / (1 - 0.9 * 0.25), "東京": 10, "end": 0}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def map_lines(change):
    return "\n".join(change(number, line.split(",")) for number, line in enumerate(CLEAN.splitlines()))


SAVED = {
    "clean": CLEAN,
    "Excel's CSV UTF-8": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "classic Mac line ends": CLEAN.replace("\n", "\r"),
    "Python's csv module on Windows": CLEAN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "grouped by points": EUROPEAN.replace("1234,5", "1.234,5"),
    "grouped by spaces": EUROPEAN.replace("1234,5", "1\u202f234,5"),
    "grouped by commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "percentages": CLEAN.replace("0.25", "25%").replace("0.75", "75.0 %"),
    "fractions": CLEAN.replace("0.25", "1/4").replace("0.75", "3 / 4"),
    "exponents and a true minus": CLEAN.replace("0.25", "2.5E-01").replace("-2", "−2"),
    "headings in words": "State,ACTION, Next State ,Probability,Reward\n" + ROWS,
    "other headings": "From state,Actions,To state,prob,Rewards\n" + ROWS,
    "separator hint": "sep=;\n" + EUROPEAN,
    "title": 'My model,,,,\n"state of play, 2026"\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "columns reversed": map_lines(lambda _, cells: ",".join(reversed(cells))),
    "pandas' index": map_lines(lambda number, cells: ",".join([str(number - 1) if number else "", *cells])),
    "all quoted": map_lines(lambda _, cells: ",".join(f'"{cell}"' for cell in cells)),
    "notes": map_lines(lambda number, cells: ",".join([*cells, '"two\nlines, ""quoted"""' if number else "note"])),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_reads_the_same_however_it_is_saved(text):
    assert_values(Model.from_csv(text.encode(), terminal_states=["end"]), VALUES)


def test_a_path_or_an_open_file_is_accepted(tmp_path):
    (path := tmp_path / "model [1].csv").write_bytes(CLEAN.encode())
    for source in (path, str(path), io.BytesIO(CLEAN.encode()), io.StringIO(CLEAN), bytearray(CLEAN.encode())):
        assert_values(Model.from_csv(source, terminal_states=["end"]), VALUES)
    assert "No such file" in get_error_message(Model.from_csv, tmp_path / "absent.csv", kind=UnreadableError)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("1,0,2,1,1\n0,0,1,1,1", [1.9, 1, 0]),
        ("0.0,0.0,1.0,1.0,1.0", [1, 0]),
        ("0.000000000000000000e+00,0,1.000000000000000000e+00,1,1", [1, 0]),
        ("1,0,-1,1,1\n-1,0,5,1,1", {-1: 1, 1: 1.9, 5: 0}),
        ("1,0,end,1,1", {"1": 1, "end": 0}),
        ("007,0,7,1,1\n7,0,1e3,1,1", {"007": 1.9, "7": 1, "1e3": 0}),
        ("NA,0,null,1,1\nnull,0,inf,1,1", {"NA": 1.9, "null": 1, "inf": 0}),
        ('"a, ""b""",0,=1+1,1,1', {'a, "b"': 1, "=1+1": 0}),
    ],
)
def test_labels_are_numbers_only_where_all_of_them_are(rows, expected):
    assert_values(Model.from_csv((HEADER + rows).encode(), terminal_states="infer"), expected)


def test_actions_may_be_negative_numbers():
    assert solve(Model.from_csv(f"{HEADER}0,-1,0,1,2\n0,1,0,1,1".encode()), discount=0.9).policy == [-1]


@pytest.mark.parametrize(("flag", "value"), [("True", 1), ("yes", 1), ("1", 1), ("FALSE", 10), ("0.0", 10), ("", 10)])
def test_the_terminated_column(flag, value):
    assert_values(Model.from_csv(f"{HEADER.strip()},Terminated\n0,0,0,1,1,{flag}".encode()), [value])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.75", "n/a"), "line 3, column probability holds 'n/a', which is not a number"),
        (CLEAN.replace("0.75", "3/0"), "line 3, column probability holds '3/0'"),
        (SAVED["title"].replace("0.75", "#DIV/0!"), "line 6, column probability"),
        (SAVED["empty rows"].replace("0.75", "x"), "line 9, column probability"),
        (SAVED["notes"].replace("0.75", "x"), "line 4, column probability"),
        (SAVED["classic Mac line ends"].replace("0.75", "x"), "line 3, column probability"),
        (EUROPEAN.replace("-2", "?"), "line 3, column reward holds '?'"),
        (EUROPEAN.replace("0,75", "0.75"), "line 3, column probability holds '0.75'"),
        (CLEAN.replace("-2", ""), "line 3, column reward is empty"),
        (CLEAN.replace("-2", "1e999"), "line 3, column reward holds '1e999', which is too large"),
        (CLEAN.replace("0.75", "0,75"), "line 3 has more cells than the header's 5"),
        (CLEAN.replace("end", '"end'), "line 4 has a quote that is unclosed"),
        (CLEAN + "Total,,,2,\n", "line 5, column action is empty"),
        (CLEAN.replace("go,Zürich", "go,zürich"), "line 2, column next_state holds 'zürich'"),
        (HEADER + "0.5,0,1,1,1\n1.0,0,0.5,1,1", "holds '1', which differs from state '1.0'"),
        (HEADER + "0,0,0.5,1,1", "line 2, column next_state holds '0.5', but the other states are integers"),
        (HEADER + "0,0,-1,1,1", "line 2, column next_state holds '-1', which is negative"),
        (HEADER + '0,0,0,1,"1,234"', "the mark may be a decimal one or group thousands"),
        (CLEAN.replace("reward", "rewrad"), "unknown column 'rewrad'. Did you mean 'reward'"),
        (CLEAN.replace("reward", "Cost"), "Name it reward, and set objective to minimize"),
        (CLEAN.replace("reward", "reward,is_terminal"), "Did you mean 'terminated'"),
        (CLEAN.replace("reward", "reward,Reward"), "has the column reward twice"),
        (CLEAN.replace(",reward", ""), "has no column reward"),
        (f"{HEADER.strip()},terminated\n0,0,0,1,1,maybe", "line 2, column terminated holds 'maybe'"),
        (HEADER, "no rows below its header"),
        (HEADER + ",,,,\n", "no rows below its header"),
        (ROWS, "has no header"),
        ("", "has no header"),
    ],
)
def test_an_error_is_located_by_line_and_column(text, message):
    assert message in get_error_message(Model.from_csv, text.encode(), kind=BellwrightError)


@pytest.mark.parametrize(
    "heading",
    [
        *("Stage no", "time_step", "t", "Period", "Duration (h)", "holdingTime", "time", "days"),
        *(
            "arrival rate",
            "cost_rate",
            "cost",
            "Repair costs",
            "penalty",
            "reward 2",
            "terminal_value",
            "discount",
            "gamma",
        ),
        *("available", "is_final"),
    ],
)
def test_a_column_that_would_change_the_model_is_rejected(heading):
    message = get_error_message(Model.from_csv, f"{HEADER.strip()},{heading}\n0,0,0,1,1,2".encode())
    assert f"column {heading!r}. Ignoring it could change the model." in message
    assert_values(Model.from_csv(f"{HEADER.strip()},note {heading}\n0,0,0,1,1,2".encode()), [10])


@pytest.mark.parametrize("heading", ["id", "Unnamed: 0", "description", "strategy", "source", "expected reward"])
def test_an_annotation_column_is_ignored(heading):
    assert_values(Model.from_csv(f"{HEADER.strip()},{heading}\n0,0,0,1,1,2".encode()), [10])


def test_an_intensity_is_not_offered_as_a_missing_probability():
    assert "Name it rate" in get_error_message(Model.from_csv, CLEAN.replace("probability", "intensity").encode())


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252", "replace"),
        gzip.compress(CLEAN.encode()),
        zlib.compress(b"x" * 99),
    ],
)
def test_other_encodings_are_rejected_with_a_hint(data):
    assert 'Save the file as "CSV UTF-8"' in get_error_message(Model.from_csv, data, kind=UnreadableError)


def test_a_wide_header_over_short_rows_takes_little_memory():
    script = """
import resource
from bellwright import Model
header = b'state,action,next_state,probability,reward' + b',' * 2000
Model.from_csv(header + b'\\n0,0,0,1,"1"')
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
Model.from_csv(header + b'\\n0,0,0,1,"1"' + b'\\n' * 50_000)
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 * before
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
