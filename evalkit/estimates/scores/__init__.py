"""The score test: whether graded scores fell, against each case's history."""

from evalkit.estimates.scores.history import weigh_history
from evalkit.estimates.scores.samples import Fall, Sample, ScoreEvidence, ScoreTest

__all__ = ["Fall", "Sample", "ScoreEvidence", "ScoreTest", "weigh_history"]
