"""How a verdict was asked for, so that a suggested command can ask the same way."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Self

from evalkit.core.config import DEFAULT_FILE, Config, load_config
from evalkit.core.errors import EvalkitError
from evalkit.core.history import History
from evalkit.core.options import as_arguments
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.runner.options import AgentOptions


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """What differs from a bare command in the working folder."""

    config: Path | None = None
    model: str | None = None
    """The one that the config's file names."""
    judging: GateOptions = field(default_factory=GateOptions)
    limits: LimitOptions = field(default_factory=LimitOptions)
    agent: AgentOptions = field(default_factory=AgentOptions)
    drawn: bool = False
    """Whether `check` drew the run."""

    @classmethod
    def of(cls, config: Config, history: History, judging: GateOptions, *, drawn: bool = False) -> Self:
        """The flags are told from how the settings differ from their file, so Python callers get them too."""
        try:
            stated = load_config(config.file) if config.file else Config()
        except EvalkitError:  # the file has gone since it was read, which must not cost a verdict
            stated = config
        changed = {key: value for key, value in config if value != getattr(stated, key)}
        scores = [(name, s) for name, s in config.scores.items() if s != stated.scores.get(name)]
        budgets = [(name, s) for name, s in config.budgets.items() if s != stated.budgets.get(name)]
        changed["scores"] = [f"{name}={score.range[0]:.12g}..{score.range[1]:.12g}" for name, score in scores]
        changed["budgets"] = [f"{name}={share:.12g}" for name, share in budgets]
        columns = [f"{ours}={own}" for ours, own in config.columns.items() if own != stated.columns.get(ours)]
        path = None if history.path == stated.history or _is_the_jobs_own(history.path) else history.path
        if _is_the_jobs_own(judging.base):
            judging = replace(judging, base=f"origin/{os.environ.get('GITHUB_BASE_REF') or 'HEAD'}")
        return cls(
            config=None if config.file == DEFAULT_FILE else config.file,
            model=stated.model,
            judging=replace(judging, history=path),
            limits=LimitOptions(**{part.name: changed.get(part.name) for part in fields(LimitOptions)}),
            agent=AgentOptions(model=changed.get("model"), trials=changed.get("trials"), columns=columns),
            drawn=drawn,
        )

    def arguments(self, *groups: str, without: Collection[str] = ()) -> list[str]:
        """The flags of `--config` and of these groups of options, less the fields named in `without`."""
        arguments = [] if self.config is None else ["--config", str(self.config)]
        for options in (getattr(self, group) for group in groups):
            unset = {part.name: part.default for part in fields(options) if part.name in without}
            arguments += as_arguments(replace(options, **unset))
        return arguments


def _is_the_jobs_own(path: object) -> bool:
    """A GitHub job judges against copies of the history and the base, which no reader of its summary has."""
    temporary = os.environ.get("GITHUB_ACTIONS") == "true" and os.environ.get("RUNNER_TEMP")
    return isinstance(path, str | Path) and Path(path).is_relative_to(temporary) if temporary else False
