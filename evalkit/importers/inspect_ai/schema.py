"""The parts of an Inspect log that we read."""

from typing import Any

from pydantic import Field

from evalkit.importers.documents import Amount, Part


class Call(Part):
    function: str = ""
    arguments: dict[str, Any] = Field(default_factory=dict)


class Block(Part):
    text: str = ""


class Message(Part):
    role: str = ""
    source: str = ""
    content: str | list[Block] = ""
    tool_calls: tuple[Call, ...] = ()

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(block.text for block in self.content if block.text)


class Usage(Part):
    input_tokens: Amount = None
    """Cached ones left out."""
    output_tokens: Amount = None
    input_tokens_cache_read: Amount = None
    input_tokens_cache_write: Amount = None


class Choice(Part):
    message: Message = Message()
    stop_reason: str = ""


class Output(Part):
    model: str = ""
    choices: tuple[Choice, ...] = ()
    usage: Usage = Usage()
    time: Amount = None


class Score(Part):
    value: Any = None
    reason: str = ""
    explanation: str = ""


class Error(Part):
    message: str = ""


class Limit(Part):
    type: str = ""


class Event(Part):
    cache: Any = None


class Sample(Part):
    id: int | str
    epoch: int = 1
    input: str | list[Message] = ""
    target: str | list[str] = ""
    messages: tuple[Message, ...] = ()
    output: Output = Output()
    scores: dict[str, Score] = Field(default_factory=dict)
    metadata: dict[str, Any] = Field(default_factory=dict)
    model_usage: dict[str, Usage] = Field(default_factory=dict)
    events: tuple[Event, ...] = ()
    working_time: Amount = None
    error: Error | None = None
    limit: Limit | None = None
    invalidation: Any = None


class Dataset(Part):
    sample_ids: list[int | str] = Field(default_factory=list)
    shuffled: bool = False


class Revision(Part):
    commit: str | None = None


class Spec(Part):
    created: str
    task: str
    model: str
    dataset: Dataset = Dataset()
    revision: Revision = Revision()


class GenerateConfig(Part):
    temperature: Amount = None


class Plan(Part):
    config: GenerateConfig = GenerateConfig()


class Header(Part):
    status: str = "started"
    eval: Spec
    plan: Plan = Plan()
