"""A judge's calibration as a summary and as JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalkit.analysis.calibration import Calibration
from evalkit.core.plaintext import clip, count, listing, percent
from evalkit.reporting.summaries.layout import Summary, Table, model_name
from evalkit.reporting.summaries.records import picked

DISAGREEMENTS_SHOWN = 10
# Under this many rows, kappa's large-sample interval is too narrow.
FEW_ROWS = 30
# Landis and Koch call kappa substantial above the first, and almost perfect above the second.
USABLE_KAPPA, STRONG_KAPPA = 0.6, 0.8


def calibration_summary(calibration: Calibration, *, in_report: bool = False) -> Summary:
    """A report lists the disagreements in full itself."""
    wrong, model, compared = calibration.disagreements, calibration.judge_model, calibration.compared
    judge = f"The judge, {model_name(model, scripted=calibration.scripted)}," if model else "The judge"
    share = f"{percent(calibration.agreement)} ({compared - len(wrong):,}/{compared:,})"
    where = "" if in_report else " `--report FILE` shows them all."
    step = f"Read the disagreements: each is a fault in the rubric, in the judge or in the label.{where}"
    rows = [
        (clip(row.case, 30), clip(row.label, 14), clip(row.judge or "", 14), row.reason or "")
        for row in wrong
    ]
    header = ("case", "label", "judge", "its reason" * any(row.reason for row in wrong))
    listed = Table(header, rows, count(len(wrong), "disagreement"), elastic=3, most=DISAGREEMENTS_SHOWN)
    return Summary(
        title=f"Calibration on {calibration.path.name}",
        tables=(_confusion(calibration), *[listed] * (not in_report)),
        tone="undecided",
        headline=f"{judge} agrees with the labels on {share}.{_kappa(calibration)}",
        causes=(*_misses(calibration), *_yardsticks(calibration)),
        warnings=tuple(_warnings(calibration)),
        notes=(f"Left out, {count(calibration.unlabelled, 'row')} with no label.",)
        * (calibration.unlabelled > 0),
        next_steps=(
            step if wrong else "Label harder replies, and both good and bad ones, to find its limits.",
        ),
    )


def _confusion(calibration: Calibration) -> Table:
    names = [clip(name, 14) for name in calibration.categories]
    rows = [
        (names[place], *(f"{n:,}" for n in row), percent(row[place] / sum(row)) if any(row) else "")
        for place, row in enumerate(calibration.confusion)
    ]
    return Table.of_figures(("label", *names, "agreed"), rows, title="Labels down, the judge's grades across")


def _kappa(calibration: Calibration) -> str:
    if calibration.kappa is None:
        return " There is no kappa, since every label is the same."
    kappa = f" Kappa is {calibration.kappa:z.2f}"
    if calibration.interval is None:
        return f"{kappa}, with no interval: the grades vary too little to give one."
    low, high = calibration.interval
    reading = "good enough" if low >= USABLE_KAPPA else "too low" if high < USABLE_KAPPA else "too unsure"
    return f"{kappa} ({low:z.2f} to {high:z.2f} at 95%): {reading} to gate on."


def _misses(calibration: Calibration) -> Iterator[str]:
    """The labels that it misses most often for their number, and what it says in their place."""
    totals = dict(zip(calibration.categories, map(sum, calibration.confusion), strict=True))
    missed = Counter(row.label for row in calibration.disagreements)
    for label in sorted(missed, key=lambda label: -missed[label] / (totals[label] + 1))[:2]:
        given = Counter(clip(row.judge or "", 40) for row in calibration.disagreements if row.label == label)
        (grade, times), share = given.most_common()[0], f"{missed[label]:,} of the {totals[label]:,}"
        yield f"It misses {share} labelled '{clip(label, 40)}', and calls {times:,} of those '{grade}'."
    commonest = max(totals, key=totals.__getitem__)
    share = percent(totals[commonest] / calibration.compared)
    yield f"A judge that always said '{clip(commonest, 40)}' would agree on {share}, with a kappa of 0."


def _yardsticks(calibration: Calibration) -> Iterator[str]:
    if calibration.kappa is not None:
        yield (
            f"By convention, a kappa of {USABLE_KAPPA} is good enough, and {STRONG_KAPPA} is strong. "
            "Where two people agree less than that on these replies, theirs is the kappa to match."
        )
    if calibration.weighted_kappa is not None:
        weighted = f"{calibration.weighted_kappa:z.2f}"
        yield f"If the labels are ratings, a near miss should count for less: weighted kappa is {weighted}."


def _warnings(calibration: Calibration) -> Iterator[str]:
    if calibration.ungraded:
        share = f"{calibration.ungraded:,} of {count(len(calibration.rows), 'row')}"
        yield f"The judge gave no grade on {share}. They are left out, and may be the hard ones."
    if sum(map(any, calibration.confusion)) < 2:
        yield "Every label is the same, so nothing shows whether the judge can tell good from bad."
    if calibration.compared < FEW_ROWS:
        yield f"Under {FEW_ROWS} rows, these figures are less sure than they look. Label more."
    if strays := [
        f"line {row.line} ({row.label} and {row.judge or 'no grade'})" for row in calibration.strays
    ]:
        yield f"A word among numbers counts as a grade of its own. Check {listing(strays, 4)}."
    seen = Counter((row.case, row.reply) for row in calibration.rows)
    if repeated := [case for (case, _), times in seen.items() if times > 1]:
        yield f"Each row counts as a separate reply, but these cases repeat: {listing(repeated, 4)}."


def calibration_json(calibration: Calibration) -> dict[str, Any]:
    return {
        **picked(calibration, "compared ungraded unlabelled agreement kappa interval weighted_kappa"),
        **picked(calibration, "categories confusion judge_model scripted disagreements"),
        **calibration_summary(calibration).words,
    }
