"""A judge's calibration in plain words, as terminal text and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from evalkit.analysis.calibration import Calibration
from evalkit.core.plaintext import count, listing, one_line, percent, wrapped
from evalkit.reporting.summaries import layout
from evalkit.reporting.summaries.layout import Wording, model_name

DISAGREEMENTS_SHOWN = 10
# Under this many rows, kappa's large-sample interval is too narrow.
FEW_ROWS = 30
# Landis and Koch's words for kappa, each with its upper end.
STRENGTHS = ((0.2, "slight"), (0.4, "fair"), (0.6, "moderate"), (0.8, "substantial"), (1.0, "almost perfect"))


def put_in_words(calibration: Calibration, *, in_report: bool = False) -> Wording:
    """With `in_report`, no sentence sends the reader to the report."""
    wrong, model = len(calibration.disagreements), calibration.judge_model
    judge = f"The judge, {model_name(model, scripted=calibration.scripted)}," if model else "The judge"
    share = f"{percent(calibration.agreement)} ({calibration.compared - wrong:,}/{calibration.compared:,})"
    where = "" if in_report else " `--report FILE` shows them all."
    step = f"Read the disagreements: each is a fault in the rubric, in the judge or in the label.{where}"
    return Wording(
        headline=f"{judge} agrees with the labels on {share}.{_kappa(calibration)}",
        causes=tuple(_causes(calibration)),
        warnings=tuple(_warnings(calibration)),
        notes=(f"Left out, {count(calibration.unlabelled, 'row')} with no label.",)
        * (calibration.unlabelled > 0),
        next_steps=(
            step if wrong else "Label harder replies, and both good and bad ones, to find its limits.",
        ),
    )


def _kappa(calibration: Calibration) -> str:
    if calibration.kappa is None:
        return " There is no kappa, since every label is the same."
    if calibration.interval is None:
        return (
            f" Kappa is {calibration.kappa:z.2f}, with no interval: the grades vary too little to give one."
        )
    low, high = calibration.interval
    strength = next((word for end, word in STRENGTHS if calibration.kappa <= end), STRENGTHS[-1][1])
    reading = f"{strength} agreement" if low > 0 else "chance could give that"
    return f" Kappa is {calibration.kappa:z.2f} ({low:z.2f} to {high:z.2f} at 95%): {reading}."


def _causes(calibration: Calibration) -> Iterator[str]:
    totals = dict(zip(calibration.categories, map(sum, calibration.confusion), strict=True))
    commonest = max(totals, key=totals.__getitem__)
    share = percent(totals[commonest] / calibration.compared)
    yield f"A judge that always said {one_line(commonest, 40)} would agree on {share}, with a kappa of 0."
    misses = Counter((row.label, row.judge or "") for row in calibration.disagreements)
    for (label, grade), times in misses.most_common(1):
        yield (
            f"Its commonest miss is to say {one_line(grade, 40)} where the label is {one_line(label, 40)}: "
            f"{times:,} of {totals[label]:,} with that label."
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


def calibration_text(calibration: Calibration) -> str:
    words, names = put_in_words(calibration), [one_line(name, 14) for name in calibration.categories]
    counts = [
        (name, *(f"{n:,}" for n in row)) for name, row in zip(names, calibration.confusion, strict=True)
    ]
    wrong = calibration.disagreements
    shown = [
        (one_line(row.case, 30), one_line(row.label, 14), one_line(row.judge or "", 14), row.reason or "")
        for row in wrong[:DISAGREEMENTS_SHOWN]
    ]
    head = ("case", "label", "judge", "its reason" if any(row[3] for row in shown) else "")
    listed = [*layout.table([head, *shown], elastic=3), *layout.left_out(len(wrong), DISAGREEMENTS_SHOWN)]
    return layout.paragraphs(
        [
            "Labels down, the judge's grades across:",
            *layout.table([("", *names), *counts], right=range(1, len(names) + 1)),
        ],
        [f"{count(len(wrong), 'disagreement')}:", *listed] if wrong else [],
        [wrapped(note) for note in words.notes],
        [wrapped(warning, first="WARNING: ") for warning in words.warnings],
        layout.ending(words),
    )


def calibration_json(calibration: Calibration) -> dict[str, Any]:
    words = put_in_words(calibration)
    names = ("compared", "ungraded", "unlabelled", "agreement", "kappa", "interval", "weighted_kappa")
    return {
        **{
            name: getattr(calibration, name)
            for name in (*names, "categories", "confusion", "judge_model", "scripted")
        },
        "disagreements": [asdict(row) for row in calibration.disagreements],
        "headline": words.headline,
        "warnings": words.warnings,
    }
