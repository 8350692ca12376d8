"""What every importer shares: a run in the making, its time, and ids that outlast a case's position."""

import logging
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import fields, make_dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar, cast

from evalkit.core.cases import Case, digest, with_one_spelling
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, one_line
from evalkit.core.runs import Run, Setup
from evalkit.core.trials import Reply, Trial
from evalkit.results.importers.scores import Result
from evalkit.results.importers.times import TimeError, parse_time
from evalkit.results.options import ImportOptions

T = TypeVar("T")
log = logging.getLogger(__name__)

UNKNOWN_MODEL = "unknown"


class NoResultsError(FileError):
    """The file holds no results, so a folder's import loses nothing by passing over it."""


def quick_maker(record: type[T]) -> type[T]:
    """Makes a frozen record in half the time: an unfrozen twin is filled in, and then becomes one."""

    def freeze(self: object) -> None:
        self.__class__ = record

    parts = [(one.name, one.type, copy(one)) for one in fields(cast(Any, record))]
    return make_dataclass(
        record.__name__, parts, namespace={"__post_init__": freeze}, slots=True, kw_only=True
    )


_make_trial = quick_maker(Trial)


class Draft:
    """Gathers one run's cases and trials, and numbers each case's trials in the order they come."""

    def __init__(self) -> None:
        self.cases: dict[str, Case] = {}
        self.trials: list[Trial] = []
        self.skipped: list[str] = []
        self.graded_by: dict[str, str] = {}
        self._drawn: dict[str, int] = {}
        self._no_scores: dict[str, float] = {}  # one for all trials, of which there may be a million

    def add(
        self,
        case: Case,
        result: Result | None,
        *,
        reason: str | None = None,
        detail: str | None = None,
        reply: Reply | None = None,
        latency: float | None = None,
        scores: dict[str, float] | None = None,
    ) -> None:
        """A result of None is a trial with scores alone."""
        if result == "skip":
            self.skipped.append(case.id)
            return
        case_id = self.cases.setdefault(case.id, case).id
        index = self._drawn.get(case_id, 0)
        self._drawn[case_id] = index + 1
        if result in ("pass", None):
            reason = detail = None
        self.trials.append(
            _make_trial(
                case=case_id,
                index=index,
                outcome=result,
                reason=reason or None,
                detail=detail or None,
                reply=reply,
                latency=latency,
                scores=scores if scores and result != "error" else self._no_scores,
            )
        )

    def note_yardstick(self, part: str, values: Iterable[object]) -> None:
        """Record what graded the run, where the file shows it."""
        if shown := sorted({str(value) for value in values if value not in (None, "")}):
            self.graded_by[one_line(part, 80)] = one_line(", ".join(shown), 200)

    def to_run(
        self,
        imported_from: str,
        options: ImportOptions,
        *,
        name: str,
        model: str,
        time: datetime,
        finished: bool = True,
        suite_name: str | None = None,
        setup: Setup | None = None,
    ) -> Run:
        held = options.declared and {score for trial in self.trials for score in trial.scores}
        return Run(
            name=name,
            model=model,
            time=time,
            suite_name=suite_name,
            imported_from=imported_from,
            setup=setup,
            skipped=tuple(case for case in dict.fromkeys(self.skipped) if case not in self.cases),
            scores={score: declared for score, declared in options.declared.items() if score in held},
            graded_by=self.graded_by,
            cases=with_one_spelling(tuple(self.cases.values())),
            trials=tuple(self.trials),
            finished=finished,
        )


def given_time(options: ImportOptions) -> datetime | None:
    try:
        return None if options.time is None else parse_time(str(options.time))
    except TimeError as error:
        raise EvalkitError(f"--time {error}") from None


def time_of(logged: str, path: Path, options: ImportOptions) -> datetime:
    """A log's time: the one that was given, else the one that it gives, else its file's."""
    try:
        return given_time(options) or (parse_time(logged) if logged else modification_time(path))
    except TimeError as error:
        raise FileError(path, f"its time {error} Or give one with --time.") from None


def modification_time(path: Path) -> datetime:
    """The last resort for a run's time, since copying a file or checking it out changes it."""
    time = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    log.warning(
        "%s does not say when it was run, so the file's modification time stands in (%s). --time sets it.",
        path,
        f"{time:%Y-%m-%d %H:%M} UTC",
    )
    return time


def id_from_content(label: str, content: object) -> str:
    """An id that does not depend on a case's position: a few words to know it by, and a hash."""
    words = " ".join(label.split())
    return f"{words if len(words) <= 48 else words[:47] + '…'} #{digest(content)[:8]}".lstrip()


def kind_in(metadata: Mapping[str, object]) -> str:
    kinds = (metadata.get(key) for key in ("kind", "category"))
    return next((kind for kind in kinds if isinstance(kind, str)), "")


def warn_of_cache_hits(path: Path, hits: int, cure: str) -> None:
    if hits:
        log.warning(
            "%s has %s replayed from a cache. A replay is no fresh trial, and hides a change. %s",
            path,
            count(hits, "reply", "replies"),
            cure,
        )
