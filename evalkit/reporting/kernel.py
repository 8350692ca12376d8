"""An IPython extension for a report's kernel: a user's own frames and figures show as the report's do."""

import atexit
import gc
from typing import Any

SUBJECT_VARIABLE = "EVALKIT_REPORT_SUBJECT"
"""Names the pickle of the object that is being reported."""


def load_ipython_extension(shell: Any) -> None:
    """By name, so that a notebook pays only for the libraries that it uses."""
    atexit.register(gc.freeze)  # collecting pandas and matplotlib on the way out would only cost time
    formatters = shell.display_formatter.formatters
    for name, home in (("DataFrame", "pandas.core.frame"), ("Series", "pandas.core.series")):
        for module in ("pandas", home):  # pandas 3 and pandas 2
            formatters["text/html"].for_type_by_name(module, name, _as_table)
    formatters["image/png"].for_type_by_name("matplotlib.figure", "Figure", _as_image)


def _as_table(frame: Any) -> object:
    from evalkit.reporting.tables import table

    return table(frame, empty="No rows.")._repr_html_()


def _as_image(figure: Any) -> object:
    from IPython.core.pylabtools import retina_figure

    return retina_figure(figure, base64=True)
