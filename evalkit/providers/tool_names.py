"""Renames the tools whose names the APIs refuse, and gives the calls their own names back."""

import re
from collections.abc import Iterable

from evalkit.records.cases import digest

_LONGEST = 64
_REFUSED = re.compile(r"[^A-Za-z0-9_-]")


class ToolNames:
    """`math.gcd` travels as `math_gcd`. A name that is then too long, or taken, ends in a hash."""

    def __init__(self, names: Iterable[str]) -> None:
        unique = set(names)
        refused = {name for name in unique if len(name) > _LONGEST or _REFUSED.search(name)}
        self._own = {name: name for name in unique - refused}
        for name in sorted(refused):
            sent = _REFUSED.sub("_", name)
            while len(sent) > _LONGEST or sent in self._own:
                suffix = f"_{digest([name, sent])}"
                sent = sent[: _LONGEST - len(suffix)] + suffix
            self._own[sent] = name
        self._sent = {own: sent for sent, own in self._own.items()}

    def sent(self, name: str) -> str:
        return self._sent[name]

    def own(self, sent: str) -> str:
        """A name that the model made up is left as it is."""
        return self._own.get(sent, sent)
