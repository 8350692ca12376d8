"""The gate, as pure functions. docs/methods.md explains its rules."""

from evalkit.gating.judgement import judge
from evalkit.gating.nights import night_of, stored_verdict

__all__ = ["judge", "night_of", "stored_verdict"]
