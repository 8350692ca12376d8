"""`pytest --evalkit`: marked tests are the cases, each execution is a trial, and the gate is `check`'s."""

import json
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from contextlib import chdir, contextmanager
from dataclasses import fields, is_dataclass, replace
from datetime import UTC, datetime
from enum import Enum
from itertools import zip_longest
from math import isfinite
from numbers import Real
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol
from pydantic import BaseModel

from evalkit.core.cases import WHOLE_GROUP, Case, cases_under, digest
from evalkit.core.config import DEFAULT_FILE
from evalkit.core.errors import EvalkitError, ProviderError, SetupError
from evalkit.core.faults import Misbehaved, reason_of, sort_exception
from evalkit.core.measurements import mean_of
from evalkit.core.plaintext import count, inert, listing
from evalkit.core.runs import Run, Setup
from evalkit.core.scores import COSTS
from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Reply, Trial
from evalkit.gating.judging import judge_runs
from evalkit.gating.options import GateOptions
from evalkit.gating.recording import check_recordable
from evalkit.gating.rounds import Rounds
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.ci.publishing import publish
from evalkit.reporting.summaries.verdict import verdict_summary
from evalkit.reporting.summaries.verdicts import verdicts_text
from evalkit.results.loading import load_history, settle
from evalkit.results.outputs import check_outputs
from evalkit.results.run_file import write_run
from evalkit.runner import pacing
from evalkit.runner.changes import tree_state
from evalkit.runner.preparing import default_path, unique_name

COULD_NOT = 3
_DETAIL_LENGTH = 4000
_SKIPPED = "skipped"


