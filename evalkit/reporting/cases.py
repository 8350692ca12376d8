"""One case in full, for a page, a cell and a terminal: its nights, what it expects, and its replies."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any, NamedTuple

from evalkit.analysis.comparisons import Comparison, Shortlist
from evalkit.analysis.replies import Replies, accepted_cases, pairs_of, sides_of
from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import Night
from evalkit.core.measurements import mean_of
from evalkit.core.options import keywords
from evalkit.core.plaintext import count, one_line
from evalkit.core.reading import suggest
from evalkit.core.runs import Run
from evalkit.core.trials import ToolCall, Trial
from evalkit.gating.judging import explain
from evalkit.gating.options import GateOptions
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.markup import LONGEST_TEXT, Section, clip, part, within_budget
from evalkit.results.loading import ConfigSource, HistorySource, RunSource, settle
from evalkit.results.run_file import read_run, safe_name
from evalkit.suite.expectations.forms import describe
from evalkit.suite.grading import wrong_argument

_BUDGET_BYTES = 4_500_000
_NIGHTS_SHOWN = 30
_MOST_WORDS_COMPARED = 2000
_PLACEHOLDER = "\0the differing argument\0"
_TERMINAL_MARKS = {"": "{}", "del": "[-{}-]", "ins": "{{+{}+}}", "mark": "{{+{}+}}"}

Span = tuple[str, str]
"""A mark and its text. `del` is only in the control, `ins` only in this side, and `mark` a wrong argument."""


class Line(NamedTuple):
    """A message or a call."""

    label: str
    spans: list[Span]
    is_call: bool = False
    failed: bool = False
    """Whether it is in the turn that failed."""

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.spans)


class Answer(NamedTuple):
    """A distinct reply."""

    trial: Trial
    times: int | None
    lines: list[Line]

    @property
    def grade(self) -> str:
        word = {"pass": "passed", "fail": "failed", "error": "erred", None: "scored"}[self.trial.outcome]
        turn = f" at turn {self.trial.turn}" if self.trial.turn else ""
        return f"{word}{turn}" if self.times is None else f"{self.times:,} {word}{turn}"

    @property
    def scores(self) -> str:
        return ", ".join(f"{one_line(name, 60)} {value:.4g}" for name, value in self.trial.scores.items())


@dataclass(frozen=True)
class Card:
    case: Case
    marks: list[str]
    nights: list[tuple[Night, int, int]]
    """The baseline's, each with the case's passes and graded trials."""
    sides: list[tuple[Replies, list[Answer]]]
    passes: list[tuple[int, int]]
    """With the graded trials: the control's where it is known, and then those of the side that is judged."""
    night_scores: dict[str, list[float | None]]

    @property
    def counts(self) -> str:
        fractions = [f"{passes:,}/{graded:,}" for passes, graded in self.passes if graded]
        return f"{' → '.join(fractions)} passed" if self.passes[-1][1] else ""

    @property
    def question(self) -> dict[str, str]:
        """By heading: what is asked, and what passes."""
        case, said = self.case, {"Input": _input_text(self.case.input)}
        for number, turn in enumerate(case.turns, 1):
            said[f"Turn {number}"] = _input_text(turn.input)
            said[f"Expected at turn {number}"] = str(describe(turn.expect))
        said |= {"Expected": str(describe(case.expect)), "Reference": case.reference or ""}
        said["Metadata"] = _as_json(case.metadata) if case.metadata else ""
        return {heading: text for heading, text in said.items() if text}


def show(
    case: str | Iterable[str],
    source: Verdict | Comparison | Shortlist | RunSource | None = None,
    title: str = "",
    *,
    folded: bool = False,
    config: ConfigSource = None,
    history: HistorySource = None,
) -> Section:
    """A case in full, or several: its nights, its expected answer, and its replies then and now.

    Args:
        case: An id, or ids. Of very many, as many are shown as fit a page.
        source: A verdict or a comparison. A run, or its path, is first judged as `explain` does.
            By default it is the newest run that has the case.
        title: The heading, and its link in the page's menu.
        folded: Show a line for each case, which the reader opens.
        config, history: As for `explain`.
    """
    if not (ids := [case] if isinstance(case, str) else list(dict.fromkeys(case))):
        return Section(title=title)
    if not isinstance(source, Verdict | Comparison | Shortlist):
        source = verdict_for(ids[0], source, settle(config), GateOptions(history=history))
    cards = within_budget((part("card", card, not folded) for card in cards_of(ids, source)), _BUDGET_BYTES)
    return Section(part("cards", cards, len(ids) - len(cards), folded), title)


def verdict_for(case: str, run: RunSource | None, config: Config, judging: GateOptions) -> Verdict:
    return explain(run or _newest_run_with(case, config), config=config, **keywords(judging))


