"""What shapes the workflow that `init` writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from evalkit.core.options import option, switch


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkflowOptions:
    source: str | None = option(
        "SPEC", "Where the workflow installs evalkit from. Default: as this copy was."
    )
    secrets: Sequence[str] | None = option(
        "NAME", "A further secret that the agent needs. Repeatable.", list[str], flag="--secret"
    )
    blame: bool = switch("Have the workflow name the edit that made a check fail.")
    method: Literal["band", "evidence"] | None = option(
        "band|evidence", "With band, the workflow tries the control limit first.", Literal["band", "evidence"]
    )
