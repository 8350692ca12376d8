"""A run: the cases, how they were put to the agent, and every trial."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, NonNegativeFloat

from evalkit.core.cases import Case, Tool, digest
from evalkit.core.scores import Score
from evalkit.core.tally import Tally
from evalkit.core.trials import Outcome, Trial, copies_among


@dataclass(frozen=True, slots=True, kw_only=True)
class Price:
    """Dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    """Defaults to the price of input."""
    cache_write: NonNegativeFloat | None = None
    """For tokens written to a cache, which cost more than other input."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """What a pull request changes. It is recorded and shown, and never resets a baseline."""

    provider: str
    target: str | None = None
    system: str | None = None
    """The system prompt's text."""
    template: str | None = None
    tools: tuple[Tool, ...] = ()
    max_steps: int | None = None
    """The config's limit on a tool loop, where it sets one."""
    temperature: float | None = None
    params: dict[str, Any] = field(default_factory=dict)
    """With any key among them hidden."""
    commit: str | None = None
    edits: dict[str, str] | None = field(default=None, repr=False)
    """A hash of each file that differed from the commit, by its path. None where that is not known."""

    @property
    def clean(self) -> bool:
        """Whether the agent is known to have been just what its commit holds."""
        return self.commit is not None and self.edits == {}

    def summary(self) -> dict[str, str]:
        """A short text for each part that is set: what a history keeps to tell what changed."""
        parts = {
            "provider": self.provider,
            "target": self.target,
            "prompt": self.system and digest(self.system),
            "template": self.template and digest(self.template),
            "max_steps": str(self.max_steps or ""),
            "tools": digest([asdict(tool) for tool in self.tools]) if self.tools else None,
            "temperature": None if self.temperature is None else f"{self.temperature:g}",
            "params": json.dumps(self.params, sort_keys=True) if self.params else None,
            "commit": self.commit,
            "edits": digest(self.edits) if self.edits and self.commit else None,
        }
        return {name: text for name, text in parts.items() if text}


@dataclass(frozen=True, slots=True, kw_only=True)
class Base:
    """The agent that `check --base` drew beside the change."""

    ref: str
    model: str
    setup: Setup = field(repr=False)
    price: Price | None = None
    accepted: tuple[str, ...] = ()
    """Cases whose drop the change's history accepts, which are not compared."""
    removed: tuple[str, ...] = ()
    """Cases within the run's filter that only the base has, and whose loss is not accepted."""
    skipped: bool = False
    """Nothing under `watch` had changed, so neither side was drawn."""
    failure: str | None = None
    """Why the base could not be built or started, with its output. Neither side was drawn."""
    lacks: tuple[str, ...] = ()
    """The git-ignored paths that it did not get, while `share` is unset."""
    uninstalled: tuple[str, ...] = ()
    """The lock and requirements files that the change touches, while nothing installs the base's packages."""
    same_code: tuple[str, ...] = ()
    """Where both sides ran the working tree's code."""
    identical: bool = False
    """No file of the working tree differs from the base's."""
    warnings: tuple[str, ...] = ()
    """What else a reader of the verdict should know about this base, in whole sentences."""
    diff: str = field(default="", repr=False)
    """From the base to the working tree, as git writes it. Keys are hidden, and a long one is cut."""
    trials: tuple[Trial, ...] = field(default=(), repr=False)