def _newest_run_with(case: str, config: Config) -> Run:
    """The config's model comes first. Where no run has the case, the suite stands in, with no trials."""
    from evalkit.suite.loading import load_suite

    files = (config.folder / "runs").glob("*/*.jsonl")
    ours = safe_name(config.model or "")
    for path in sorted(
        files, key=lambda path: (path.parent.name == ours, path.stat().st_mtime), reverse=True
    ):
        with suppress(FileError):
            run = read_run(path)
            if any(one.id == case for one in run.cases):
                return run
    if not config.cases.exists():
        raise EvalkitError(
            f"no run under {config.folder / 'runs'} has the case '{one_line(case, 80)}'. Name its run."
        )
    return Run(name="", model=config.model or "", time=datetime.now(UTC), cases=load_suite(config).cases)


def cards_of(
    ids: Sequence[str], source: Verdict | Comparison | Shortlist, longest: int = LONGEST_TEXT
) -> Iterator[Card]:
    """A text of more than `longest` characters loses its middle."""
    sides = sides_of(source)
    known = {case.id: case for side in sides for run in side.runs for case in run.cases}
    if not isinstance(source, Verdict):
        known |= {move.case: move.definition for pair in pairs_of(source) for move in pair.moves}
    else:
        known = {case.id: case for case in source.run.cases}
        rows = {case: row for row, case in enumerate(known)}
        tally = source.run.tally
        nights = [
            replace(night, cases=night.cases.aligned_to(tally), measurements=night.measurements_for(tally))
            for night in source.baseline_nights[-_NIGHTS_SHOWN:]
        ]
    for name in ids:
        if (case := known.get(name)) is None:
            raise EvalkitError(f"there is no case '{one_line(str(name), 80)}'. {suggest(str(name), known)}")
        card = Card(
            case=case,
            marks=["critical"] * case.critical,
            nights=[],
            sides=_answers(case, sides, longest),
            passes=[side.counts(name) for side in sides if not side.sampled],
            night_scores={},
        )
        yield _with_history(card, source, nights, rows[name]) if isinstance(source, Verdict) else card


def _with_history(card: Card, verdict: Verdict, nights: Sequence[Night], row: int) -> Card:
    result = verdict.cases[row]
    marks = {"collapsed": result.collapsed, "flaky": result.flaky, "new": result.new and bool(nights)}
    marks["accepted"] = result.case in accepted_cases(verdict)
    scores = {
        name: [mean_of(v[row]) if (v := n.measurements.scores.get(name)) else None for n in nights]
        + [score.case_means[row]]
        for name, score in verdict.scores.items()
        if score.case_means and score.case_means[row] is not None and nights and not result.new
    }
    counts = [(n, n.cases.passes[row], n.cases.passes[row] + n.cases.fails[row]) for n in nights]
    usual = [(result.baseline_passes, result.baseline_trials)]
    return replace(
        card,
        marks=card.marks + [mark for mark, holds in marks.items() if holds],
        nights=counts if result.baseline_trials and nights else [],
        passes=[*usual, (result.passes, result.graded)] if result.baseline_trials else card.passes,
        night_scores=scores,
    )


def _answers(case: Case, sides: Sequence[Replies], longest: int) -> list[tuple[Replies, list[Answer]]]:
    """Each reply is marked against the control's first, and that one against the first that follows it."""
    answers = [
        [
            Answer(same[0], None if side.sampled else len(same), _lines(case, same[0], longest))
            for same in side.distinct(case.id, passes_first=side is sides[0] and len(sides) > 1)
        ]
        for side in sides
    ]
    then = [answer for answer in answers[0] if answer.lines]
    now = [answer for own in answers[1:] for answer in own if answer.lines]
    if then and now:
        control, first = list(then[0].lines), list(now[0].lines)
        then[0].lines[:] = _marked_against(control, first, "del")
        for answer in now:
            answer.lines[:] = _marked_against(answer.lines, control, "ins")
    return [(side, own) for side, own in zip(sides, answers, strict=True) if own or side is sides[-1]]


def _marked_against(lines: list[Line], others: list[Line], mark: str) -> list[Line]:
    """Calls are set against calls and messages against messages, in order."""
    rest = {kind: iter([one.text for one in others if one.is_call == kind]) for kind in (False, True)}
    pairs = ((line, next(rest[line.is_call], "")) for line in lines)
    return [
        line if len(line.spans) > 1 else line._replace(spans=differences(line.text, other, mark))
        for line, other in pairs
    ]


def differences(text: str, other: str, mark: str) -> list[Span]:
    """`text`, with the words marked that `other` does not have in their place."""
    ours, theirs = (re.findall(r"\s*(?:[^\W\u2e80-\U0010ffff]+|\S)|\s+", one) for one in (text, other))
    if text == other or max(len(ours), len(theirs)) > _MOST_WORDS_COMPARED:
        return [("", text)]
    matcher = SequenceMatcher(None, [word.strip() for word in ours], [word.strip() for word in theirs])
    if matcher.ratio() < 0.3:  # the few words that two unrelated texts share are noise
        return [(mark, text)]
    spans = []
    for action, start, end, _, _ in matcher.get_opcodes():
        piece = "".join(ours[start:end])
        words = piece.lstrip()
        spans += [("", piece)] if action == "equal" else [("", piece.removesuffix(words)), (mark, words)]
    return [span for span in spans if span[1]]


