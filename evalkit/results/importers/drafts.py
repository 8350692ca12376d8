"""What every importer shares: the caller's options, and a run in the making."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from evalkit.core.cases import Case, digest
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count
from evalkit.core.runs import Run, Setup
from evalkit.core.trials import Outcome, Reply, Trial
from evalkit.results.importers.times import TimeError, parse_time

log = logging.getLogger(__name__)

UNKNOWN_MODEL = "unknown"


class NoResultsError(FileError):
    """The file holds no results, so a folder's import loses nothing by passing over it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    model: str | None = None
    time: datetime | None = None
    scorer: str | None = None
    threshold: float | None = None

    @classmethod
    def checked(
        cls, *, model: str | None, time: str | datetime | None, scorer: str | None, threshold: float | None
    ) -> Self:
        if threshold is not None and not math.isfinite(threshold):
            raise EvalkitError(f"--threshold is {threshold}. Give the least score that passes, such as 0.5.")
        try:
            moment = None if time is None else parse_time(str(time))
        except TimeError as error:
            raise EvalkitError(f"--time {error}") from None
        return cls(model=(model or "").strip() or None, time=moment, scorer=scorer, threshold=threshold)


class Draft:
    """Gathers one run's cases and trials, and numbers each case's trials in the order they come."""

    def __init__(self) -> None:
        self.cases: dict[str, Case] = {}
        self.trials: list[Trial] = []
        self._drawn: dict[str, int] = {}

    def add(
        self,
        case: Case,
        outcome: Outcome,
        *,
        reason: str | None = None,
        detail: str | None = None,
        reply: Reply | None = None,
        latency: float | None = None,
    ) -> None:
        case_id = self.cases.setdefault(case.id, case).id
        index = self._drawn.get(case_id, 0)
        self._drawn[case_id] = index + 1
        if outcome == "pass":
            reason = detail = None
        self.trials.append(
            Trial(
                case=case_id,
                index=index,
                outcome=outcome,
                reason=reason or None,
                detail=detail or None,
                reply=reply,
                latency=latency,
            )
        )

    def to_run(
        self,
        imported_from: str,
        *,
        name: str,
        model: str,
        time: datetime,
        finished: bool = True,
        suite_name: str | None = None,
        setup: Setup | None = None,
    ) -> Run:
        return Run(
            name=name,
            model=model,
            time=time,
            suite_name=suite_name,
            imported_from=imported_from,
            setup=setup,
            cases=tuple(self.cases.values()),
            trials=tuple(self.trials),
            finished=finished,
        )


def logged_time(text: str, path: Path) -> datetime:
    """The time that a log gives, if it gives one."""
    try:
        return parse_time(text) if text else modification_time(path)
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
