"""The settings in `evalkit.toml`."""

import json
import re
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PrivateAttr,
    ValidationError,
    field_validator,
)

from evalkit import limits
from evalkit.errors import EvalkitError, FileError
from evalkit.reading import TOO_DEEP, check_nesting, describe_invalid, parse_json, read_text
from evalkit.records import Price, Thresholds

DEFAULT_FILE = Path("evalkit.toml")


def _fraction(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("it should be a fraction from 0 to 1 (write 75% as 0.75)")
    return value


Fraction = Annotated[float, Field(strict=True), AfterValidator(_fraction)]
Number = Annotated[float, Field(strict=True, ge=0)]
Count = Annotated[int, Field(strict=True, ge=1, le=limits.TRIALS_PER_CASE)]


class Config(BaseModel):
    """Settings for running and judging a suite; docs/configuration.md explains each key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    name: str | None = None
    provider: Literal["stub", "openai-chat", "openai-responses", "anthropic", "python"] | None = None
    model: str | None = None
    base_url: str | None = Field(default=None, repr=False)
    api_key_env: str | None = None
    target: str | None = None
    system: Path | None = None
    tools: Path | None = None
    temperature: Number | None = None
    params: dict[str, JsonValue] = {}
    prices: dict[str, Price] = {}
    cases: Path = Path("suite/cases.jsonl")
    history: Path = Path("history/main.jsonl")
    trials: Count = 5
    concurrency: Count = 16
    retries: Annotated[int, Field(strict=True, ge=0, le=100)] = 3
    timeout: Annotated[float, Field(strict=True, gt=0)] = 120
    floor: Fraction | None = None
    sigma: Number = 2
    max_error_share: Fraction = 0.1
    max_history_age_days: Number = 7
    window: Annotated[int, Field(strict=True, ge=3)] = 30
    pass_share: Fraction = 1.0
    min_trials: Count = 3
    max_trials: Count = 30

    _file: Path | None = PrivateAttr(default=None)

    @field_validator("system", "tools", "cases", "history", mode="before")
    @classmethod
    def _with_forward_slashes(cls, path: object) -> object:
        """A config written on Windows still has to work on a Linux CI runner."""
        return path.replace("\\", "/") if isinstance(path, str) else path

    @property
    def file(self) -> Path | None:
        """The file that these settings came from."""
        return self._file

    @property
    def folder(self) -> Path:
        """The project's folder: where a `python` target is imported from, and where runs are saved."""
        return self._file.parent if self._file else Path()

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(**{part.name: getattr(self, part.name) for part in fields(Thresholds)})

    def with_settings(self, **settings: object) -> Self:
        """A copy with these keys replaced, as flags do. None leaves a key as it is."""
        given = {key: value for key, value in settings.items() if value is not None}
        try:
            changed = self.model_validate({**dict(self), **given})
        except ValidationError as error:
            raise EvalkitError(describe_invalid(error, Config.model_fields)) from None
        changed._file = self._file
        return changed


def load_config(path: str | Path | None = None) -> Config:
    """Read a TOML or JSON config. With no path, read `evalkit.toml` if it exists, else use the defaults."""
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    file = Path(path or DEFAULT_FILE)
    text = read_text(file, limits.CONFIG_BYTES)
    try:
        config = Config.model_validate(_with_plain_keys(_parse(text, file), file))
    except ValidationError as error:
        raise _refusal(error, text, file) from None
    paths = {key: file.parent / value for key, value in config if isinstance(value, Path)}
    config = config.model_copy(update=paths)
    config._file = file
    return config


def _parse(text: str, file: Path) -> dict[str, Any]:
    if file.suffix.lower() == ".json":
        settings = parse_json(text, file)
        if not isinstance(settings, dict):
            raise FileError(file, f"should hold one object, such as {json.dumps({'floor': 0.75})}.")
        return settings
    try:
        settings = tomllib.loads(text)
    except RecursionError:
        raise FileError(file, TOO_DEEP) from None
    except ValueError as error:
        cure = 'Write each setting as key = value, with text in straight quotes: model = "name".'
        raise FileError(file, f"is not valid TOML: {error}. {cure}") from None
    check_nesting(settings, file)
    return settings


def _plain(key: str) -> str:
    """`maxErrorShare`, `Max Error Share` and `max-error-share` are all `max_error_share`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s-]+", "_", key.strip()).lower()


def _with_plain_keys(settings: dict[str, Any], file: Path) -> dict[str, Any]:
    spelling: dict[str, str] = {}
    for key in settings:
        if (first := spelling.setdefault(_plain(key), key)) != key:
            raise FileError(file, f"'{first}' and '{key}' are the same setting. Keep one.")
    return {plain if plain in Config.model_fields else key: settings[key] for plain, key in spelling.items()}


def _refusal(error: ValidationError, text: str, file: Path) -> FileError:
    problem = describe_invalid(error, Config.model_fields)
    named = re.search(r"'([^'.]+)", problem)
    keys = (re.split(r"[=:.\]]", line)[0].strip(" \t\"'[{") for line in text.split("\n"))
    lines = (number for number, key in enumerate(keys, 1) if named and _plain(key) == _plain(named[1]))
    return FileError(file, problem, next(lines, None))
