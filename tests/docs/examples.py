"""Extract a page's examples, run them, and compare their output with the documented output.

A page's `python` and `sh` blocks run in order and share their variables. A `text` or `json` block directly after one
is its output, in which `…` matches any tokens. Other blocks, such as `console`, are not run.
"""

import io
import os
import re
import subprocess
import sys
from contextlib import redirect_stdout
from decimal import Decimal
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?")
TOKEN = re.compile(rf"{NUMBER.pattern}|[^\W\d]+|[^\s,]")
# Covers the error bounds that the docs print, whose digits depend on the platform.
ABSOLUTE_TOLERANCE = 1e-5


class Example(NamedTuple):
    line: int
    language: str
    code: str
    output: str | None


def find_examples(page):
    blocks = list(FENCE.finditer(page))
    for block, next_block in zip(blocks, [*blocks[1:], None], strict=False):
        if block[2] in ("python", "sh"):
            is_output = (
                next_block and next_block[2] in ("text", "json") and not page[block.end() : next_block.start()].strip()
            )
            line = page.count("\n", 0, block.start()) + 1
            yield Example(line, block[2], dedent(block[3]), next_block[3] if is_output else None)


class ExampleRunner:
    """Runs examples in one Python namespace and one shell environment, in the current directory."""

    def __init__(self):
        self.namespace = {"__name__": "__main__"}
        self.environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run_example(self, example):
        return self._run_python(example.code) if example.language == "python" else self._run_shell(example.code)

    def _run_python(self, code):
        with redirect_stdout(io.StringIO()) as stdout:
            exec(code, self.namespace)
        return stdout.getvalue()

    def _run_shell(self, code):
        script = f"set -ea\n{code}\nenv -0 > .environment"
        process = subprocess.run(["bash", "-c", script], env=self.environment, input=b"", capture_output=True)
        assert process.returncode == 0, process.stderr.decode(errors="replace")
        self.environment = dict(entry.split("=", 1) for entry in Path(".environment").read_text().split("\0")[:-1])
        return process.stdout.decode(errors="replace")


def is_matching_output(expected, actual):
    actual_tokens = TOKEN.findall(actual)
    parts = [TOKEN.findall(part) for part in expected.split("…")]

    def is_match_at(part, start):
        return 0 <= start <= len(actual_tokens) - len(part) and all(
            map(_is_matching_token, part, actual_tokens[start : start + len(part)])
        )

    if not is_match_at(parts[0], 0):
        return False
    index = len(parts[0])
    if len(parts) == 1:
        return index == len(actual_tokens)
    for part in parts[1:-1]:
        start = next((start for start in range(index, len(actual_tokens) + 1) if is_match_at(part, start)), None)
        if start is None:
            return False
        index = start + len(part)
    last_start = len(actual_tokens) - len(parts[-1])
    return last_start >= index and is_match_at(parts[-1], last_start)


def _is_matching_token(expected, actual):
    """Integers must be equal. A decimal may differ by one unit in its last digit, or by ABSOLUTE_TOLERANCE."""
    if not (NUMBER.fullmatch(expected) and NUMBER.fullmatch(actual)):
        return expected == actual
    last_digit_unit = min(10.0 ** Decimal(expected).as_tuple().exponent, 1) if "." in expected else 0
    return abs(float(expected) - float(actual)) <= max(last_digit_unit, ABSOLUTE_TOLERANCE)
