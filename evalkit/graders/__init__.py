"""Decides whether a reply is what its case expects, and why not."""

from evalkit.graders.calls import WrongArgument
from evalkit.graders.grade import Grade
from evalkit.graders.grader import Grader, wrong_argument

__all__ = ["Grade", "Grader", "WrongArgument", "wrong_argument"]
