"""Reads a suite: its cases in any of their formats, its tools and its system prompt."""

from evalkit.suite.loading import Suite, load_suite

__all__ = ["Suite", "load_suite"]
