"""The seam between the runner and whatever answers its cases. All that differs by provider is here."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.runs import Run, Setup
from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Reply
from evalkit.runner.options import RunOptions
from evalkit.suite.datasets import case_columns, without_answers


class Timed(NamedTuple):
    """A reply that was timed where it was made, since waiting for a worker is no part of its latency."""

    reply: Reply
    seconds: float


Provider = Callable[[Case, int], Awaitable[Reply | Timed]]
"""Makes one attempt at a case's draw of that index. It raises `Misbehaved` if the agent is at fault,
`ProviderError` for an outage, and `SetupError` for a fault that no retry cures."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """The settings that the user's own agent is to use. A `python` target gets it as a second argument."""

    model: str
    system: str | None = None
    """The system prompt's text."""
    temperature: float | None = None
    params: dict[str, Any] = field(default_factory=dict, repr=False)
    trial: int = 0
    """Counts this case's draws from 0."""


@dataclass(frozen=True)
class Agent(ABC):
    """One side's agent. Making one starts nothing and sends nothing."""

    run: Run
    setup: Setup
    config: Config
    options: RunOptions
    scrubber: Scrubber
    environment: Mapping[str, str] | None = None
    """For the processes that it starts. By default, evalkit's own."""

    in_process: ClassVar[bool] = False
    """It is imported, so any side but the working tree needs an `executor` in another process."""

    @staticmethod
    def target_of(config: Config) -> str | None:
        """What a run records of where the user's own agent is, so that a resume or a merge sees it change."""
        return None

    @staticmethod
    def as_base(theirs: Config, ours: Config) -> Config:
        """The base's config as it is to be run, given the change's. It refuses one that cannot differ."""
        return theirs

    @property
    def runs_from_folder(self) -> bool:
        """Whether the code and data in the side's folder answer, beside its prompt and settings."""
        return self.config.has_own_agent

    @property
    def destination(self) -> str:
        """Where calls go, fit to show. Sides with one destination and model share its rate limits."""
        return self.setup.target or self.setup.provider

    @abstractmethod
    def check(self, *, dry: bool) -> None:
        """Raise now what would stop the run later. It needs nothing that `setup` builds, nor a key if dry."""

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Provider]:
        """Have it ready to answer from the folder of its config, until the block ends."""

    def request(self, case: Case) -> dict[str, Any]:
        """What a case's first call would send."""
        return {"id": case.id, "input": case.input}

    def loop_limit(self, case: Case) -> int | None:
        """The most calls in a turn, where the tool loop is evalkit's to run and not the agent's own."""
        return None

    def heeds_model(self) -> bool:
        """Whether it can learn which model to use. If not, two models would be the same agent."""
        return True

    def arguments(self, case: Case, index: int) -> tuple[Case, Context]:
        """What the user's own agent is given. It never sees the answer, or a later turn."""
        setup = self.setup
        tools = setup.tools if case.tools is None else case.tools
        metadata = without_answers(case.metadata) if case_columns(self.config) else case.metadata
        return replace(case, expect=None, reference=None, turns=(), tools=tools, metadata=metadata), Context(
            model=self.run.model,
            system=setup.system,
            temperature=setup.temperature,
            params=self.config.params,
            trial=index,
        )

    def as_json(self, case: Case, index: int) -> dict[str, Any]:
        """The same, side by side in one object, for an agent in another language."""
        shown, context = self.arguments(case, index)
        asked = _parts(shown, ("id", "input", "kind", "metadata", "tool_results"))
        return asked | {"tools": list(map(_parts, shown.tools or ()))} | _parts(context)


def _parts(record: Any, names: Sequence[str] = ()) -> dict[str, Any]:
    """`asdict` copies every tool's schema, which takes longer than the rest of a call."""
    return {name: getattr(record, name) for name in names or record.__dataclass_fields__}
