"""The evidence test: each case is read against its own history, and trials go where they tell most."""

from evalkit.estimates.evidence.inherited import Inherited
from evalkit.estimates.evidence.reference import Evidence, Reference, play_sequential

__all__ = ["Evidence", "Inherited", "Reference", "play_sequential"]
