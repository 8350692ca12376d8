"""A chart as SVG inside the page, drawn once for a desktop and once for a phone."""

import base64
import io
import warnings
from collections.abc import Callable

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evalkit.reporting.markup import render
from evalkit.reporting.plots.style import NARROW, WIDE

_SETTINGS = {
    "svg.fonttype": "none",  # smaller, and the reader's fonts supply what ours lack
    "svg.hashsalt": "evalkit",
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
}
_TALLER_LEGEND = 0.35


def picture(draw: Callable[[Axes], object], *, height: float, alt: str) -> Markup:
    """`height` is in inches, and `alt` says what the chart shows to a reader who cannot see it."""
    wide, narrow = svg(draw, WIDE, height), svg(draw, NARROW, height + _TALLER_LEGEND)
    return render("picture.html", wide=_as_url(wide), narrow=_as_url(narrow), alt=alt)


def svg(draw: Callable[[Axes], object], width: float, height: float) -> bytes:
    """The same bytes each time, whatever the user's matplotlib settings and backend."""
    image = io.BytesIO()
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(image, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return image.getvalue()


def _as_url(image: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}"
