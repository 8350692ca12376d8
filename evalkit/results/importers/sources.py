"""The file that is being imported, and how the parts of a tool's JSON that we read are declared."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticUseDefault

from evalkit.core import limits
from evalkit.core.cases import digest
from evalkit.core.cells import amount_of, as_number
from evalkit.core.errors import FileError
from evalkit.core.reading import describe_invalid, json_values, read_text
from evalkit.core.secrets import Scrubber
from evalkit.core.times import TimeError, parse_time
from evalkit.results.options import ImportOptions

log = logging.getLogger(__name__)

Documents = Iterator[tuple[int, Any]]
"""JSON values, each with the line that it starts on."""
Number = Annotated[float | None, pydantic.BeforeValidator(as_number)]
Amount = Annotated[float | None, pydantic.BeforeValidator(amount_of)]
"""Tokens or time. Custom providers put anything here, and that is no cause to refuse a log."""
Text = Annotated[str, pydantic.BeforeValidator(str)]
"""YAML gives a description such as `404` as a number, and users' code may put an object anywhere."""


class NoResultsError(FileError):
    """The file holds no results, so a folder's import loses nothing by passing over it."""


class Part(pydantic.BaseModel):
    """A part of another tool's log, in snake or camel case. Keys that we do not read are dropped."""

    model_config = pydantic.ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _null_is_absent(cls, value: object, info: pydantic.ValidationInfo) -> object:
        if value is None and not cls.model_fields[info.field_name or ""].is_required():
            raise PydanticUseDefault
        return value


P = TypeVar("P", bound=Part)


def at(*paths: str, default: object = None) -> Any:
    """A field that stands under the first of these dotted paths that the log has."""
    steps = ([int(step) if step.isdecimal() else step for step in path.split(".")] for path in paths)
    aliases = (pydantic.AliasPath(str(first), *rest) for first, *rest in steps)
    return pydantic.Field(default, validation_alias=pydantic.AliasChoices(*aliases))


@dataclass(frozen=True)
class Source:
    """A file of results, and how it is to be read."""

    path: Path
    options: ImportOptions
    scrub: Scrubber = field(default_factory=Scrubber)
    """Importers teach it the keys in a log's configs, which an error message may echo."""

    def documents(self, text: str | None = None) -> Documents:
        """A tool's JSON may hold NaN, read as null, and nest deeply where it is not read."""
        text = read_text(self.path, limits.RESULTS_BYTES) if text is None else text
        if text.count("{") + text.count("[") > limits.EXPANDED_VALUES:
            limit = f"{limits.EXPANDED_VALUES:,} lists and objects"
            raise FileError(self.path, f"is over the limit of {limit}. Split it.")
        return json_values(text, self.path, json.JSONDecoder(parse_constant=lambda _: None))

    def only(self, documents: Documents) -> Any:
        """The value of a file that should hold just one."""
        _, first = next(documents, (1, None))
        if second := next(documents, None):
            raise FileError(self.path, "starts a second log. Keep each in its own file.", second[0])
        return first

    def parse(self, part: type[P], value: object, line: int | None = None) -> P:
        try:
            return part.model_validate(value)
        except pydantic.ValidationError as error:
            problem = describe_invalid(error).removesuffix(" Add it.")
            problem = f"has a {part.__name__.lower()} that is not as the tool writes it: {problem}"
            raise FileError(self.path, f"{problem} Export it again, or restore it.", line) from None

    def id_from(self, label: str, content: object) -> str:
        """An id that does not depend on a case's position: a few words to know it by, and a hash."""
        words = " ".join(self.scrub.text(label).split())
        return f"{words if len(words) <= 48 else words[:47] + '…'} #{digest(content)[:8]}".lstrip()

    def warn(self, words: str) -> None:
        log.warning("%s %s", self.path, words)

    def time(self, logged: str = "") -> datetime:
        """A log's time: the one that was given, else the one that it gives, else its file's."""
        try:
            return self.options.given_time or (parse_time(logged) if logged else self._modified)
        except TimeError as error:
            raise FileError(self.path, f"its time {error} Or give one with --time.") from None

    @cached_property
    def _modified(self) -> datetime:
        """The last resort, since copying a file or checking it out changes it."""
        time = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        stand_in = f"the file's modification time stands in ({time:%Y-%m-%d %H:%M} UTC)"
        self.warn(f"does not say when it was run, so {stand_in}. --time sets it.")
        return time
