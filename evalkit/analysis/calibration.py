"""`calibrate`: how far a judge agrees with the labels that people gave."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.cells import as_number, folded, is_blank, number_of
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import named_rows, read_table
from evalkit.core.trials import Reply, Trial
from evalkit.results.loading import ConfigSource, StrPath, settle

MOST_CATEGORIES = 25
_COLUMNS = ("case", "label", "judge", "input", "reply")


@dataclass(frozen=True, slots=True, kw_only=True)
class Labelled:
    """One row of the table. In `label` and `judge`, numbers have one spelling and words are in lower case."""

    case: str
    line: int
    label: str
    judge: str | None
    """None where the judge gave no grade."""
    reason: str | None = None
    """The judge's, or why it gave no grade."""
    input: str | None = None
    reply: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Calibration:
    """A judge's grades beside people's labels."""

    path: Path
    judge_model: str | None
    """None where the table held the grades."""
    scripted: bool
    rows: tuple[Labelled, ...]
    unlabelled: int
    """Rows with no label, which are left out of `rows`."""
    categories: tuple[str, ...]
    confusion: tuple[tuple[int, ...], ...]
    """Counts, with the labels down and the judge's grades across, both in the order of `categories`."""
    kappa: float | None
    """Cohen's; None where every label is the same."""
    interval: tuple[float, float] | None
    """Of kappa, at 95%; None where the data gives none, as when every grade is the same."""
    weighted_kappa: float | None
    """With quadratic weights, for three or more categories that are all numbers."""

    def __repr__(self) -> str:
        return f"Calibration({self.compared} compared, agreement={self.agreement:.4f}, kappa={self.kappa})"

    @property
    def compared(self) -> int:
        return sum(map(sum, self.confusion))

    @property
    def ungraded(self) -> int:
        return len(self.rows) - self.compared

    @property
    def agreement(self) -> float:
        return 1 - len(self.disagreements) / self.compared

    @property
    def strays(self) -> list[Labelled]:
        """Rows with a word that no other row has, in a table of numbers: most likely slips."""
        words = Counter(
            one for row in self.rows for one in {row.label, row.judge} if one and number_of(one) is None
        )
        if 2 * words.total() >= len(self.rows):
            return []
        return [row for row in self.rows if 1 in (words[row.label], words[row.judge or ""])]

    @property
    def disagreements(self) -> list[Labelled]:
        """In the table's order."""
        return [row for row in self.rows if row.judge not in (None, row.label)]


def calibrate(
    table: StrPath, *, config: ConfigSource = None, rubric: str | None = None, score: str | None = None
) -> Calibration:
    """Measure a judge against people's labels.

    Args:
        table: A table with the columns `case`, `label`, and either `judge` or `input` and `reply`.
            Without `judge`, the config's judge grades each reply.
        config: Gives the judge and, unless `rubric` does, the rubric.
        rubric: A question for the judge to answer with yes or no.
        score: Which rubric to ask, by the name of its score, where a case has several.
    """
    path = Path(table)
    found = _read(path)
    labelled = [(line, cells) for line, cells in found if _category(cells["label"])]
    if not labelled:
        raise FileError(path, "has no row with a label. Fill in the column `label`.")
    rows = [
        Labelled(
            case=cells["case"],
            line=line,
            label=_category(cells["label"]) or "",
            judge=_category(cells.get("judge", "")),
            reason=cells.get("reason") or None,
            input=cells.get("input"),
            reply=cells.get("reply"),
        )
        for line, cells in labelled
    ]
    judge = None
    if any(row.judge for row in rows):
        if rubric is not None or score is not None:
            cure = "Remove that column to have the replies graded afresh, or leave out --rubric and --score."
            raise FileError(path, f"has its grades in the column `judge`. {cure}")
    elif rows[0].input is None or rows[0].reply is None:
        cure = "Add the column `judge` with its grades, or `input` and `reply` for your judge to grade."
        raise FileError(path, f"holds no grades. {cure}")
    else:
        settled = settle(config)
        rows = _judged(path, rows, [cells for _, cells in labelled], settled, rubric, score)
        judge = settled.judge
    return Calibration(
        path=path,
        judge_model=judge.model if judge else None,
        scripted=judge is not None and judge.provider == "stub",
        rows=tuple(rows),
        unlabelled=len(found) - len(rows),
        **_agreement(path, rows),
    )


def _read(path: Path) -> list[tuple[int, dict[str, str]]]:
    table = read_table(path, limits.SUITE_BYTES, _COLUMNS)
    names = table.names({"case_id": "case", "id": "case"})
    for name in ("case", "label"):
        if name not in names:
            cure = "Give it a header row with the columns case and label."
            raise FileError(path, table.lacks(name, cure), table.line)
    return list(named_rows(table, names))


