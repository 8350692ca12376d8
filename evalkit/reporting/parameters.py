"""Turns a report notebook's parameters, which are text, into the object that it shows.

Under `evalkit.report`, each function returns the very object that is being reported. Under plain papermill
or in Jupyter, it reads the files that the parameters name. An empty parameter is one that was not given.
"""

import os
import pickle
from pathlib import Path
from typing import TypeVar, cast

from evalkit.analysis.calibration import Calibration, calibrate
from evalkit.analysis.comparisons import Comparison, Shortlist
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.errors import EvalkitError
from evalkit.core.history import Method
from evalkit.core.plaintext import one_line
from evalkit.gating import judging
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.kernel import SUBJECT_VARIABLE

T = TypeVar("T")


def verdict(
    run: str,
    *,
    config: str = "",
    history: str = "",
    method: str = "",
    baseline_model: str = "",
    floor: str = "",
    max_error_share: str = "",
    base: str = "",
) -> Verdict:
    """The verdict for `run.ipynb`, as `evalkit.explain` gives it."""
    return _handed_over(Verdict) or judging.explain(
        _required("run", run, "a run file"),
        config=config or None,
        history=history or None,
        method=cast(Method, method) if method else None,
        baseline_model=baseline_model or None,
        base=base or None,
        floor=_number("floor", floor),
        max_error_share=_number("max_error_share", max_error_share),
    )


def comparison(a: str, b: str, *, config: str = "", max_error_share: str = "") -> Comparison:
    """The comparison for `compare.ipynb`, as `evalkit.compare` gives it."""
    from evalkit.analysis.comparing import compare

    return _handed_over(Comparison) or compare(
        _required("a", a, "the current model's run file or folder"),
        _required("b", b, "the new model's run file or folder"),
        config=config or None,
        max_error_share=_number("max_error_share", max_error_share),
    )


def shortlist(a: str, candidates: str, *, config: str = "", max_error_share: str = "") -> Shortlist:
    """The review for `candidates.ipynb`, as `evalkit.compare_all` gives it. One candidate a line."""
    from evalkit.analysis.comparing import compare_all

    return _handed_over(Shortlist) or compare_all(
        _required("a", a, "the current model's run file or folder"),
        _required("candidates", candidates, "the candidates' run files or folders, one a line").splitlines(),
        config=config or None,
        max_error_share=_number("max_error_share", max_error_share),
    )


def calibration(labels: str, *, config: str = "") -> Calibration:
    """The calibration for `calibrate.ipynb`, as `evalkit.calibrate` gives it."""
    return _handed_over(Calibration) or calibrate(
        _required("labels", labels, "a CSV file"), config=config or None
    )


def review(history: str = "", *, config: str = "", model: str = "") -> HistoryReview:
    """The review for `history.ipynb`, as `evalkit.review_history` gives it."""
    from evalkit.analysis.drift import review_history

    return _handed_over(HistoryReview) or review_history(
        history or None, config=config or None, model=model or None
    )


def _handed_over(kind: type[T]) -> T | None:
    """The subject of this kind that was left for this kernel; None under plain papermill or Jupyter."""
    path = os.environ.get(SUBJECT_VARIABLE)
    subject = pickle.loads(Path(path).read_bytes()) if path else None
    return subject if isinstance(subject, kind) else None


def _required(name: str, path: str, what: str) -> str:
    if not path:
        raise EvalkitError(
            f"the parameter `{name}` is empty. Set it to {what}, "
            f"in the parameters cell or with `papermill ... -r {name} PATH`."
        )
    return path


def _number(name: str, text: str) -> float | None:
    try:
        return None if text == "" else float(text)
    except ValueError:
        problem = f"the parameter `{name}` is '{one_line(text, 40)}'. Give a fraction, such as 0.75."
        raise EvalkitError(problem) from None
