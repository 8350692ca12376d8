"""How a verdict was asked for, so that a suggested command can ask the same way."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from evalkit.core.config import DEFAULT_FILE, Config
from evalkit.core.history import History
from evalkit.core.options import as_arguments, take
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.runner.options import AgentOptions


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """The flags or keywords that were given. It holds no other setting, since one may be a key."""

    config: Path | None = None
    model: str | None = None
    """The one that the settings name."""
    judging: GateOptions = field(default_factory=GateOptions)
    limits: LimitOptions = field(default_factory=LimitOptions)
    agent: AgentOptions = field(default_factory=AgentOptions)
    drawn: bool = False
    """Whether `check` drew the run."""
    searched: bool = False
    """Whether `check --blame` has looked for the cause already."""

    @classmethod
    def as_given(cls, config: Config, judging: GateOptions, *, drawn: bool = False) -> Self:
        history = judging.history or config.given.get("history")
        path: Any = history.path if isinstance(history, History) else history
        if _is_the_jobs_own(judging.base):
            judging = replace(judging, base=f"origin/{os.environ.get('GITHUB_BASE_REF') or 'HEAD'}")
        given = config.given | _tables_as_flags(config)
        return cls(
            config=None if config.file == DEFAULT_FILE else config.file,
            model=config.model,
            judging=replace(judging, history=None if _is_the_jobs_own(path) else path),
            limits=take(LimitOptions, given),
            agent=take(AgentOptions, given),
            drawn=drawn,
        )

    def arguments(self, *groups: str, without: Collection[str] = ()) -> list[str]:
        """The flags of `--config` and of these groups of options, less the fields named in `without`."""
        arguments = [] if self.config is None else ["--config", str(self.config)]
        for options in (getattr(self, group) for group in groups):
            unset = {part.name: part.default for part in fields(options) if part.name in without}
            arguments += as_arguments(replace(options, **unset))
        return arguments


def _tables_as_flags(config: Config) -> dict[str, list[str]]:
    """Python gives these as tables, and the command as repeated flags."""
    spelt = {
        "scores": [f"{name}={one.range[0]:.12g}..{one.range[1]:.12g}" for name, one in config.scores.items()],
        "budgets": [f"{name}={share:.12g}" for name, share in config.budgets.items()],
        "columns": [f"{ours}={own}" for ours, own in config.columns.items()],
    }
    return {key: flags for key, flags in spelt.items() if isinstance(config.given.get(key), Mapping)}


def _is_the_jobs_own(path: object) -> bool:
    """A GitHub job judges against copies of the history and the base, which no reader of its summary has."""
    temporary = os.environ.get("GITHUB_ACTIONS") == "true" and os.environ.get("RUNNER_TEMP")
    return isinstance(path, str | Path) and Path(path).is_relative_to(temporary) if temporary else False
