"""What a case's `expect` means. The suite reader, the graders, the stub and the reports all ask here."""

from evalkit.expectations.describing import Description, describe
from evalkit.expectations.forms import Expectation, ExpectedCall, UserGrader, parse_expect
from evalkit.expectations.patterns import Difference, ExpectError

__all__ = [
    "Description",
    "Difference",
    "ExpectError",
    "Expectation",
    "ExpectedCall",
    "UserGrader",
    "describe",
    "parse_expect",
]
