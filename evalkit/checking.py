"""`check`: draws a first round, then follows the evidence until it decides or the budget is spent."""

from collections.abc import Sequence
from dataclasses import replace
from math import fsum, sqrt

from evalkit.config import Config
from evalkit.gating import reasons
from evalkit.gating.baseline import baseline_for
from evalkit.records import History, Run
from evalkit.runner import RunOptions, draw_run

FLOOR_MARGIN = 3.1
"""Standard errors between the usual rate and the floor that keep chance failures under 1 in 1,000."""


def first_round_trials(usual_rates: Sequence[float], config: Config) -> int:
    """Trials a case before any result is seen: `min_trials`, unless so few could miss the floor by chance.

    The floor is judged on this round alone, so its size may depend on the history but never on the run.
    """
    if config.floor and usual_rates:
        cases = len(usual_rates)
        error = sqrt(fsum(rate * (1 - rate) for rate in usual_rates) / config.min_trials) / cases
        if fsum(usual_rates) / cases - FLOOR_MARGIN * error < config.floor:
            return max(config.trials, config.min_trials)
    return config.min_trials


def draw_until_decided(
    run: Run,
    history: History,
    config: Config,
    options: RunOptions,
    *,
    baseline_model: str | None,
    recording: bool,
) -> Run:
    """Draw a prepared run adaptively. With no baseline to read it against, draw it as planned."""
    from evalkit.gating.weighing import Scales

    thresholds = config.thresholds
    baseline = baseline_for(run, history, config.window, baseline_model)
    if baseline.is_enough and not (run.path and run.path.exists()):  # a resumed run keeps its plan
        usual_rates = [mean for mean in baseline.case_means if mean is not None]
        # A recorded night is as precise as any other, whatever drew it.
        first = (
            max(config.trials, config.min_trials) if recording else first_round_trials(usual_rates, config)
        )
        planned = {case.id: config.trials if case.critical else first for case in run.cases}
        run = replace(run, planned=planned, adaptive=True)
    if not run.adaptive:
        return draw_run(run, config, options)

    scales: Scales | None = None

    def next_round(so_far: Run) -> dict[str, int]:
        nonlocal scales
        so_far = replace(so_far, finished=True)
        # The first round names the served model, and with it the baseline that the verdict will use.
        baseline = baseline_for(so_far, history, config.window, baseline_model)
        budget = config.max_trials * len(run.cases) - len(so_far.trials)
        settled = (
            budget <= 0
            or not baseline.is_enough
            or reasons.missing_evidence(so_far, thresholds)
            or reasons.own_failures(so_far, thresholds, conclusive=True)
            or (
                not recording and reasons.unfit_history(so_far, history, baseline, thresholds, baseline_model)
            )
        )
        if settled:
            return {}
        scales = scales or Scales(baseline, so_far, recording=recording)
        return scales.next_draws(so_far, budget)

    return draw_run(run, config, options, next_round)
