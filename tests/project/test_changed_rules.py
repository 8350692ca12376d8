from dataclasses import replace

import pytest

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.project.adoption import changed_cases, changed_settings

PLAIN = Case(id="plain", input="Hello", suite=("smoke",))
CRITICAL = Case(id="vital", input="Refund me", suite=("smoke",), critical=True)


def test_each_changed_threshold_is_named_with_both_values():
    after = Config(floor=0, sigma=9.5, concurrency=2, trials=1)
    assert changed_settings(Config(), after) == [
        "`floor` changes from unset to 0.",
        "`sigma` changes from 2 to 9.5.",
        "`trials` changes from 5 to 1.",
    ]


@pytest.mark.parametrize(
    ("after", "said"),
    [
        ([CRITICAL, PLAIN, Case(id="added")], []),
        ([PLAIN, replace(CRITICAL, critical=False)], ["No longer critical: vital."]),
        ([replace(PLAIN, critical=True), CRITICAL], ["Newly critical: plain."]),
        ([], ["Critical, and removed: vital.", "Cases removed: plain."]),
        ([PLAIN, replace(CRITICAL, input="Hello")], ["Critical, and edited: vital."]),
        ([PLAIN, replace(CRITICAL, suite=())], ["Critical, and taken out of a suite: vital."]),
    ],
)
def test_every_way_to_silence_a_critical_case_is_named(after, said):
    assert changed_cases([PLAIN, CRITICAL], after) == said