def _lines(case: Case, trial: Trial, longest: int) -> list[Line]:
    if (reply := trial.reply) is None:
        return []
    if reply.messages:
        return list(_transcript(case, reply.messages, trial.turn, longest))
    wrong = wrong_argument(case, reply) if trial.outcome == "fail" else None
    lines = [Line("", [("", clip(reply.text, longest))])] if reply.text else []
    for position, call in enumerate(reply.calls):
        spans = _call(call, wrong.difference.path if wrong and wrong.call == position else None)
        lines.append(Line("", [(mark, clip(text, longest)) for mark, text in spans], is_call=True))
    return lines


def _transcript(case: Case, messages: Sequence[Any], failed: int | None, longest: int) -> Iterator[Line]:
    ends = list(accumulate(_user_messages(turn.input) for turn in case.turns))
    asked = 0
    for message in messages:
        role, content = str(message.get("role", "message")), message.get("content")
        asked += role == "user"
        turn = next((number for number, end in enumerate(ends, 1) if asked <= end), None)
        label, at_fault = f"turn {turn}, {role}" if turn else role, turn is not None and turn == failed
        if content:
            text = content if isinstance(content, str) else _as_json(content)
            yield Line(label, [("", clip(text, longest))], failed=at_fault)
        for call in message.get("tool_calls") or ():
            called = call.get("function") if isinstance(call, dict) else None
            text = (
                f"{called.get('name')}({called.get('arguments')})" if isinstance(called, dict) else str(call)
            )
            yield Line(label, [("", clip(text, longest))], is_call=True, failed=at_fault)


def _user_messages(asked: str | list[dict[str, Any]]) -> int:
    return 1 if isinstance(asked, str) else sum(message.get("role") == "user" for message in asked)


def _input_text(asked: str | list[dict[str, Any]]) -> str:
    if isinstance(asked, str):
        return asked
    return "\n".join(f"{one.label}: {one.text}" for one in _transcript(Case(id=""), asked, None, 10**9))


def _call(call: ToolCall, path: Sequence[str | int] | None) -> list[Span]:
    if call.malformed is not None:
        return [("", f"{call.tool}("), ("mark", call.malformed), ("", ")")]
    if path is None:
        return [("", f"{call.tool}({_as_json(call.args) if call.args else ''})")]
    emptied, value = _taken_out(call.args, path)
    before, _, after = _as_json(emptied).partition(_as_json(_PLACEHOLDER))
    return [("", f"{call.tool}({before}"), ("mark", _as_json(value)), ("", f"{after})")]


def _taken_out(value: Any, path: Sequence[str | int]) -> tuple[Any, Any]:
    """A copy with a placeholder at `path`, and what stood there. For a missing key, its object stands in."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    if not path or path[0] not in keys:
        return _PLACEHOLDER, value
    emptied = value.copy()
    emptied[path[0]], taken = _taken_out(value[path[0]], path[1:])
    return emptied, taken


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def card_text(card: Card) -> str:
    """For a terminal. Differences are marked as `git diff --word-diff` marks them."""
    about = ", ".join(filter(None, [card.case.kind, *card.marks, card.counts]))
    blocks = {f"Case {one_line(card.case.id)}" + (f" ({one_line(about)})" if about else ""): ""}
    blocks |= card.question
    if card.nights:
        nights = (f"{n.time:%Y-%m-%d}  {one_line(n.run, 60)}  {p}/{graded}" for n, p, graded in card.nights)
        blocks[f"Passes on the baseline's {count(len(card.nights), 'night')}"] = "\n".join(nights)
    for name, means in card.night_scores.items():
        by_night = "  ".join("–" if mean is None else f"{mean:.3g}" for mean in means)
        blocks[f"{one_line(name, 60)} by night, ending with this run"] = by_night
    for side, answers in card.sides:
        blocks[one_line(side.label)] = "\n".join(map(_answer_text, answers)) or "No trial was drawn."
    return "\n\n".join(f"{heading}\n{_indented(text)}".rstrip() for heading, text in blocks.items())


def _answer_text(answer: Answer) -> str:
    trial = answer.trial
    said = [
        "> " * line.failed
        + (f"{line.label}: " if line.label else "")
        + "".join(_TERMINAL_MARKS[mark].format(text) for mark, text in line.spans)
        for line in answer.lines
    ]
    said += filter(None, [trial.detail, answer.scores])
    said += [f"Judge on “{one.rubric}”: {one.reason} ({one.value:g})" for one in trial.judgements]
    grade = f"{answer.grade}: {one_line(trial.reason)}" if trial.reason else answer.grade
    return "\n".join([grade, *map(_indented, said)])


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.split("\n"))


def card_json(card: Card) -> dict[str, Any]:
    nights = [{"run": n.run, "time": n.time.isoformat(), "passes": p, "graded": g} for n, p, g in card.nights]
    replies = [
        {"side": side.label, "times": answer.times, **asdict(answer.trial)}
        for side, answers in card.sides
        for answer in answers
    ]
    about = asdict(card.case) | {"marks": card.marks, "night_scores": card.night_scores}
    return {"case": about.pop("id"), **about, "nights": nights, "replies": replies}
