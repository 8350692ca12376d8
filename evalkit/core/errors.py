"""The exceptions that evalkit raises, and the one that a user's agent raises for an outage."""

from os import PathLike


class EvalkitError(Exception):
    """evalkit could not do the job. The message names the cause and the cure; the command exits 3."""


class FileError(EvalkitError):
    """A file cannot be used as it is."""

    def __init__(self, path: str | PathLike[str], problem: str, line: int | None = None) -> None:
        super().__init__(path, problem, line)
        self.path, self.problem, self.line = path, problem, line

    def __str__(self) -> str:
        where = f"{self.path}, line {self.line}" if self.line else str(self.path)
        return f"{where}: {self.problem}"


class SetupError(EvalkitError):
    """A fault that no retry cures, such as a bad key, an unknown model or a spent quota. It stops the run."""


class ProviderError(Exception):
    """An outage: the trial is retried, and then counts as an error, never as a wrong answer.

    Args:
        status: The HTTP status, if there was one. A 429 slows the whole run down.
        retry_after: Seconds that the server asked us to wait.
    """

    def __init__(
        self, message: str = "provider error", *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after
