"""The parts of promptfoo's output that we read."""

from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from evalkit.importers.documents import Amount, Part

Text = Annotated[str, BeforeValidator(str)]
"""YAML gives a description such as `404` as a number, and a custom provider's error may be an object."""


class _Part(Part):
    model_config = ConfigDict(alias_generator=to_camel)


class Provider(_Part):
    id: Text = ""
    label: Text = ""


class Prompt(_Part):
    raw: Text = ""
    label: Text = Field(default="", validation_alias=AliasChoices("label", "display"))


class Tokens(_Part):
    prompt: Amount = None
    completion: Amount = None
    cache_read: Amount = Field(
        default=None, validation_alias=AliasPath("completionDetails", "cacheReadInputTokens")
    )


class Response(_Part):
    output: Any = None
    error: Text = ""
    cached: Any = False
    finish_reason: Text = ""
    token_usage: Tokens = Tokens()
    date: Text = Field(default="", validation_alias=AliasPath("metadata", "http", "headers", "date"))


class Check(_Part):
    passed: Any = Field(default=True, validation_alias="pass")
    type: Text = Field(default="", validation_alias=AliasPath("assertion", "type"))
    grader_error: Any = Field(default=False, validation_alias=AliasPath("metadata", "graderError"))


class Grading(_Part):
    reason: Text = ""
    component_results: tuple[Check | None, ...] = ()


class Test(_Part):
    description: Text = ""
    vars: dict[str, Any] | None = None
    asserts: list[Any] = Field(default_factory=list, validation_alias="assert")
    metadata: dict[str, Any] = Field(default_factory=dict)


class Row(_Part):
    """One test, put once to one prompt and provider."""

    success: bool
    provider: Provider
    prompt: Prompt = Prompt()
    prompt_idx: int | None = None
    test_idx: int = 0
    test_case: Test = Test()
    vars: dict[str, Any] = Field(default_factory=dict)
    response: Response = Response()
    grading_result: Grading | None = None
    error: Text = ""
    failure_reason: int | None = None
    score: float = 0
    named_scores: dict[str, float | None] = Field(default_factory=dict)
    latency_ms: Amount = None


def _in_results(*keys: str) -> Any:
    """The command wraps in `results` what the Node package gives bare."""
    return AliasChoices(AliasPath("results", *keys), AliasPath(*keys))


class Summary(_Part):
    """A `.json` file. A `.jsonl` file has only the rows."""

    rows: list[Any] = Field(default_factory=list, validation_alias=_in_results("results"))
    timestamp: Text = Field(default="", validation_alias=_in_results("timestamp"))
    prompts: tuple[Prompt, ...] = Field(
        default=(),
        validation_alias=AliasChoices(
            *_in_results("prompts").choices, *_in_results("table", "head", "prompts").choices
        ),
    )
    """One for each provider and prompt, with the template as `raw`."""
    default_vars: Any = Field(default=None, validation_alias=AliasPath("config", "defaultTest", "vars"))
