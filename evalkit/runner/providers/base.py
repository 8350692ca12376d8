"""The interface that every provider has, and the model names that their vendors move."""

import re
from typing import Protocol

from evalkit.core.cases import Case
from evalkit.core.trials import Reply

# A name without a date need not float: Claude from 4.6 on and GPT from 5.6 on have no dated form.
_FLOATING = re.compile(
    r".*[-:]latest"
    r"|gpt-(3\.5-turbo|4|4-turbo|4o|4\.1|5|5\.[1-5])(-(mini|nano|pro))?"
    r"|o[134](-(mini|preview|pro))?"
    r"|claude-(opus|sonnet|haiku)-4-[015]"
    r"|deepseek-(chat|reasoner)|auto"
)


class Provider(Protocol):
    async def answer(self, case: Case, index: int) -> Reply:
        """Make one attempt at draw number `index` of a case.

        Raises:
            Misbehaved: The agent is at fault.
            ProviderError: An outage.
            SetupError: A fault that no retry cures.
        """


def floats(model: str) -> bool:
    """Whether the name is known to float. A router's prefix, as in `openai/gpt-4o`, is passed over."""
    return _FLOATING.fullmatch(model.rpartition("/")[2]) is not None
