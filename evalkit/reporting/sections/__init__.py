"""Ready-made parts of a report, a function each. Most are one frame passed to `table` or `chart`."""

import lazy_loader

_REPORTS = ["blame", "calibration", "candidates", "comparison", "history", "run"]
__getattr__, _, __all__ = lazy_loader.attach(__name__, _REPORTS)
