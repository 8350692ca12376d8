"""What a suite can detect and at what cost, by simulation. docs/planning.md explains the method."""

from evalkit.planning.plans import make_plan

__all__ = ["make_plan"]
