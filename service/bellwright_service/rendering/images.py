"""A result's chart as an image, or as the Vega-Lite specification that the playground renders."""

import orjson

from bellwright import Evaluation, Solution
from bellwright_service.rendering.charts import build_chart

# Pixels per SVG unit, which keeps 11-point labels legible.
PNG_SCALE = 1.5


def write_vegalite(result: Solution | Evaluation) -> bytes:
    return orjson.dumps(build_chart(result, is_animated=True))


def write_svg(result: Solution | Evaluation) -> bytes:
    # Deferred: vl-convert is a large native library, which `write_vegalite` does not need.
    import vl_convert

    spec = orjson.dumps(build_chart(result, is_animated=False)).decode()
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()


def write_png(result: Solution | Evaluation) -> bytes:
    # Deferred, as in `write_svg`.
    import vl_convert

    return vl_convert.svg_to_png(write_svg(result).decode(), scale=PNG_SCALE)
