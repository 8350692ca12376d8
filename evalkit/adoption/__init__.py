"""What a pull request does to its own gate: which of its history lines count, and which rules it changes."""

from evalkit.adoption.history import trusted_history
from evalkit.adoption.rules import changed_cases, changed_settings

__all__ = ["changed_cases", "changed_settings", "trusted_history"]
