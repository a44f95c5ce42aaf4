"""The colors, fonts and encoding helpers that all charts share."""

from typing import Any

Spec = dict[str, Any]

WIDTH = 600
TEXT_COLOR = "#1c2733"
MUTED_COLOR = "#566373"
GRID_COLOR = "#e6eaee"
BLUE = "#1f5fa8"
ORANGE = "#c9571c"
RED = "#b3261e"

_TITLE = {"titleColor": MUTED_COLOR, "titleFontWeight": "normal", "titleFontSize": 12}
_LABELS = {"labelColor": MUTED_COLOR, "labelFontSize": 11}
CONFIG: Spec = {
    # vl-convert bundles Liberation Sans, so images need no system font.
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "background": "white",
    "padding": 16,
    "view": {"stroke": None},
    "concat": {"spacing": 28},
    "mark": {"color": BLUE, "aria": False},
    "title": {
        "anchor": "start",
        "color": TEXT_COLOR,
        "fontSize": 13,
        "offset": 8,
        "subtitleColor": MUTED_COLOR,
        "subtitleFontSize": 12,
        "subtitleLineHeight": 17,
        "subtitlePadding": 6,
    },
    "axis": _TITLE | _LABELS | {"domain": False, "gridColor": GRID_COLOR, "ticks": False, "labelPadding": 6},
    "axisX": {"labelAngle": 0, "labelOverlap": True, "labelSeparation": 6},
    "axisY": {"minExtent": 40},
    "legend": _TITLE | _LABELS | {"orient": "bottom", "offset": 10, "gradientThickness": 8},
}


def scale_by_zoom(size: float, power: int = 1) -> Spec:
    """Return an expression for a length (or an area, with `power=2`) that scales with the playground's panel."""
    return {"expr": f"{size} * pow(zoom, {power})"}


def encode_quantity(field: str, title: str | None = None, **properties: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **properties}
