"""Writing a report."""

from dataclasses import dataclass
from pathlib import Path

from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.reviews import HistoryReview
from evalkit.core import bundled
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.history import Method
from evalkit.gating.judging import explain
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.destination import check_page
from evalkit.reporting.rendering import render
from evalkit.results.loading import ConfigSource, HistorySource, RunSource, StrPath, settle
from evalkit.results.run_file import safe_name

Subject = Verdict | Comparison | HistoryReview


def report(
    subject: Subject | RunSource,
    out: StrPath | None = None,
    *,
    notebook: StrPath | None = None,
    config: ConfigSource = None,
    history: HistorySource = None,
    method: Method | None = None,
    baseline_model: str | None = None,
    **settings: object,
) -> Path:
    """Write one self-contained HTML page, with the executed notebook beside it, and return its path.

    Args:
        subject: A verdict, a comparison or a history review, which is shown just as it is. A run, or the
            path of one, is first judged as `explain` does.
        out: An `.html` file, or a folder that exists. By default the page goes in the project's `reports/`.
        notebook: Your own copy of the report's notebook.
        config, history, method, baseline_model, **settings: As for `gate`, to judge a run by.

    Raises:
        EvalkitError: The page cannot be written. If a cell failed, the partial notebook is kept.
    """
    if not isinstance(subject, Subject):
        config = settle(config, **settings)
        subject = explain(
            subject, config=config, history=history, method=method, baseline_model=baseline_model
        )
    elif any(option is not None for option in (history, method, baseline_model, *settings.values())):
        what = type(subject).__name__
        raise EvalkitError(f"a {what} is reported as it is. Leave out the gate's options, or pass a run.")
    plan = _plan(subject)
    page = settle(config).folder / "reports" / plan.file_name if out is None else Path(out)
    if page.is_dir():
        page /= plan.file_name
    source = bundled.notebook(plan.notebook) if notebook is None else Path(notebook)
    given = plan.parameters | {"config": _file_of(config)}
    check_page(page, [source, *(value for value in given.values() if isinstance(value, Path))])
    parameters = {name: str(value) for name, value in given.items() if value is not None}
    return render(source, page, title=plan.title, parameters=parameters, subject=subject)


@dataclass(frozen=True)
class _Plan:
    notebook: str
    file_name: str
    title: str
    parameters: dict[str, object]
    """What the executed notebook needs to reach the same result from files, when it is run again."""


def _plan(subject: Subject) -> _Plan:
    if isinstance(subject, Verdict):
        run, thresholds = subject.run, subject.thresholds
        return _Plan(
            "run",
            f"{safe_name(run.name)}_{safe_name(run.model)}.html",
            f"{subject.verdict.capitalize()}: {run.name}, {run.model}",
            {
                "run": run.path,
                "history": subject.history.path,
                "method": subject.method,
                "baseline_model": subject.baseline_model,
                "floor": thresholds.floor,
                "max_error_share": thresholds.max_error_share,
            },
        )
    if isinstance(subject, Comparison):
        a, b = subject.a, subject.b
        return _Plan(
            "compare",
            f"compare_{safe_name(a.model)}_{safe_name(b.model)}.html",
            f"{subject.verdict.capitalize()}: {b.model} against {a.model}",
            {"a": a.path, "b": b.path, "max_error_share": subject.max_error_share},
        )
    parameters: dict[str, object] = {"history": subject.history.path, "model": subject.model}
    return _Plan("history", "history.html", f"History: {subject.model or 'no nights yet'}", parameters)


def _file_of(config: ConfigSource) -> Path | None:
    return config.file if isinstance(config, Config) else None if config is None else Path(config)
