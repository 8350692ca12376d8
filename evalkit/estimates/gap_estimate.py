"""What `gaps` answers. It stands apart so that a page can show one without loading scipy."""

from dataclasses import dataclass

ALPHA = 0.05

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class GapEstimate:
    """B less A on one group of cases, and how sure that is."""

    difference: float
    interval: Interval | None = None
    """The paired t interval, which says whether the gap would hold on other cases; None with one case."""
    rerun_interval: Interval | None = None
    """From rerunning these same cases; None for a score, and where a side has one trial of one run."""
    plausible: Interval | None = None
    """The gaps that the data leaves open: `rerun_interval`, or else `interval`, widened on thin data."""
    p_value: float = 1.0
    """Unlike the intervals, it allows for the number of kinds and scores."""

    @property
    def is_clear(self) -> bool:
        return self.p_value < ALPHA