class Gate:
    """The pytest hooks that draw the marked tests' trials, and end the session with the verdict."""

    def __init__(self, options: pytest.Config) -> None:
        self._pytest = options
        self._judging = GateOptions(record=options.option.evalkit_record)
        self._items: dict[str, pytest.Item] = {}
        self._trials: dict[str, list[Trial]] = {}
        self._deselected: list[str] = []
        self._skipped_groups: list[str] = []
        self._collected: set[str] = set()
        self._errors_in_a_row = 0
        self._raised: list[tuple[str, BaseException]] | None = None
        """What the trial in hand has raised, and in which phase. None between trials."""
        self._reports: list[pytest.TestReport] = []
        self._verdict: Verdict | None = None

    def pytest_sessionstart(self) -> None:
        given = self._pytest.option
        with self._at_home():
            if getattr(given, "numprocesses", None) or getattr(given, "dist", "no") != "no":
                raise EvalkitError("--evalkit judges the trials of one process. Add `-n 0`.")
            found = (DEFAULT_FILE, Path(os.path.relpath(self._pytest.rootpath / DEFAULT_FILE)))
            file = given.evalkit_config or next(filter(Path.exists, found), None)
            keys = ("model", "trials", "history", "strict")
            self._config = settle(file, **{key: getattr(given, f"evalkit_{key}") for key in keys})
            self._history = load_history(config=self._config)
            check_outputs([given.evalkit_report and Path(given.evalkit_report)], configs=[self._config])

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected += [item.nodeid for item in items if item.get_closest_marker("evalkit")]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collected.add(report.nodeid)
        if report.skipped:
            self._skipped_groups.append(report.nodeid + WHOLE_GROUP)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        given = self._pytest.option
        if (
            given.collectonly
            or given.setuponly
            or (session.testsfailed and not given.continue_on_collection_errors)
        ):
            return None
        with self._at_home():
            run = self._prepare(session)
        with _refusing():
            for item, following in zip_longest(session.items, session.items[1:]):
                if item.nodeid in self._items:
                    self._first_round(item, run.planned[item.nodeid], following)
                else:
                    item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
                if session.shouldfail:
                    raise session.Failed(session.shouldfail)
                if session.shouldstop:
                    raise session.Interrupted(session.shouldstop)
            run = self._follow_up(run) if run.adaptive else self._with_trials(run)
        with self._at_home():
            self._conclude(run, session)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if self._raised is None:
            return None
        self._reports = runtestprotocol(item, log=False, nextitem=nextitem)
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """The innermost wrapper, which sees a failure before `xfail` or a retry can hide it."""
        report = yield
        if self._raised is None or not (call.excinfo and report.failed):
            return report
        if call.when == "call" or not call.excinfo.errisinstance(pytest.xfail.Exception):
            self._raised.append((call.when, call.excinfo.value))
        if call.when == "call" and item.get_closest_marker("flaky"):
            self.pytest_runtest_logreport(report)  # so that no retry is paid for: each attempt is a trial
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Subtests report for themselves. One that fails fails its trial, and not the session."""
        if self._raised is not None and report.failed:
            report.outcome, report.wasxfail = "skipped", "judged by evalkit"

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.section("evalkit")
        if self._verdict is None:
            terminalreporter.write_line("No verdict: the marked tests did not all run.")
            return
        with self._at_home():
            warnings = [f"warning: {warning}" for warning in verdict_summary(self._verdict).warnings]
            terminalreporter.write_line(inert("\n".join([*warnings, verdicts_text([self._verdict])])))
            publish([self._verdict])
            if page := self._pytest.option.evalkit_report:
                terminalreporter.write_line(inert(self._render(self._verdict, page)))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Any verdict but a pass is a failed test already. What else has failed keeps its own status."""
        if self._verdict is None:
            if self._items and not session.exitstatus:  # a test ended the session, with a status of 0
                session.exitstatus = COULD_NOT
        elif self._verdict.exit_code and session.testsfailed == 1 and session.exitstatus == 1:
            session.exitstatus = self._verdict.exit_code

    @contextmanager
    def _at_home(self) -> Iterator[None]:
        """Paths are relative to where pytest was started, and a test may have left that folder."""
        with chdir(self._pytest.invocation_params.dir), _refusing():
            yield

    def _prepare(self, session: pytest.Session) -> Run:
        """Whatever can be refused is refused before the first paid call."""
        self._items = {item.nodeid: item for item in session.items if item.get_closest_marker("evalkit")}
        if not self._items:
            raise EvalkitError("no selected test is marked. Mark the evals with @pytest.mark.evalkit.")
        self._trials = {case: [] for case in self._items}
        # A function whose list of parameters is empty comes as one test, which is skipped.
        self._skipped_groups += [
            case.removesuffix("[NOTSET]") + WHOLE_GROUP for case in self._items if case.endswith("[NOTSET]")
        ]
        usual = (case for night in self._history.nights[-self._config.window :] for case in night.cases.ids)
        now, (commit, edits) = datetime.now(UTC), tree_state(self._config)
        run = Run(
            name=unique_name(now),
            model=self._config.model or "pytest",
            time=now,
            suite_name=self._config.name,
            imported_from="pytest",
            setup=Setup(provider="pytest", commit=commit, edits=edits),  # tells whether anything was edited
            cases=tuple(map(_case_of, self._items.values())),
            filter=self._selection(),
            left_out=tuple(self._deselected),
            skipped=tuple(dict.fromkeys(cases_under(self._skipped_groups, usual))),
            scores=self._config.scores,
            planned=dict.fromkeys(self._items, self._config.trials),
        )
        if self._judging.record:
            if left_out := list(dict.fromkeys([*self._deselected, *self._passed_over(run.model)])):
                raise EvalkitError(
                    f"a history holds whole runs, and this leaves out {count(len(left_out), 'marked test')} "
                    f"({listing(left_out, most=2)}). Select all, or use --evalkit, which records nothing."
                )
            check_recordable(run, self._history)
        return Rounds(self._history, self._config, self._judging).planned(run)

    def _passed_over(self, model: str) -> list[str]:
        """The last night's tests in files that the command line kept pytest from reading whole.

        pytest does not call those deselected. A test that was deleted or unmarked is not among them.
        """
        given, nights = self._pytest.option, self._history.usable_nights(model)
        only_failed = getattr(given, "lf", False)
        narrowed = self._pytest.args_source == pytest.Config.ArgsSource.ARGS or any(
            str(word).startswith("--ignore") for word in self._pytest.invocation_params.args
        )
        if not (nights and (narrowed or only_failed)):
            return []
        files = {case: case.partition("::")[0] for case in nights[-1].cases.ids if case not in self._items}
        return [
            case
            for case, file in files.items()
            if (only_failed or file not in self._collected) and (self._pytest.rootpath / file).is_file()
        ]

    def _selection(self) -> str | None:
        given = self._pytest.option
        words = " ".join(filter(None, (given.keyword, given.markexpr)))
        return (words or "the selected tests") if self._deselected else None

    def _first_round(self, item: pytest.Item, planned: int, following: pytest.Item | None) -> None:
        """Draw a test's trials, and show them to pytest as one result, which never fails the session."""
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for _ in range(planned):
            self._draw(item, follow_up=False)
        shown = next((report for report in self._reports if report.skipped), self._reports[-2])
        if trials := _unless_skipped(self._trials[item.nodeid]):
            good = sum(trial.outcome == "pass" for trial in trials)
            shown = _report(item, "passed" if good == len(trials) else "skipped")
            shown.duration = sum(trial.latency or 0 for trial in trials)
            if shown.skipped:
                shown.wasxfail = f"{good} of {count(len(trials), 'trial')} passed; evalkit judges it"
        item.ihook.pytest_runtest_logreport(report=shown)
        item.ihook.pytest_runtest_logreport(report=_tear_down(item, following))
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def _follow_up(self, run: Run) -> Run:
        rounds = Rounds(self._history, self._config, self._judging)
        while draws := rounds.next_draws(so_far := self._with_trials(run)):
            wanted = Counter(draw.case.id for draw in draws)
            items = [self._items[case] for case in self._items if case in wanted]
            for item, following in zip_longest(items, items[1:]):
                for _ in range(wanted[item.nodeid]):
                    self._draw(item, follow_up=True)
                if (teardown := _tear_down(item, following)).failed:
                    item.ihook.pytest_runtest_logreport(report=teardown)
        return so_far

    def _with_trials(self, run: Run) -> Run:
        drawn = {case: _unless_skipped(trials) for case, trials in self._trials.items()}
        return replace(
            run,
            cases=tuple(case for case in run.cases if drawn[case.id]),
            skipped=(*run.skipped, *(case for case, trials in drawn.items() if not trials)),
            trials=tuple(trial for trials in drawn.values() for trial in trials),
            planned={case: trials for case, trials in run.planned.items() if drawn[case]},
            finished=True,
        )

    def _draw(self, item: pytest.Item, *, follow_up: bool) -> None:
        """Add one trial, retrying an outage."""
        drawn = self._trials[item.nodeid]
        for attempt in range(1, self._config.retries + 2):
            faults = [(phase, _fault_of(error)) for phase, error in self._execute(item)]
            # One subtest's outage does not excuse another's failure.
            failures = [one for one in faults if one[0] == "call" and isinstance(one[1], Misbehaved)]
            phase, fault = next(iter(failures or faults), ("", None))
            if isinstance(fault, SetupError):
                raise fault
            given_up = attempt > self._config.retries or self._errors_in_a_row >= pacing.OUTAGE_AFTER
            if not isinstance(fault, ProviderError) or given_up:
                break
            time.sleep(min(fault.retry_after or pacing.backoff(attempt), pacing.LONGEST_WAIT))
        self._errors_in_a_row = self._errors_in_a_row + 1 if isinstance(fault, ProviderError) else 0
        trial = Trial(
            case=item.nodeid, index=len(drawn), outcome="pass", attempts=attempt, follow_up=follow_up
        )
        if fault:
            # A broken fixture says nothing about the agent.
            at_fault = isinstance(fault, Misbehaved) and phase == "call"
            said = fault.detail if isinstance(fault, Misbehaved) else str(fault)
            trial = replace(
                trial,
                outcome="fail" if at_fault else "error",
                reason=reason_of(fault) if at_fault or isinstance(fault, ProviderError) else "fixture failed",
                detail=Scrubber().text(said)[-_DETAIL_LENGTH:],
            )
        elif any(report.skipped for report in self._reports):
            trial = replace(trial, outcome="error", reason=_SKIPPED)
        seconds = sum(report.duration for report in self._reports if report.when == "call")
        drawn.append(trial if trial.outcome == "error" else _with_numbers(trial, item, seconds))

    def _execute(self, item: pytest.Item) -> list[tuple[str, BaseException]]:
        """Run a test once, with fresh fixtures of function scope. Wider ones stay up."""
        item.user_properties.clear()
        if isinstance(item.parent, pytest.Class):  # pytest gives each test an instance of its own
            for cached in ("_instance", "_obj"):
                vars(item).pop(cached, None)
        raised: list[tuple[str, BaseException]] = []
        self._raised = raised
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        finally:
            self._raised = None
        return raised

    def _conclude(self, run: Run, session: pytest.Session) -> None:
        if not run.cases:
            raise EvalkitError(
                "every marked test was skipped, so there is nothing to judge. See why with -rs."
            )
        path = default_path(run, self._config)
        (verdict,) = judge_runs([write_run(run, path)], self._config, self._judging)
        self._verdict = verdict
        if verdict.exit_code:  # so that pytest's last line and its JUnit file agree with the exit status
            words = inert(verdict_summary(verdict).headline)
            failure = pytest.TestReport(
                "evalkit::verdict", ("evalkit", None, "evalkit"), {}, "failed", words, "call"
            )
            session.testscollected += 1
            session.ihook.pytest_runtest_logreport(report=failure)

    def _render(self, verdict: Verdict, page: str) -> str:
        try:
            from evalkit.reporting.reports import report

            return f"Report: {report(verdict, page, config=self._config)}"
        except Exception as error:  # a report only explains the verdict, so it may not change the exit status
            return f"warning: the report was not written, and the verdict stands: {error}"


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except EvalkitError as error:
        pytest.exit(inert(f"evalkit: {error}"), returncode=COULD_NOT)


