"""The reports' charts. Each function draws on the Axes that it is given, or on a new one, and returns it."""

from evalkit.reporting.plots.comparisons import forest, largest_moves, movement
from evalkit.reporting.plots.histories import drift, heat_map, history_chart
from evalkit.reporting.plots.verdicts import control_chart, drops

__all__ = [
    "control_chart",
    "drift",
    "drops",
    "forest",
    "heat_map",
    "history_chart",
    "largest_moves",
    "movement",
]
