"""The settings in `evalkit.toml`."""

import json
import re
import tomllib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PrivateAttr,
    ValidationError,
    field_validator,
)

from evalkit.core import limits
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import Thresholds
from evalkit.core.options import parse_column
from evalkit.core.reading import TOO_DEEP, check_nesting, describe_invalid, parse_json, read_text
from evalkit.core.runs import Price
from evalkit.core.scores import CostName, Score, parse_budget, parse_score

DEFAULT_FILE = Path("evalkit.toml")
_PATHS = ("system", "template", "tools", "cases", "history", "extends")
_MOST_EXTENDS = 16
_REPEATED_FLAGS = {"scores": parse_score, "budgets": parse_budget, "columns": parse_column}


def _fraction(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("it should be a fraction from 0 to 1 (write 75% as 0.75)")
    return value


def _wordings(value: object) -> object:
    if isinstance(value, bool):
        return value
    if not (isinstance(value, list | tuple) and value and all(isinstance(one, str) for one in value)):
        raise ValueError('it should be true, false or a list of templates, such as ["Hello. {{ input }}"]')
    if not all(re.search(r"\{\{[^}]*\binput\b", template) for template in value):
        raise ValueError("each template should hold {{ input }}, where the case's own words go")
    return value


def _command(value: object) -> object:
    if isinstance(value, str) or value == []:
        raise ValueError('it is run with no shell, so it should be a list, such as ["node", "agent.js"]')
    return value


def _paths(value: object) -> object:
    if isinstance(value, str):
        raise ValueError(f"it should be a list, such as {json.dumps([value])}")
    return value


Api = Literal["openai-chat", "openai-responses", "anthropic"]
"""Each has a file of its name in `runner/providers/`."""
Fraction = Annotated[float, Field(strict=True), AfterValidator(_fraction)]
Number = Annotated[float, Field(strict=True, ge=0)]
Paths = Annotated[tuple[str, ...] | None, BeforeValidator(_paths)]
Switch = Annotated[bool, Field(strict=True)]
Count = Annotated[int, Field(strict=True, ge=1, le=limits.TRIALS_PER_CASE)]
# Deferred, since a report's kernel imports these and validates neither.
_STRICT = ConfigDict(
    frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
)


class Judge(BaseModel):
    """The model that grades `judge` checks. Its keys mean what the agent's do."""

    model_config = _STRICT

    provider: Literal["stub", Api]
    model: str
    base_url: str | None = Field(default=None, repr=False)
    api_key_env: str | None = None
    headers: dict[str, str] = Field(default={}, repr=False)
    temperature: Number | None = None
    params: dict[str, JsonValue] = {}


class Config(BaseModel):
    """Settings for running and judging a suite; docs/reference.md explains each key."""

    model_config = _STRICT

    name: str | None = None
    provider: Literal["stub", Api, "python", "command", "http"] | None = None
    model: str | None = None
    base_url: str | None = Field(default=None, repr=False)
    api_key_env: str | None = None
    headers: dict[str, str] = Field(default={}, repr=False)
    target: str | None = None
    command: Annotated[tuple[str, ...] | None, BeforeValidator(_command)] = None
    url: str | None = Field(default=None, repr=False)
    url_on_base: str | None = Field(default=None, repr=False)
    body: dict[str, JsonValue] | None = None
    reply: dict[str, str] = {}
    start: str | None = None
    setup: str | None = None
    share: Paths = None
    """Unset says nothing about the git-ignored files. Empty says that the base needs none of them."""
    watch: Paths = None
    system: Path | None = None
    template: Path | None = None
    tools: Path | None = None
    max_steps: Annotated[int, Field(strict=True, ge=1, le=1000)] = 8
    temperature: Number | None = None
    params: dict[str, JsonValue] = {}
    prices: dict[str, Price] = {}
    cases: Path = Path("suite/cases.jsonl")
    columns: dict[str, str] = {}
    expect: dict[str, JsonValue] = {}
    judge: Judge | None = None
    history: Path = Path("history/main.jsonl")
    commit_replies: Switch = False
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
    min_coverage: Fraction | None = None
    wordings: Annotated[bool | tuple[str, ...], BeforeValidator(_wordings)] = True
    strict: Switch = False
    scores: dict[str, Score] = {}
    budgets: dict[CostName, Number] = {}
    extends: Path | None = None

    _files: tuple[Path, ...] = PrivateAttr(default=())
    _given: dict[str, object] = PrivateAttr(default={})

    @field_validator(*_PATHS, mode="before")
    @classmethod
    def _with_forward_slashes(cls, path: object) -> object:
        """A config written on Windows still has to work on a Linux CI runner."""
        return path.replace("\\", "/") if isinstance(path, str) else path

    @property
    def file(self) -> Path | None:
        """The file that these settings came from."""
        return self._files[0] if self._files else None

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The config's own files, and each file that it names."""
        return (*self._files, *filter(None, (getattr(self, key) for key in _PATHS)))

    @property
    def given(self) -> dict[str, object]:
        """The keys that flags or keywords replaced, with their values as they were given."""
        return self._given

    @property
    def folder(self) -> Path:
        """The project's folder, where runs are saved."""
        return self.folders[0]

    @property
    def folders(self) -> tuple[Path, ...]:
        """Where a target or a grader is imported from: beside this file, then those that it extends."""
        return tuple(dict.fromkeys(file.parent for file in self._files)) or (Path(),)

    @property
    def behind_api(self) -> bool:
        """Whether a model is called directly, so that it has no tools but those that it is sent."""
        return self.provider in get_args(Api)

    @property
    def has_own_agent(self) -> bool:
        """Whether the user's own program answers. It may have tools, and may state its own cost."""
        return self.provider in ("python", "command", "http")

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(**{part.name: getattr(self, part.name) for part in fields(Thresholds)})

    def with_settings(self, **settings: object) -> Self:
        """A copy with these keys replaced, as flags do. None leaves a key as it is.

        `scores`, `budgets` and `columns` may be lists of their flags' values, which add to those tables.
        """
        given = {key: value for key, value in settings.items() if value is not None}
        as_given = self._given | given
        for key, parse in _REPEATED_FLAGS.items():
            if isinstance(flags := given.get(key), list):
                given[key] = _with_flags(getattr(self, key), dict(map(parse, flags)))
        try:
            changed = self.model_validate({**dict(self), **given})
        except ValidationError as error:
            raise EvalkitError(describe_invalid(error, Config.model_fields)) from None
        changed = self.model_construct(self.model_fields_set | given.keys(), **dict(changed))
        changed._files, changed._given = self._files, as_given
        return changed


def load_config(path: str | Path | None = None) -> Config:
    """Read a TOML or JSON config. With no path, read `evalkit.toml` if it exists, else use the defaults."""
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    return _load(Path(path or DEFAULT_FILE), ())


def _load(file: Path, extended_by: tuple[Path, ...]) -> Config:
    text = read_text(file, limits.CONFIG_BYTES)
    settings = _with_plain_keys(_parse(text, file), file)
    parent = _parent(settings.get("extends"), file, extended_by)
    inherited = parent.model_dump(exclude_unset=True) if parent else {}
    try:
        config = Config.model_validate(_overlaid(inherited, settings))
    except ValidationError as error:
        raise _refusal(error, text, file) from None
    # A path is relative to the file that states it.
    own = [key for key in _PATHS if getattr(config, key) and (key in settings or key not in inherited)]
    stated = config.model_fields_set
    config = Config.model_construct(
        stated, **dict(config) | {k: file.parent / getattr(config, k) for k in own}
    )
    config._files = (file, *(parent._files if parent else ()))
    return config


def _parent(name: object, file: Path, extended_by: tuple[Path, ...]) -> Config | None:
    if not isinstance(name, str):
        return None
    path, chain = file.parent / name.replace("\\", "/"), (*extended_by, file.resolve())
    if not path.is_file():
        raise FileError(file, f"extends {path}, which is no file. Give a path from this file's folder.")
    if path.resolve() in chain or len(chain) > _MOST_EXTENDS:
        problem = f"`extends` goes round in a circle, or through more than {_MOST_EXTENDS} files"
        raise FileError(file, f"{problem}. Remove one `extends`.")
    return _load(path, chain)


def _overlaid(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """Tables join key by key. Any other value replaces the one below it."""
    tables = [key for key in above if isinstance(above[key], dict) and isinstance(below.get(key), dict)]
    return below | above | {key: _overlaid(below[key], above[key]) for key in tables}


def _with_flags(table: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """`--score` gives only a range, so a score keeps the direction and the floor that the config gave it."""
    ranged = {
        name: {**asdict(table[name]), "range": flag.range}
        for name, flag in flags.items()
        if isinstance(flag, Score) and name in table
    }
    return table | flags | ranged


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
