"""Words what `blame` found."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from math import floor
from typing import Any

from evalkit.analysis.blame.results import Blame, Candidate
from evalkit.core.moves import Level
from evalkit.core.plaintext import clip, count, listing
from evalkit.reporting.summaries.layout import Summary, Table, model_name

_DIFF_LINES = 60
_NOBODY = {
    "unchanged": "nothing in the repository has changed, so the cause is outside it",
    "nothing-fell": "no case does clearly worse on the new version than on the old",
    "outside": "the old version does just as badly today, so the cause is outside the repository",
    "well-today": "every version does well today",
    "borderline": "the results turn on the wording, and any edit flips a few such borderline cases",
    "limit": "the limit on calls came first",
    "outage": "nothing answers",
}
_ADVICE = {
    "unchanged": "Look at what every version shares: the provider, a service, git-ignored data, "
    "the cases and their graders.",
    "nothing-fell": "A small fall could have gone unseen. To follow one, name its cases with --case.",
    "well-today": "Check again. The fall was chance, or its cause has passed.",
    "borderline": "Make the prompt or the case clearer, so that the wording does not decide it.",
}
_ADVICE["outside"] = f"{_ADVICE['unchanged']} Or these cases have always been flaky."


def blame_summary(blame: Blame) -> Summary:
    diffs = "".join(one.diff or "" for one in blame.culprits).splitlines()
    hidden = [f"… and {count(len(diffs) - _DIFF_LINES, 'more line')}"] * (len(diffs) > _DIFF_LINES)
    suspects = [(_named(one), _chance(one.confidence)) for one in blame.suspects]
    return Summary(
        title=f"Blame among {blame.searched}",
        facts={
            "model": model_name(blame.model, scripted=blame.scripted),
            "followed": f"{blame.measure.label} of {count(len(blame.cases), 'case')}" * bool(blame.cases),
            "calls": f"{blame.calls:,}",
        },
        tables=(_cases(blame), Table(("suspect", "chance"), suspects, right=[1], most=10)),
        verbatim="\n".join([*(clip(line, 400) for line in diffs[:_DIFF_LINES]), *hidden]),
        tone={"found": "fail", "none": "undecided", "unsure": "inconclusive"}[blame.verdict],
        headline=_headline(blame),
        causes=tuple(_causes(blame)),
        notes=tuple(_notes(blame)),
        next_steps=tuple(_next_steps(blame)),
    )


def blame_json(blame: Blame) -> dict[str, Any]:
    def described(one: Candidate) -> dict[str, Any]:
        return asdict(one) | {"cases": one.cases or None}

    return {
        **{key: getattr(blame, key) for key in ("verdict", "confidence", "calls", "reason", "undo")},
        "culprits": list(map(described, blame.culprits)),
        "suspects": list(map(described, blame.suspects)),
        "measure": blame.measure.name,
        **{key: getattr(blame, key) for key in ("cases", "borderline", "passed_over", "model", "scripted")},
        **blame_summary(blame).words,
    }


def _named(one: Candidate) -> str:
    commit = one.commit and f"commit {one.commit[:8]} ({clip(one.subject or 'no subject', 60)})"
    edit = one.file and f"the edit at {one.label}"
    return " in ".join(filter(None, (edit, commit))) or one.label


def _chance(chance: float) -> str:
    """Rounded down, since no number of trials makes it certain."""
    return f"{min(floor(chance * 1000), 999) / 10:g}%"


def _leaders(blame: Blame) -> dict[str, Candidate]:
    """The culprits by name, with one name for a whole range."""
    return {
        f"one or more of {listing(one.inseparable, most=4)}" if one.inseparable else _named(one): one
        for one in blame.culprits
    }


def _headline(blame: Blame) -> str:
    if blame.verdict != "found":
        return (
            f"{'Unsure' if blame.verdict == 'unsure' else 'No culprit'}: {_NOBODY[blame.reason or 'limit']}."
        )
    names = list(_leaders(blame))
    who = " and ".join(names) if len(names) <= 2 else f"{len(names)} edits or commits"
    return f"Found: {who} caused the fall."


def _causes(blame: Blame) -> Iterator[str]:
    leaders = _leaders(blame)
    for name, one in leaders.items():
        whose = f"For {name}, fresh" if len(leaders) > 1 else "Fresh"
        alone = " It does no harm on its own." * one.together
        apart = " No version between them runs, so they cannot be told apart." * bool(one.inseparable)
        sure = f"so this is {_chance(one.confidence)} sure"
        yield f"{whose} trials confirmed it on {listing(one.cases, most=3)}, {sure}.{alone}{apart}"
    if blame.verdict == "none" and blame.cases and blame.confidence:
        yield f"This is {_chance(blame.confidence)} sure, for {listing(blame.cases, most=5)}."
    if blame.reason == "outside" and (
        reasons := Counter(one.trial.reason for one in blame.tried if one.trial.reason)
    ):
        yield f"The commonest failure is '{clip(reasons.most_common(1)[0][0], 120)}'."
    if blame.outage:
        yield f"The last error was: {clip(blame.outage, 300)}"


def _cases(blame: Blame) -> Table:
    def shown(level: Level) -> str:
        return f"{level.passes:,}/{level.trials:,}" if level.trials else blame.measure.show(level.mean)

    hurt = dict.fromkeys(case for one in blame.culprits for case in one.cases)
    levels = {case: [blame.level(case, guilty=guilty) for guilty in (False, True)] for case in hurt}
    rows = [(case, *(shown(one) if one else "not drawn" for one in both)) for case, both in levels.items()]
    it = "them" if len(_leaders(blame)) > 1 else "it"
    return Table(("case", f"without {it}", f"with {it}"), rows, right=(1, 2))


def _notes(blame: Blame) -> Iterator[str]:
    if blame.passed_over:
        name, said = next(iter(blame.passed_over.items()))
        yield (
            f"Passed over {count(len(blame.passed_over), 'version')} that did not run. "
            f"For {name}: {clip(' '.join(said.split()), 240)}"
        )
    explained = {*blame.borderline, *(case for one in blame.culprits for case in one.cases)}
    if blame.culprits and (rest := [case for case in blame.cases if case not in explained]):
        yield f"No further culprit was found for {listing(rest)}."
    if blame.borderline and blame.reason != "borderline":
        yield f"These look borderline, so that any edit may flip them: {listing(blame.borderline)}."


def _next_steps(blame: Blame) -> Iterator[str]:
    if blame.culprits:
        yield f"To undo it, run `{blame.undo}`." if blame.undo else "Undo it by hand, and check again."
    if blame.reason in ("limit", "outage"):
        yield f"The search was cut short. To go on, run {blame.resume}."
    elif blame.reason and not blame.culprits:
        yield _ADVICE[blame.reason]
