"""What to do about a verdict."""

import shlex

from evalkit.plaintext import one_line
from evalkit.records import Run, Verdict


def next_steps(verdict: Verdict, *, in_report: bool) -> tuple[str, ...]:
    if verdict.verdict == "fail":
        return _after_a_failure(verdict, in_report)
    if verdict.verdict == "inconclusive":
        return tuple(_cure(reason, verdict.run) for reason in verdict.reasons)
    if verdict.baseline is None:
        return (_get_a_band(verdict.run),)
    if verdict.evidence and verdict.evidence.inherited:
        return ("This change is not to blame. Fix main: `evalkit history` shows when the drop began.",)
    if verdict.evidence and verdict.evidence.budget_spent:
        return ("To settle it, raise `max_trials` or check the whole suite.",)
    return ("Nothing to do.",)


def _after_a_failure(verdict: Verdict, in_report: bool) -> tuple[str, ...]:
    replied = any(trial.reply for trial in verdict.run.trials)
    where = "below" if in_report else f"in the report: `{_reporting(verdict)}`"
    steps = [f"{'Read the failing replies' if replied else 'See the cases that fell'} {where}."]
    if verdict.also_failing_on_main:
        steps.append("Main's newest night fails the same way, so fix main first.")
    if not {"floor", "critical"} & set(verdict.reasons) and not verdict.run.imported_from:
        steps.append('If the change is intended, start afresh: `evalkit baseline --runs 5 --restart "why"`.')
    return tuple(steps)


def _cure(reason: str, run: Run) -> str:
    command = f"evalkit {'check' if run.adaptive else 'run'} --resume --out {_file(run)}"
    resume = "" if run.imported_from else f" `{command}` draws only what is missing."
    return {
        "errors": f"An outage says nothing about the agent: rerun, do not debug.{resume}",
        "incomplete": f"Finish the run, or run it again.{resume}",
        "stale": "Record a fresh run of main with `evalkit gate RUN --record`, and fix the nightly job.",
        "new-snapshot": "Review the upgrade with `evalkit compare OLD NEW --report FILE`. To adopt it, "
        f"record three or more runs of it with `{_recording(run)}` and commit the history. "
        "If it is only renamed, pass `--baseline-model OLD`.",
        "no-baseline": f"{_get_a_band(run)} Or set a floor, with `--floor` or in the config.",
    }.get(reason, "Run it again.")


def _get_a_band(run: Run) -> str:
    return f"To get a band, record three or more runs of main with `{_recording(run)}`."


def _reporting(verdict: Verdict) -> str:
    """The other method may give another verdict, so the command names this one."""
    method = " --method evidence" if verdict.method == "evidence" else ""
    return f"evalkit report {_file(verdict.run)}{method}"


def _recording(run: Run) -> str:
    return "evalkit gate RUN... --record" if run.imported_from else "evalkit baseline --runs 5"


def _file(run: Run) -> str:
    return one_line(shlex.quote(str(run.path))) if run.path else "RUN"
