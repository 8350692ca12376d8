"""The interface that every provider has."""

from typing import Protocol

from evalkit.records import Case, Reply


class Provider(Protocol):
    async def answer(self, case: Case, index: int) -> Reply:
        """Make one attempt at draw number `index` of a case. An outage raises `ProviderError`."""