@dataclass(frozen=True, kw_only=True)
class Run:
    """One pass over a suite. Its identity is its model, name and time."""

    name: str
    model: str
    time: AwareDatetime
    suite_name: str | None = None
    imported_from: str | None = None
    """The format, such as `csv` or `inspect`, of a run that evalkit did not draw."""
    filter: str | None = None
    """What was asked for, fit to show: `filters`, and the `chosen` cases in brief."""
    filters: tuple[str, ...] = field(default=(), repr=False)
    """The suites and kinds that `--filter` named."""
    chosen: tuple[str, ...] = field(default=(), repr=False)
    """The ids that `--case` and `--failed` named. They and `filters` add up."""
    shard: tuple[int, int] | None = None
    """I of N, from 1."""
    suite_digest: str | None = None
    """For a shard: a hash of all the run's cases, by which `merge` knows that shards belong together."""
    adaptive: bool = False
    """Drawn by `check`, which may stop early or add follow-up trials."""
    wordings: bool | tuple[str, ...] = field(default=False, repr=False)
    """The config's setting when it was drawn, which says whether follow-up trials could be reworded."""
    regraded: bool = False
    """Its replies were graded again. Recording it replaces the night of the run that they came from."""
    price: Price | None = None
    setup: Setup | None = field(default=None, repr=False)
    planned: dict[str, int] = field(default_factory=dict, repr=False)
    """Trials per case, fixed before any result was seen. Empty for an imported run."""
    left_out: tuple[str, ...] = field(default=(), repr=False)
    """The suite's cases that a filter, a shard or a choice of cases left out."""
    skipped: tuple[str, ...] = field(default=(), repr=False)
    """Cases that another tool's file names, and did not run."""
    scores: dict[str, Score] = field(default_factory=dict, repr=False)
    """The scores that were declared when it was drawn or imported."""
    better: dict[str, str] = field(default_factory=dict, repr=False)
    """Which way each score is good, `higher` or `lower`, where another tool's own passes show it."""
    graded_by: dict[str, str] = field(default_factory=dict, repr=False)
    """The yardstick, a short text for each part: `threshold`, `scorer`, `judge`, `grader SPEC`."""
    base: Base | None = field(default=None, repr=False)
    cases: tuple[Case, ...] = field(repr=False)
    trials: tuple[Trial, ...] = field(default=(), repr=False)
    finished: bool = False
    path: Path | None = field(default=None, compare=False)
    """The file that it was read from or written to."""
    read_with: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The flags that read it from another tool's file, with which a command reads that file alike."""

    @property
    def scripted(self) -> bool:
        return self.setup is not None and self.setup.provider == "stub"

    @cached_property
    def base_run(self) -> "Run | None":
        """The base's side, as a run of the same cases."""
        if (base := self.base) is None:
            return None
        return replace(
            self,
            name=f"{self.name}-base",
            model=base.model,
            setup=base.setup,
            price=base.price,
            trials=base.trials,
            planned={},
            base=None,
        )

    @cached_property
    def as_written(self) -> "Run":
        """The run without its reworded trials."""
        written = tuple(trial for trial in self.trials if trial.wording is None)
        return self if len(written) == len(self.trials) else replace(self, trials=written)

    @cached_property
    def reworded(self) -> "Run":
        """The run with only its reworded trials. No other run counts them."""
        trials = tuple(trial for trial in self.trials if trial.wording is not None)
        header = {one.name: getattr(self, one.name) for one in fields(self)}
        return replace(_Reworded(**header), trials=trials)

    @cached_property
    def counted_trials(self) -> tuple[Trial, ...]:
        """The trials behind every count, score and cost: none that is reworded, or a cache's copy."""
        trials = self.as_written.trials
        copies = copies_among(trials)
        return tuple(one for one in trials if (one.case, one.index) not in copies) if copies else trials

    @property
    def copies(self) -> int:
        return len(self.as_written.trials) - len(self.counted_trials)

    @cached_property
    def tally(self) -> Tally:
        """The counts behind every rate. Follow-up trials favour cases that just failed, so they stay out."""
        planned = (trial for trial in self.counted_trials if not trial.follow_up)
        return Tally.of(self.cases, planned, imported=self.imported_from is not None)

    @cached_property
    def full_tally(self) -> Tally:
        """The counts with the follow-ups that asked the case as written."""
        if not self.adaptive:
            return self.tally
        return Tally.of(self.cases, self.counted_trials, imported=self.imported_from is not None)

    @property
    def rate(self) -> float | None:
        """The mean of the cases' rates; None when no trial was graded."""
        return self.tally.rate

    @property
    def passes(self) -> int:
        return sum(self.full_tally.passes)

    @property
    def fails(self) -> int:
        return sum(self.full_tally.fails)

    @property
    def errors(self) -> int:
        """Reworded trials included, since an error is missing evidence however the case was asked."""
        return sum(self.full_tally.errors) + (0 if self.as_written is self else self.reworded.errors)

    @property
    def failures(self) -> dict[str, int]:
        """How often each reason failed a trial, commonest first."""
        return _count_reasons(self.counted_trials, "fail", unnamed="failed")

    @property
    def outages(self) -> dict[str, int]:
        """How often each cause made a trial an error, commonest first."""
        return _count_reasons(self.trials, "error", unnamed="error")

    @cached_property
    def served_model(self) -> str | None:
        """The model that most replies say they came from."""
        served = Counter(trial.reply.model for trial in self.trials if trial.reply and trial.reply.model)
        return min(served, key=lambda model: (-served[model], model), default=None)


class _Reworded(Run):
    """A run of the cases in their other words, which to it are the cases as written."""

    @cached_property
    def as_written(self) -> Run:
        return self


def _count_reasons(trials: tuple[Trial, ...], outcome: Outcome, *, unnamed: str) -> dict[str, int]:
    return dict(Counter(one.reason or unnamed for one in trials if one.outcome == outcome).most_common())
