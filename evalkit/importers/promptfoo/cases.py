"""promptfoo's tests as cases, with ids that last from night to night. Its own numbers do not."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from evalkit.importers.drafts import id_from_content, kind_in
from evalkit.importers.promptfoo.schema import Row, Summary
from evalkit.importers.scrubbing import LogScrubber
from evalkit.records import Case
from evalkit.records.cases import digest

_RUNTIME_VARS = ("__evalId", "__evalStepId", "__repeatIndex", "_conversation", "sessionId")


def cases_of(rows: list[Row], summary: Summary, scrub: LogScrubber) -> list[Case]:
    """The case of each row."""
    ids = _ids(rows, summary.default_vars, scrub)
    cases: dict[str, Case] = {}
    for case_id, row in zip(ids, rows, strict=True):
        if case_id not in cases:
            asked = [
                f"{name}: {value}" for name, value in scrub.json(_own_vars(row, summary.default_vars)).items()
            ]
            cases[case_id] = Case(
                id=case_id,
                input=scrub.text("\n".join(asked) or row.prompt.raw),
                expect=_expectation(row, scrub),
                kind=scrub.line(kind_in(row.test_case.metadata)),
            )
    return [cases[case_id] for case_id in ids]


def _ids(rows: Sequence[Row], defaults: object, scrub: LogScrubber) -> list[str]:
    """Each row's description, with a hash of its variables, then of its assertions, where that is needed."""
    tests = []
    var_sets: defaultdict[str, set[str]] = defaultdict(set)
    assert_sets: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        description, variables = row.test_case.description.strip(), _own_vars(row, defaults)
        vars_hash, asserts_hash = digest(variables), digest(row.test_case.asserts)
        var_sets[description].add(vars_hash)
        assert_sets[description, vars_hash].add(asserts_hash)
        label = description or ", ".join(str(variables[name]) for name in sorted(variables))
        tests.append((description, label, vars_hash, asserts_hash))
    ids = {}
    for test in set(tests):
        description, label, vars_hash, asserts_hash = test
        if len(assert_sets[description, vars_hash]) > 1:
            ids[test] = id_from_content(scrub.text(label), [description, vars_hash, asserts_hash])
        elif not description or len(var_sets[description]) > 1:
            ids[test] = id_from_content(scrub.text(label), [description, vars_hash])
        else:
            ids[test] = scrub.name(description)
    return [ids[test] for test in tests]


def _own_vars(row: Row, defaults: object) -> dict[str, Any]:
    """The variables that make this test the test it is. A shared default may hold the system prompt."""
    shared = defaults if isinstance(defaults, dict) else {}
    given = row.vars if row.test_case.vars is None else row.test_case.vars
    return {
        name: value
        for name, value in given.items()
        if name not in _RUNTIME_VARS and not (name in shared and shared[name] == value)
    }


def _expectation(row: Row, scrub: LogScrubber) -> dict[str, object] | None:
    """Each assertion without its grader's settings."""
    checks = [
        {key: check[key] for key in ("type", "value", "threshold") if key in check}
        for check in row.test_case.asserts
        if isinstance(check, dict)
    ]
    return {"assert": scrub.json(checks)} if checks else None