def _category(cell: str) -> str | None:
    """`Passed`, `TRUE`, `1.0` and `1,0` are all `1`. On a scale of words, `none` is a step and no blank."""
    text = " ".join(folded(cell).split())
    if is_blank(text) and text != "none":
        return None
    return text if (number := as_number(text)) is None else f"{number + 0.0:.12g}"


def _agreement(path: Path, rows: Sequence[Labelled]) -> dict[str, Any]:
    from evalkit.estimates.agreement import kappa_of, weighted_kappa_of

    pairs = Counter((row.label, row.judge) for row in rows if row.judge is not None)
    if not pairs:
        why = one_line(rows[0].reason or "no answer", 200)
        raise EvalkitError(f"the judge graded no reply ({why}). Try again.")
    labels, grades = ({pair[side] for pair in pairs} for side in (0, 1))
    categories = sorted(labels | grades, key=lambda one: (number_of(one) is None, number_of(one) or 0, one))
    if len(categories) > MOST_CATEGORIES:
        problem = f"has {len(categories):,} distinct labels and grades, over the limit of {MOST_CATEGORIES}"
        raise FileError(path, f"{problem}. Round both to a few steps, such as 1 to 5.")
    if not labels & grades and len(labels) > 1:
        ours, theirs = (listing(sorted(own), 4) for own in (labels, grades))
        raise FileError(
            path, f"has the labels {ours}, and the judge's grades are {theirs}. Use one scale for both."
        )
    confusion = tuple(tuple(pairs[label, grade] for grade in categories) for label in categories)
    kappa, interval = kappa_of(confusion) or (None, None)
    values = [value for one in categories if (value := number_of(one)) is not None]
    return {
        "categories": tuple(categories),
        "confusion": confusion,
        "kappa": kappa,
        "interval": interval,
        "weighted_kappa": weighted_kappa_of(confusion, values)
        if kappa is not None and 2 < len(values) == len(categories)
        else None,
    }


def _judged(
    path: Path,
    rows: list[Labelled],
    cells: list[dict[str, str]],
    config: Config,
    rubric: str | None,
    score: str | None,
) -> list[Labelled]:
    """The rows with the grades of the config's judge."""
    from evalkit.runner.grading import NOT_GRADED
    from evalkit.runner.regrading import grade_replies
    from evalkit.suite.loading import load_suite

    if config.judge is None:
        raise FileError(path, "holds no grades, and the config has no judge. Add a [judge] table to it.")
    suite = load_suite(config).cases if config.cases.exists() else ()
    by_id = {case.id: case for case in suite}
    by_input = {case.input.strip(): case for case in suite if isinstance(case.input, str) and case.input}
    cases, trials = [], []
    for row, own in zip(rows, cells, strict=True):
        # The judge is shown what a run would show it, or its figures would be another judge's.
        known = by_id.get(row.case) or by_input.get(row.input or "") or Case(id="")
        in_suite = config.expect.get("judge") or (known.expect or {}).get("judge")
        asked = _chosen(rubric or own.get("rubric") or in_suite, score, path, row)
        case = Case(id=f"line-{row.line}", input=row.input or "", expect={"judge": asked})
        reference, reply = own.get("reference") or known.reference, Reply(text=row.reply or "")
        cases.append(replace(case, reference=reference, metadata=known.metadata))
        trials.append(Trial(case=case.id, index=0, outcome="error", reason=NOT_GRADED, reply=reply))
    run = Run(name="calibration", model="", time=datetime.now(UTC), cases=tuple(cases), trials=tuple(trials))
    graded = grade_replies(run, config, shown=True).trials
    yes_or_no = {row.label for row in rows} <= {"0", "1"}
    return [_with_grade(row, trial, yes_or_no) for row, trial in zip(rows, graded, strict=True)]


def _chosen(rubrics: Any, score: str | None, path: Path, row: Labelled) -> Any:
    """The one rubric that the row's label answers."""
    listed = rubrics if isinstance(rubrics, list) else [rubrics] if rubrics else []
    names = [one.get("score") if isinstance(one, dict) else None for one in listed]
    chosen = [one for one, name in zip(listed, names, strict=True) if score in (None, name)]
    if len(chosen) == 1:
        return chosen[0]
    named = listing([str(name) for name in names if name])
    cure = f"Pick one with --score ({named})" if named else "Give one with --rubric, or in a column `rubric`"
    problem = f"case '{one_line(row.case, 60)}' has {count(len(chosen), 'rubric')} to ask the judge"
    raise FileError(path, f"{problem}. {cure}.", row.line)


def _with_grade(row: Labelled, trial: Trial, yes_or_no: bool) -> Labelled:
    if not trial.judgements:
        return replace(row, reason=trial.detail or trial.reason)
    (judgement,) = trial.judgements
    # Labels of yes and no meet a rating at its threshold.
    value = trial.outcome == "pass" if yes_or_no and trial.outcome else judgement.value
    return replace(row, judge=_category(str(value)), reason=judgement.reason)
