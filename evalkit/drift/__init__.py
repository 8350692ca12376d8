"""Reads a history as a whole: its events, its drift, its weak cases and when each regression began."""

from evalkit.drift.reviewing import review

__all__ = ["review"]
