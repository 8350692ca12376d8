"""One case in full, for a page, a cell and a terminal: its nights, what it expects, and its replies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from itertools import groupby
from statistics import fmean
from textwrap import dedent
from typing import Any, NamedTuple

from evalkit.analysis.comparisons import Comparison, Shortlist
from evalkit.analysis.frames import cases_frame
from evalkit.analysis.replies import Replies, pairs_of, scores_of, sides_of
from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import Night
from evalkit.core.moves import Measure
from evalkit.core.options import keywords
from evalkit.core.panel import Panel, or_none
from evalkit.core.plaintext import count, one_line, wrapped
from evalkit.core.reading import suggest
from evalkit.core.runs import Run
from evalkit.core.trials import Trial
from evalkit.gating.options import GateOptions
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.markup import Section, part, within_budget
from evalkit.reporting.summaries.layout import Table, table
from evalkit.reporting.summary import laid_out
from evalkit.reporting.transcripts import Line, as_json, input_text, lines_of, marked_against
from evalkit.results.loading import ConfigSource, HistorySource, RunSource, settle
from evalkit.results.run_file import read_run, safe_name
from evalkit.suite.expectations.forms import describe

_WORDINGS_SHOWN = 2
Means = Mapping[str, Sequence[float | None]]
"""By score, a case's mean on each side. The control's comes first, and so does a score that fell."""

_BUDGET_BYTES = 4_500_000
_NIGHTS_SHOWN = 30
_SHORT_CONVERSATION = 12
_MARKS = ("critical", "collapsed", "flaky", "new", "accepted")
_TERMINAL_MARKS = {"": "{}", "del": "[-{}-]", "ins": "{{+{}+}}", "mark": "{{+{}+}}"}
_NO_THEN = (
    "The nights' own replies are not here, since their run files are not under `runs/`. To see them beside "
    "these, check with `--base`, or set `commit_replies = true` before the next night is recorded."
)


class Answer(NamedTuple):
    """A distinct reply."""

    trial: Trial
    times: int | None
    lines: list[Line]
    is_below_usual: bool
    """Whether it did not fail, and yet its leading score is worse than the control's mean."""

    @property
    def grade(self) -> str:
        word = {"pass": "passed", "fail": "failed", "error": "erred", None: "scored"}[self.trial.outcome]
        turn = f" at turn {self.trial.turn}" if self.trial.turn else ""
        return f"{word}{turn}" if self.times is None else f"{self.times:,} {word}{turn}"

    @property
    def scores(self) -> str:
        return ", ".join(f"{one_line(name, 60)} {value:.4g}" for name, value in self.trial.scores.items())

    def stretches(self, turn: int | None) -> list[tuple[bool, list[Line]]]:
        """Runs of lines, each shown or folded. A long conversation shows this turn, or else its end."""
        is_short, turn = len(self.lines) <= _SHORT_CONVERSATION, self.trial.turn or turn
        telling = [at for at, line in enumerate(self.lines) if turn and line.turn == turn]
        shown = {0, *(telling or range(len(self.lines)))[-_SHORT_CONVERSATION // 2 :], *telling[:1]}
        runs = groupby(enumerate(self.lines), key=lambda one: is_short or one[0] in shown)
        return [(is_shown, [line for _, line in run]) for is_shown, run in runs]


@dataclass(frozen=True)
class Card:
    case: Case
    marks: list[str]
    figures: str
    """Its passes and scores: the control's where they are known, and then the judged side's."""
    sides: list[tuple[Replies, list[Answer]]]
    nights: list[tuple[Night, int, int]]
    """Each with the case's passes and graded trials."""
    night_scores: dict[str, list[float | None]]
    """Each night's mean, and then this run's."""
    note: str = ""

    @property
    def question(self) -> dict[str, str]:
        """By heading: what is asked, and what passes."""
        case, said = self.case, {"Input": input_text(self.case.input)}
        for number, turn in enumerate(case.turns, 1):
            said[f"Turn {number}"] = input_text(turn.input)
            said[f"Expected at turn {number}"] = str(describe(turn.expect))
        said |= {"Expected": str(describe(case.expect)), "Reference": case.reference or ""}
        said["Metadata"] = as_json(case.metadata) if case.metadata else ""
        return {heading: text for heading, text in said.items() if text}

    @property
    def turn(self) -> int | None:
        """The turn at which the worst reply failed, where all sides are opened."""
        return next((answer.trial.turn for answer in self.sides[-1][1]), None)

    @property
    def wordings(self) -> Table:
        """Each side's passes in each wording. It has no rows if the case was only asked as written."""
        sides = [side.trials(self.case.id) for side, _ in self.sides]
        others = [*dict.fromkeys(trial.wording for own in sides for trial in own if trial.wording)]

        def row(name: str, *wordings: str | None) -> list[str]:
            counts = (_passes(trial for trial in own if trial.wording in wordings) for own in sides)
            return [
                " ".join(name.split()),
                *(f"{passes}/{graded}" if graded else "" for passes, graded in counts),
            ]

        rows = [row("As written", None), row("In all others", *others)]
        alike: dict[tuple[str, ...], list[str]] = {}
        for wording in others:
            alike.setdefault(tuple(row(wording, wording)[1:]), []).append(wording)
        # Dozens of rows that all say the same would push the cause off the screen.
        for same in alike.values():
            rows += [row(one, one) for one in same[:_WORDINGS_SHOWN]]
            if rest := same[_WORDINGS_SHOWN:]:
                rows.append(row(f"{len(rest)} more with the same result", *rest))
        header = ["wording", *(side.label for side, _ in self.sides)]
        return Table(header, rows if others else [], "Passes in each wording", right=range(1, len(header)))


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
    every = (part("card", card, laid_out(card.wordings), not folded) for card in cards_of(ids, source))
    cards = within_budget(every, _BUDGET_BYTES)
    return Section(part("cards", cards, len(ids) - len(cards)), title)


def verdict_for(case: str, run: RunSource | None, config: Config, judging: GateOptions) -> Verdict:
    from evalkit.gating.judging import explain  # it loads scipy, which showing a verdict does not need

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


def cards_of(ids: Sequence[str], source: Verdict | Comparison | Shortlist) -> Iterator[Card]:
    sides = sides_of(source)
    if isinstance(source, Verdict):
        yield from _cards_of_run(ids, source, sides)
        return
    known = {case.id: case for side in sides for run in side.runs for case in run.cases}
    known |= {name: case for pair in pairs_of(source) for name, case in pair.definitions.items()}
    for case in _named(ids, known):
        drawn = [side.trials(case.id) for side in sides]
        values = {n: [[t.scores[n] for t in own if n in t.scores] for own in drawn] for n in sides[-1].scores}
        means = {name: [fmean(own) for own in by_side if own] for name, by_side in values.items()}
        figures = _figures([*map(_passes, drawn)], means, sides[-1])
        yield Card(case, ["critical"] * case.critical, figures, _answers(case, sides, means), [], {})


def _cards_of_run(ids: Sequence[str], verdict: Verdict, sides: list[Replies]) -> Iterator[Card]:
    nights = verdict.baseline_nights[-_NIGHTS_SHOWN:]
    past, results = Panel.of_nights(verdict.run.tally, nights), cases_frame(verdict).to_dict("records")
    by_night = {name: past.score(name, score).cells for name, score in scores_of(verdict).items()}
    columns = {case.id: column for column, case in enumerate(verdict.run.cases)}
    for case in _named(ids, {case.id: case for case in verdict.run.cases}):
        column = columns[case.id]
        row, passes, graded = results[column], past.passes[:, column], past.outcome.count[:, column]
        means = {
            name: [or_none(row.get(f"{side}scores.{name}", float("nan"))) for side in ("baseline_", "")]
            for name in by_night
        }
        counts = [(row["baseline_passes"], row["baseline_trials"]), (row["passes"], row["graded"])]
        yield Card(
            case,
            [
                *filter(None, [verdict.moved.get(case.id)]),
                *(m for m in _MARKS if row[m] and (m != "new" or nights)),
            ],
            _figures(counts, means, sides[-1]),
            _answers(case, sides, means),
            list(zip(nights, passes.tolist(), graded.tolist(), strict=True)) if graded.any() else [],
            {
                name: [*map(or_none, by_night[name][:, column]), now]
                for name, (usual, now) in means.items()
                if nights and None not in (usual, now)
            },
            _NO_THEN if nights and len(sides) == 1 and verdict.run.setup else "",
        )


def _named(ids: Sequence[str], known: dict[str, Case]) -> Iterator[Case]:
    for name in ids:
        if name not in known:
            raise EvalkitError(f"there is no case '{one_line(str(name), 80)}'. {suggest(str(name), known)}")
        yield known[name]


def _passes(trials: Iterable[Trial]) -> tuple[int, int]:
    outcomes = [trial.outcome for trial in trials]
    return outcomes.count("pass"), outcomes.count("pass") + outcomes.count("fail")


def _figures(passes: list[tuple[int, int]], means: Means, judged: Replies) -> str:
    """`tone 4.80 → 2.10, 40/40 → 5/5 passed`. Of many scores it gives the first, which is any that fell."""
    said = []
    for name in [name for name, own in means.items() if own and own[-1] is not None][:2]:
        measure = Measure(name, judged.scores[name])
        said.append(
            f"{measure.label} {' → '.join(measure.show(one) for one in means[name] if one is not None)}"
        )
    if passes[-1][1]:
        said.append(f"{' → '.join(f'{passed:,}/{graded:,}' for passed, graded in passes if graded)} passed")
    return ", ".join(said)


def _answers(case: Case, sides: Sequence[Replies], means: Means) -> list[tuple[Replies, list[Answer]]]:
    """Each reply is marked against the control's best, and that one against the worst that follows it."""
    name, (usual, *_) = next(((name, own) for name, own in means.items() if own[1:]), ("", [None]))

    def answers_of(side: Replies) -> Iterator[Answer]:
        is_control = side is sides[0] and len(sides) > 1
        for trial, *others in side.distinct(case.id, best_first=is_control):
            change = trial.scores.get(name, usual) - usual if usual is not None and not is_control else 0
            is_low = trial.outcome != "fail" and Measure(name, side.scores.get(name)).is_worse(change)
            yield Answer(trial, None if side.sampled else 1 + len(others), lines_of(case, trial), is_low)

    answers = [list(answers_of(side)) for side in sides]
    then = [answer for answer in answers[0] if answer.lines]
    now = [answer for own in answers[1:] for answer in own if answer.lines]
    if then and now:
        then[0].lines[:] = list(marked_against(then[0].lines, now[0].lines, is_control=True))
        for answer in now:
            answer.lines[:] = list(marked_against(answer.lines, then[0].lines))
    return [(side, own) for side, own in zip(sides, answers, strict=True) if own or side is sides[-1]]


def card_text(card: Card) -> str:
    """For a terminal. Differences are marked as `git diff --word-diff` marks them."""
    about = ", ".join(filter(None, [card.case.kind, *card.marks, card.figures]))
    blocks = {f"Case {one_line(card.case.id)}" + (f" ({one_line(about)})" if about else ""): ""}
    blocks |= card.question
    if card.nights:
        nights = (f"{n.time:%Y-%m-%d}  {one_line(n.run, 60)}  {p}/{graded}" for n, p, graded in card.nights)
        blocks[f"Passes on {count(len(card.nights), 'earlier night')}"] = "\n".join(nights)
    for name, means in card.night_scores.items():
        by_night = "  ".join("–" if mean is None else f"{mean:.3g}" for mean in means)
        blocks[f"{one_line(name, 60)} by night, ending with this run"] = by_night
    if (asked := card.wordings).rows:
        blocks[asked.title] = dedent("\n".join(table([asked.header, *asked.rows], right=asked.right)))
    for side, answers in card.sides:
        blocks[one_line(side.label)] = "\n".join(map(_answer_text, answers)) or "No trial was drawn."
    blocks |= {wrapped(card.note): ""} if card.note else {}
    return "\n\n".join(f"{heading}\n{_indented(text)}".rstrip() for heading, text in blocks.items())


def _answer_text(answer: Answer) -> str:
    trial = answer.trial
    said = [
        "> " * bool(line.turn and line.turn == trial.turn)
        + (f"{line.label}: " if line.label else "")
        + "".join(_TERMINAL_MARKS[mark].format(text) for mark, text in line.spans)
        for line in answer.lines
    ]
    said += filter(None, [trial.detail, answer.scores])
    for one in trial.judgements:
        turn = f" at turn {one.turn}" if one.turn else ""
        said.append(f"Judge{turn} on “{one.rubric}”: {one.reason} ({one.value:g})")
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
