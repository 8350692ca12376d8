"""Reads a history as a whole: its events, its drift, its weak cases and when each regression began."""

from evalkit.drift.reviewing import nights_of, review, tracked_nights

__all__ = ["nights_of", "review", "tracked_nights"]
