"""Reviews, and what the commands print of them."""

from dataclasses import replace

import evalkit
from evalkit.reporting.summaries.history import history_json, history_summary
from evalkit.reporting.summaries.layout import terminal
from tests.builders import history_of, run_of


def text_of(summary):
    return " ".join(terminal(summary).split())


def review(*nights, model=None, config=None, **lines):
    """Of nights that are runs, or results as `run_of` takes them."""
    runs = [run_of(night, day=day) if isinstance(night, dict) else night for day, night in enumerate(nights)]
    history = replace(history_of(*runs), **lines)
    return evalkit.review_history(history, config=config or evalkit.Config(), model=model)


def said(review):
    """The JSON of `evalkit history`, with its terminal text under `text`."""
    return history_json(review) | {"text": text_of(history_summary(review))}
