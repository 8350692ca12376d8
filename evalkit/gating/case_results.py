"""Each case of a run beside its own history."""

from evalkit.gating import rules
from evalkit.gating.baseline import Baseline
from evalkit.records import CaseResult, Run


def case_results(run: Run, baseline: Baseline, pass_share: float) -> tuple[CaseResult, ...]:
    counts = run.full_tally
    results = []
    for row, (case, rate) in enumerate(zip(run.cases, run.tally.rates, strict=True)):
        usual, nightly = baseline.case_means[row], baseline.case_rates[row]
        baseline_passes = baseline.case_passes[row]
        baseline_trials = baseline_passes + baseline.case_fails[row]
        results.append(
            CaseResult(
                case=case.id,
                kind=case.kind,
                critical=case.critical,
                passes=counts.passes[row],
                fails=counts.fails[row],
                errors=counts.errors[row],
                rate=rate,
                meets_pass_share=rate is not None and not rules.is_under(rate, pass_share),
                baseline_passes=baseline_passes,
                baseline_trials=baseline_trials,
                baseline_rate=usual,
                drop=None if usual is None or rate is None else usual - rate,
                flaky=rules.is_flaky(nightly),
                collapsed=rules.has_collapsed(
                    passes=counts.passes[row],
                    fails=counts.fails[row],
                    baseline_passes=baseline_passes,
                    baseline_trials=baseline_trials,
                    baseline_runs=len(nightly),
                ),
            )
        )
    return tuple(results)


def largest_drops(results: tuple[CaseResult, ...]) -> tuple[CaseResult, ...]:
    """The cases furthest below their own history. A flaky case often is, so it is not ranked."""
    dropped = [result for result in results if rules.is_under(0, result.drop or 0) and not result.flaky]
    # Rounded, so that equal drops keep the suite's order whatever their last bits.
    return tuple(sorted(dropped, key=lambda result: -round(result.drop or 0, 9))[: rules.DROPS_LISTED])
