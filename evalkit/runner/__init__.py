"""Draws trials: checks what it can first, sorts every fault, and saves each trial as it finishes."""

from evalkit.runner.drawing import NextRound, draw_run
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run

__all__ = ["NextRound", "RunOptions", "draw_run", "prepare_run"]
