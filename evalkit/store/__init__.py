"""Run files and histories on disk."""
