"""A run in the making. Whatever enters it is scrubbed here, so that no importer need."""

import re
from collections.abc import Iterable
from copy import copy
from dataclasses import fields, make_dataclass, replace
from datetime import datetime
from typing import Any, TypeVar, cast

from evalkit.core import limits
from evalkit.core.cases import Case, digest, with_one_spelling
from evalkit.core.plaintext import one_line
from evalkit.core.reading import check_nesting
from evalkit.core.runs import Run, Setup
from evalkit.core.trials import Reply, Trial
from evalkit.results.ids import with_ids
from evalkit.results.importers.attempts import Attempt
from evalkit.results.importers.marking import Marking
from evalkit.results.importers.sources import NoResultsError

T = TypeVar("T")

UNKNOWN_MODEL = "unknown"

_MAY_BE_A_POSITION = re.compile(r"(?!(.* )?#[0-9a-f]{8}$)\D*\d")
"""An id with a number in it, unless that is the hash which ends an id made from the case's content."""
_HUMAN_MESSAGE = re.compile(
    r"""\bHumanMessage\(content=(?:'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|(\[.*?])(?=, \w+=|\)))"""
)
"""A user's turn as LangChain and Ragas print it, which is how pandas saves their objects."""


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
    def __init__(self, marking: Marking, attempts: Iterable[Attempt] = ()) -> None:
        self.marking, self._source, self._scrub = marking, marking.source, marking.source.scrub
        self.cases: dict[str, Case] = {}
        self.trials: list[Trial] = []
        self.skipped: list[str] = []
        self._graded_by = dict(marking.yardstick)
        self._drawn: dict[str, int] = {}
        self._no_scores: dict[str, float] = {}  # one for all trials, of which there may be a million
        for attempt in attempts:
            self.add(attempt)

    def add(self, attempt: Attempt, reason: str = "") -> None:
        """Trials are numbered in the order in which they come. `reason` replaces the ending's own."""
        result, own_reason, detail = attempt.fault or self.marking.ending(attempt)
        if result == "skip":
            self.skipped.append(attempt.case.id)
            return
        case_id = self.cases.setdefault(attempt.case.id, attempt.case).id
        index = self._drawn[case_id] = self._drawn.get(case_id, -1) + 1
        reason, detail = (reason or own_reason, detail) if result in ("fail", "error") else ("", "")
        is_scored = self.marking.saved_as and result != "error"
        self.trials.append(
            _make_trial(
                case=case_id,
                index=index,
                outcome=result,
                reason=one_line(self._scrub.text(reason), 80) if reason else None,
                detail=self._scrub.text(detail)[: limits.REPLY_BYTES] if detail else None,
                reply=attempt.reply and self._clean_reply(attempt.reply),
                latency=attempt.latency,
                scores=(is_scored and self.marking.scores(attempt)) or self._no_scores,
            )
        )

    def note_yardstick(self, part: str, values: Iterable[object]) -> None:
        """Record what graded the run, where the file shows it."""
        if shown := sorted({self._scrub.text(str(value)) for value in values if value not in (None, "")}):
            self._graded_by[one_line(self._scrub.text(part), 80)] = one_line(", ".join(shown), 200)

    def to_run(
        self,
        imported_from: str,
        model: str,
        time: datetime,
        *,
        name: str = "",
        finished: bool = True,
        suite_name: str = "",
        setup: Setup | None = None,
    ) -> Run:
        """Without a name, the run takes its file's."""
        path, declared, scrub = self._source.path, self._source.options.declared, self._scrub
        if not self.trials:
            raise NoResultsError(path, "has no trials that ran and were graded. See why none did.")
        held = declared and {score for trial in self.trials for score in trial.scores}
        cases = [self._clean_case(one) if one.input or one.expect else one for one in self.cases.values()]
        run = Run(
            name=scrub.text(name or path.stem),
            model=scrub.text(model) or UNKNOWN_MODEL,
            time=time,
            suite_name=scrub.text(suite_name) or None,
            imported_from=imported_from,
            setup=setup and replace(setup, system=scrub.value(setup.system)),
            skipped=tuple(case for case in dict.fromkeys(self.skipped) if case not in self.cases),
            scores={score: declared[score] for score in declared if score in held},
            graded_by=self._graded_by,
            cases=with_one_spelling(cases),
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
        check_nesting(case.expect, self._source.path)
        by_position = case.input and _MAY_BE_A_POSITION.match(case.id)
        return replace(
            case,
            input=self._scrub.value(case.input),
            expect=self._scrub.value(case.expect),
            content_hash=case.content_hash or (digest(users_words(case.input)) if by_position else ""),
        )

    def _with_clean_names(self, run: Run) -> Run:
        """Ids and kinds seldom hold a key, and there may be a million, so they are first searched as one."""
        names = [*self.cases, *run.skipped, *{case.kind for case in run.cases}]
        if self._scrub.text(joined := "\n,".join(names)) == joined:
            return run
        # Two ids that differ only in what is hidden stay apart.
        shown = {name: self._scrub.text(name) for name in names}
        ids = {name: f"{text} #{digest(name)[:8]}" for name, text in shown.items() if text != name}
        cases = tuple(replace(case, kind=shown[case.kind]) for case in run.cases)
        return with_ids(replace(run, cases=cases), ids)


def users_words(asked: str | list[dict[str, Any]]) -> str:
    """What stays of a transcript when the prompt, or the agent's answers, change. Ragas says `human`."""
    if isinstance(asked, str):
        turns = _HUMAN_MESSAGE.findall(asked) if asked.startswith(("[", "{")) else ()
        return "\n".join(map("".join, turns)) or asked
    own = (message for message in asked if (message.get("role") or message.get("type")) in ("user", "human"))
    return "\n".join(str(message.get("content")) for message in own)
