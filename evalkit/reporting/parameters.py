"""Turns a report notebook's parameters, which are text, into the object that it shows.

Under `evalkit.report`, each function returns the very object that is being reported. Under plain papermill
or in Jupyter, it reads the files that the parameters name. An empty parameter is one that was not given.
`settings` is a JSON object of the config's keys, in which a report notes the limits that it was made under.
"""

import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from pydantic import TypeAdapter

from evalkit.analysis.blame.results import Blame
from evalkit.analysis.calibration import Calibration, calibrate
from evalkit.analysis.comparisons import Comparison, Shortlist
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.history import Method
from evalkit.core.plaintext import one_line
from evalkit.core.reading import parse_json
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.kernel import SUBJECT_VARIABLE
from evalkit.results.loading import settle

T = TypeVar("T")


def verdict(
    run: str,
    *,
    config: str = "",
    history: str = "",
    method: str = "",
    baseline_model: str = "",
    base: str = "",
    settings: str = "",
    **limits: str,
) -> Verdict:
    """The verdict for `run.ipynb`, as `evalkit.explain` gives it."""
    if given := _handed_over(Verdict):
        return given
    from evalkit.gating.judging import explain

    settled, found = _settled(config, settings, limits)
    return explain(
        found(_required("run", run, "a run file")),
        config=settled,
        history=found(history) or None,
        method=cast(Method, method) if method else None,
        baseline_model=baseline_model or None,
        base=found(base) or None,
    )


def comparison(a: str, b: str, **options: str) -> Comparison:
    """The comparison for `compare.ipynb`, as `evalkit.compare` gives it."""
    wanted = "the new model's run file or folder"
    return _handed_over(Comparison) or shortlist(a, _required("b", b, wanted), **options).comparisons[0]


def shortlist(a: str, candidates: str, *, config: str = "", settings: str = "", **limits: str) -> Shortlist:
    """The review for `candidates.ipynb`, as `evalkit.compare_all` gives it. One candidate a line."""
    if given := _handed_over(Shortlist):
        return given
    from evalkit.analysis.comparing import compare_all

    settled, found = _settled(config, settings, limits)
    first = _required("a", a, "the current model's run file or folder")
    others = _required("candidates", candidates, "the candidates' run files or folders, one a line")
    return compare_all(found(first), map(found, others.splitlines()), config=settled)


def calibration(labels: str, *, config: str = "", settings: str = "") -> Calibration:
    """The calibration for `calibrate.ipynb`, as `evalkit.calibrate` gives it."""
    if given := _handed_over(Calibration):
        return given
    settled, found = _settled(config, settings, {})
    path = Path(found(_required("labels", labels, "a CSV file")))
    if path.suffix == ".json" and path.is_file():  # the grades that a report saved
        return TypeAdapter(Calibration).validate_json(path.read_bytes())
    return calibrate(path, config=settled)


def blame(result: str, *, config: str = "", settings: str = "") -> Blame:
    """What `evalkit.blame` found and saved, for `blame.ipynb`. It makes no call."""
    if given := _handed_over(Blame):
        return given
    _, found = _settled(config, settings, {})
    path = Path(found(_required("result", result, "a `blame.json` under runs/blame")))
    return TypeAdapter(Blame).validate_json(path.read_bytes())


def review(history: str = "", *, config: str = "", model: str = "", settings: str = "") -> HistoryReview:
    """The review for `history.ipynb`, as `evalkit.review_history` gives it."""
    if given := _handed_over(HistoryReview):
        return given
    from evalkit.analysis.drift import review_history

    settled, found = _settled(config, settings, {})
    return review_history(found(history) or None, config=settled, model=model or None)


def _handed_over(kind: type[T]) -> T | None:
    """The subject of this kind that was left for this kernel; None under plain papermill or Jupyter."""
    path = os.environ.get(SUBJECT_VARIABLE)
    subject = pickle.loads(Path(path).read_bytes()) if path else None
    return subject if isinstance(subject, kind) else None


def _settled(config: str, settings: str, limits: dict[str, str]) -> tuple[Config, Callable[[str], str]]:
    """The config under these settings, and a function that finds a file which a parameter names."""
    keys = parse_json(settings or "{}", Path("the parameter `settings`"))
    if not isinstance(keys, dict):
        raise EvalkitError('the parameter `settings` should be a JSON object, such as {"floor": 0.75}.')
    made_in = Path(keys.pop("folder", Path.cwd()))

    def found(name: str) -> str:
        """A report names its files in full. Once the project has moved, they are sought in this folder."""
        root = Path.cwd() if Path(name).exists() else made_in
        return str(Path(name).relative_to(root)) if Path(name).is_relative_to(root) else name

    keys |= {name: _number(name, text) for name, text in limits.items() if text != ""}
    return settle(found(config) or None, **keys), found


def _required(name: str, path: str, what: str) -> str:
    if not path:
        raise EvalkitError(
            f"the parameter `{name}` is empty. Set it to {what}, "
            f"in the parameters cell or with `papermill ... -r {name} PATH`."
        )
    return path


def _number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        problem = f"the parameter `{name}` is '{one_line(text, 40)}'. Give a fraction, such as 0.75."
        raise EvalkitError(problem) from None
