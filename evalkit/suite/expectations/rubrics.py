"""What a `judge` check asks: a yes or a no, or a score on a range."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from evalkit.core.scores import Score
from evalkit.core.trials import Grade
from evalkit.suite.expectations.patterns import ExpectError, as_json, listed, refuse_unknown, shorten

_KEYS = ("rubric", "score", "range", "threshold")
_YES_OR_NO = Score(range=(0, 1))


@dataclass(frozen=True, slots=True)
class Rubric:
    text: str
    score: str | None = None
    """The name under which the judge's number is kept."""
    scale: Score | None = None
    """None for a yes or a no."""
    threshold: float | None = None
    """The worst score that passes."""

    @property
    def decides(self) -> bool:
        """Whether it can fail a trial, and does not only give a score."""
        return self.scale is None or self.threshold is not None

    @property
    def declared(self) -> Score:
        return self.scale or _YES_OR_NO

    def under(self, scores: Mapping[str, Score]) -> "Rubric":
        """The rubric with the range, direction and floor that the config gives its score.

        Raises:
            ExpectError: The two disagree, or its threshold is on no range.
        """
        scale = scores.get(self.score or "", self.scale)
        if self.scale and scale and scale.range != self.scale.range:
            raise ExpectError(
                f"the score '{shorten(self.score or '', 60)}' runs {span(self.scale)} in 'expect.judge', "
                f"and {span(scale)} in the config. Give it one range."
            )
        if self.threshold is not None:
            if scale is None:
                raise ExpectError("'expect.judge.threshold' goes with a 'range', such as [1, 5]. Add it.")
            worst = scale.range[0 if scale.better == "higher" else 1]
            if not scale.admits(self.threshold) or self.threshold == worst:
                raise ExpectError(
                    f"'expect.judge.threshold' is {self.threshold:g}, so every score {span(scale)} would get "
                    "the same result. Give the worst score that passes."
                )
        return replace(self, scale=scale)

    def admits(self, value: float) -> bool:
        return self.scale.admits(value) if self.scale else value in (0, 1)

    def fault(self, value: float, reason: str) -> Grade | None:
        if self.scale is None:
            return None if value else Grade(False, "judge said no", reason)
        higher = self.scale.better == "higher"
        if self.threshold is None or (value >= self.threshold if higher else value <= self.threshold):
            return None
        named = f"{'low' if higher else 'high'} {shorten(self.score or 'score', 60)}"
        return Grade(False, named, f"{value:g}, and the threshold is {self.threshold:g}. {reason}")

    def __str__(self) -> str:
        if self.scale is None and self.score is None:
            return f"a yes from the judge: {self.text}"
        scale = f" {span(self.scale)}" if self.scale else ""
        threshold = "" if self.threshold is None else f", with a threshold of {self.threshold:g}"
        return f"{self.score or 'a score'} from the judge{scale and ','}{scale}{threshold}: {self.text}"


def span(scale: Score) -> str:
    return "from {:g} to {:g}".format(*scale.range)


def parse_rubrics(raw: object) -> tuple[Rubric, ...]:
    """The value of `judge`: a rubric's text, its long form, or a list of those."""
    return tuple(
        _rubric(item if isinstance(item, dict) else {"rubric": item}) for item in listed(raw) or [None]
    )


def _rubric(raw: dict[str, Any]) -> Rubric:
    refuse_unknown(raw, _KEYS, ("expect", "judge"))
    text, score, ends, threshold = map(raw.get, _KEYS)
    if not isinstance(text, str) or not text.strip():
        raise ExpectError("'expect.judge' needs a rubric: text that says what a good reply is like.")
    if score is not None and not (isinstance(score, str) and score.strip()):
        raise ExpectError("'expect.judge.score' should be the score's name, such as \"groundedness\".")
    if threshold is not None and not _is_number(threshold):
        raise ExpectError("'expect.judge.threshold' should be a number: the worst score that passes.")
    if ends is not None and score is None and threshold is None:
        raise ExpectError("'expect.judge' has a 'range' that nothing uses. Add a 'score' or a 'threshold'.")
    return Rubric(text.strip(), score and score.strip(), None if ends is None else _scale(ends), threshold)


def _scale(ends: Any) -> Score:
    match ends:
        case [low, high] if _is_number(low) and _is_number(high) and low < high:
            return Score(range=(float(low), float(high)))
    raise ExpectError(
        f"'expect.judge.range' is {shorten(as_json(ends), 60)}. "
        "Give the lowest score and then the highest, as in [1, 5]."
    )


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300
