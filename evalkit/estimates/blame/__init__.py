"""Finds which of some candidates, commits or edits, made some cases fall. It knows nothing of git."""