def _unless_skipped(trials: list[Trial]) -> list[Trial]:
    """A test that skips every trial is skipped. One that skips some lacks that much evidence."""
    return [] if all(trial.reason == _SKIPPED for trial in trials) else trials


def _tear_down(item: pytest.Item, following: pytest.Item | None) -> pytest.TestReport:
    """End the wider fixtures that the next test does not share."""
    call = pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(following), "teardown")
    return pytest.TestReport.from_item_and_call(item, call)


def _case_of(item: pytest.Item) -> Case:
    """The nearest mark wins, so a module can give the kind, and a parameter can be critical."""
    given: dict[str, Any] = {}
    for mark in item.iter_markers("evalkit"):
        given = dict(mark.kwargs) | given | ({"": mark.args} if mark.args else {})
    if not all(type(value) is {"kind": str, "critical": bool}.get(key) for key, value in given.items()):
        raise EvalkitError(f'{item.nodeid}: write the mark as evalkit(kind="refund", critical=True).')
    return Case(id=item.nodeid, content_hash=_hash_of_unnamed(item), **given)


def _hash_of_unnamed(item: pytest.Item) -> str:
    """pytest names a dict or an object by its position, as in `row3`, so only its content tells an edit."""
    spec = getattr(item, "callspec", None)
    params = spec.params.items() if spec else ()
    unnamed = {name: value for name, value in params if re.search(rf"(\[|-){name}\d+(\]|-)", item.name)}
    try:
        return digest(json.loads(json.dumps(unnamed, default=_as_data))) if unnamed else ""
    except (TypeError, ValueError):  # it holds itself, or has keys that are no text
        return ""


