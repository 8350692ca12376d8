"""The interface that every provider has, and the ways in which an attempt can end without a reply."""

from typing import Protocol

from evalkit.errors import ProviderError
from evalkit.records import Case, Reply


class Provider(Protocol):
    async def answer(self, case: Case, index: int) -> Reply:
        """Make one attempt at draw number `index` of a case.

        Raises:
            Misbehaved: The agent is at fault.
            ProviderError: An outage.
            SetupError: A fault that no retry cures.
        """


class Misbehaved(Exception):
    """The agent's own doing left no reply to grade. The trial fails, and is never retried."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


class Rejected(Misbehaved):
    """The API turned the request down. That fails one case, but is a set-up fault if it befalls them all."""


class TimedOut(ProviderError):
    """No answer came within the config's `timeout`."""
