"""Render a result and parse the output, one function per format."""

import csv
import io
import json
import re
from xml.etree import ElementTree

import numpy as np

from bellwright_service.rendering import render_result

SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"


def load_arrays(content):
    return dict(np.load(io.BytesIO(content), allow_pickle=False))


def render_json(result):
    return json.loads(render_result(result, "json"))


def render_text(result):
    return render_result(result, "text").decode()


def render_text_cells(result):
    return [line.split() for line in render_text(result).splitlines()]


def render_csv_rows(result):
    return list(csv.DictReader(io.StringIO(render_result(result, "csv").decode("utf-8-sig"), newline="")))


def render_arrays(result):
    return load_arrays(render_result(result, "npz"))


def render_chart_spec(result):
    return json.loads(render_result(result, "vegalite"))


def render_svg_tree(result):
    svg = render_result(result, "svg").decode()
    # JavaScript's spellings of a missing number. A caption may say that the regret "is undefined".
    assert not re.search(r"NaN|\bnan\b|(?<!is )undefined|Infinity", svg)
    return ElementTree.fromstring(svg)


def render_svg_labels(result):
    return [text for node in render_svg_tree(result).iter(f"{SVG_NAMESPACE}text") for text in node.itertext()]