def _as_data(value: object) -> object:
    """The part of an object that is the same in every process, on every machine."""
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(one, default=_as_data) for one in value)
    if is_dataclass(value):
        return {part.name: getattr(value, part.name) for part in fields(value)}
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    return value.name if isinstance(value, Path | Enum) else type(value).__name__


def _fault_of(error: BaseException) -> Misbehaved | ProviderError | SetupError:
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return Misbehaved("assertion failed", str(error))
    return sort_exception(error)


def _with_numbers(trial: Trial, item: pytest.Item, seconds: float) -> Trial:
    """Each number that the test gave to `record_property` is a score, or a cost if it has a cost's name."""
    given = defaultdict(list)
    for name, value in item.user_properties:
        if isinstance(value, Real) and isfinite(value):
            given[str(name)].append(float(value))
    # A test may ask several questions. As over a conversation's turns, costs add up and scores are averaged.
    numbers: dict[str, Any] = {name: (sum if name in COSTS else mean_of)(own) for name, own in given.items()}
    tokens = {name: round(numbers.pop(name)) for name in ("input_tokens", "output_tokens") if name in numbers}
    costs: dict[str, Any] = tokens | ({"cost": numbers.pop("cost")} if "cost" in numbers else {})
    latency = numbers.pop("latency", round(seconds, 4))
    return replace(trial, scores=numbers, latency=latency, reply=Reply(**costs) if costs else None)


def _report(item: pytest.Item, outcome: Any) -> pytest.TestReport:
    return pytest.TestReport(
        item.nodeid, item.location, dict.fromkeys(item.keywords, 1), outcome, None, "call"
    )
