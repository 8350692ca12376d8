"""What a grader decides."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Grade:
    """A pass, or a fail with its cause. A user's grader may return one."""

    passed: bool
    reason: str | None = None
    """Short and countable, such as `no tool call`."""
    detail: str | None = None
    """The particulars, such as the first differing path and both values."""


PASS = Grade(True)
