"""What every importer shares: the file being read, a run in the making, and ids that outlast a position."""

import logging
import re
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, fields, make_dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from evalkit.core import limits
from evalkit.core.cases import Case, digest, with_one_spelling
from evalkit.core.cells import Result
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, one_line
from evalkit.core.reading import check_nesting
from evalkit.core.runs import Run, Setup
from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Reply, Trial
from evalkit.results.ids import with_ids
from evalkit.results.importers.times import TimeError, parse_time
from evalkit.results.options import ImportOptions

T = TypeVar("T")
log = logging.getLogger(__name__)

UNKNOWN_MODEL = "unknown"

_MAY_BE_A_POSITION = re.compile(r"\d+|.*[\[-][A-Za-z_]*\d+(-.*)?]")
"""A bare number, or a test's name with one, as pytest makes `test_answer[row3]`."""


class NoResultsError(FileError):
    """The file holds no results, so a folder's import loses nothing by passing over it."""


class Ending(NamedTuple):
    """How an attempt ended. A result of None leaves it with scores alone."""

    result: Result | None
    reason: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Source:
    """A file of results, and how it is to be read."""

    path: Path
    options: ImportOptions
    scrub: Scrubber = field(default_factory=Scrubber)
    """Importers teach it the keys in a log's configs, which an error message may echo."""

    def id_from(self, label: str, content: object) -> str:
        """An id that does not depend on a case's position: a few words to know it by, and a hash."""
        words = " ".join(self.scrub.text(label).split())
        return f"{words if len(words) <= 48 else words[:47] + '…'} #{digest(content)[:8]}".lstrip()

    def time(self, logged: str = "") -> datetime:
        """A log's time: the one that was given, else the one that it gives, else its file's."""
        try:
            return given_time(self.options) or (parse_time(logged) if logged else self._modified)
        except TimeError as error:
            raise FileError(self.path, f"its time {error} Or give one with --time.") from None

    @cached_property
    def _modified(self) -> datetime:
        """The last resort, since copying a file or checking it out changes it."""
        time = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        log.warning(
            "%s does not say when it was run, so the file's modification time stands in (%s). "
            "--time sets it.",
            *(self.path, f"{time:%Y-%m-%d %H:%M} UTC"),
        )
        return time

    def warn_of_replays(self, replays: int, cure: str) -> None:
        if replays:
            log.warning(
                "%s has %s replayed from a cache. A replay is no fresh trial, and hides a change. %s",
                *(self.path, count(replays, "reply", "replies"), cure),
            )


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
    """Gathers one run's cases and trials. Whatever enters a run is scrubbed here, so no importer need."""

    def __init__(self, source: Source) -> None:
        self._source, self._scrub = source, source.scrub
        self.cases: dict[str, Case] = {}
        self.trials: list[Trial] = []
        self.skipped: list[str] = []
        self.graded_by: dict[str, str] = {}
        self._drawn: dict[str, int] = {}
        self._no_scores: dict[str, float] = {}  # one for all trials, of which there may be a million

    def add(
        self, case: Case, ending: Ending, reply: Reply | None, latency: float | None, scores: dict[str, float]
    ) -> None:
        """A case's trials are numbered in the order in which they come."""
        result, reason, detail = ending
        if result == "skip":
            self.skipped.append(case.id)
            return
        case_id = self.cases.setdefault(case.id, case).id
        index = self._drawn.get(case_id, 0)
        self._drawn[case_id] = index + 1
        is_explained = result in ("fail", "error")
        self.trials.append(
            _make_trial(
                case=case_id,
                index=index,
                outcome=result,
                reason=one_line(self._scrub.text(reason), 80) if reason and is_explained else None,
                detail=self._scrub.text(detail)[: limits.REPLY_BYTES] if detail and is_explained else None,
                reply=reply and self._clean_reply(reply),
                latency=latency,
                scores=scores if scores and result != "error" else self._no_scores,
            )
        )

    def note_yardstick(self, part: str, values: Iterable[object]) -> None:
        """Record what graded the run, where the file shows it."""
        if shown := sorted({self._scrub.text(str(value)) for value in values if value not in (None, "")}):
            self.graded_by[one_line(self._scrub.text(part), 80)] = one_line(", ".join(shown), 200)

    def to_run(
        self,
        imported_from: str,
        *,
        model: str,
        time: datetime,
        name: str = "",
        finished: bool = True,
        suite_name: str = "",
        setup: Setup | None = None,
    ) -> Run:
        """Without a name, the run takes its file's."""
        declared, scrub = self._source.options.declared, self._scrub
        held = declared and {score for trial in self.trials for score in trial.scores}
        skipped = tuple(case for case in dict.fromkeys(self.skipped) if case not in self.cases)
        run = Run(
            name=scrub.text(name or self._source.path.stem),
            model=scrub.text(model) or UNKNOWN_MODEL,
            time=time,
            suite_name=scrub.text(suite_name) or None,
            imported_from=imported_from,
            setup=setup and replace(setup, system=scrub.value(setup.system)),
            skipped=skipped,
            scores={score: declared[score] for score in declared if score in held},
            graded_by=self.graded_by,
            cases=with_one_spelling([self._clean_case(case) for case in self.cases.values()]),
            trials=tuple(self.trials),
            finished=finished,
        )
        return self._with_clean_names(run)

    def _clean_reply(self, reply: Reply) -> Reply:
        if not (reply.text or reply.calls or reply.model):
            return reply
        for call in reply.calls:
            check_nesting(call.args, self._source.path)
        reply = self._scrub.reply(reply)
        is_long = len(reply.text) > limits.REPLY_BYTES
        return replace(reply, text=reply.text[: limits.REPLY_BYTES]) if is_long else reply

    def _clean_case(self, case: Case) -> Case:
        if not (case.input or case.expect):
            return case
        check_nesting(case.expect, self._source.path)
        by_position = case.input and _MAY_BE_A_POSITION.fullmatch(case.id)
        return replace(
            case,
            input=self._scrub.value(case.input),
            expect=self._scrub.value(case.expect),
            content_hash=case.content_hash or (digest(users_words(case.input)) if by_position else ""),
        )

    def _with_clean_names(self, run: Run) -> Run:
        """Ids and kinds seldom hold a key, and there may be a million, so they are first searched as one."""
        names = {*self.cases, *run.skipped, *(case.kind for case in run.cases)}
        if self._scrub.text(joined := "\n,".join(names)) == joined:
            return run
        # Two ids that differ only in what is hidden stay apart.
        shown = {name: self._scrub.text(name) for name in names}
        ids = {name: f"{text} #{digest(name)[:8]}" for name, text in shown.items() if text != name}
        cases = tuple(replace(case, kind=shown[case.kind]) for case in run.cases)
        return with_ids(replace(run, cases=cases), ids)


def given_time(options: ImportOptions) -> datetime | None:
    try:
        return None if options.time is None else parse_time(str(options.time))
    except TimeError as error:
        raise EvalkitError(f"--time {error}") from None


def users_words(asked: str | list[dict[str, Any]]) -> str:
    """What stays of a transcript when the prompt, or the agent's answers, change. Ragas says `human`."""
    if isinstance(asked, str):
        return asked
    own = (message for message in asked if (message.get("role") or message.get("type")) in ("user", "human"))
    return "\n".join(str(message.get("content")) for message in own)


def kind_in(metadata: Mapping[str, object]) -> str:
    kinds = (metadata.get(key) for key in ("kind", "category"))
    return next((one_line(kind, 80) for kind in kinds if isinstance(kind, str)), "")
