"""One answer from the agent, and how it was graded."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from evalkit.core.runs import Price

Outcome = Literal["pass", "fail", "error"]


@dataclass(frozen=True, slots=True)
class ToolCall:
    tool: str
    args: dict[str, Any] = field(default_factory=dict)
    malformed: str | None = None
    """The arguments as the model wrote them, where they are not one JSON object."""


@dataclass(frozen=True, slots=True)
class Reply:
    """What the agent answered. A `python` target may return one, to report its tokens and served model."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["truncated", "refused", "too many steps", "unfinished"] | None = None
    """Why the answer ended early, if it did. A fault in a later step leaves it unfinished."""
    model: str | None = None
    """The model that the server says it used."""
    input_tokens: int | None = None
    """Those read from a cache, or written to one, included."""
    output_tokens: int | None = None
    """Reasoning included."""
    cached_tokens: int | None = None
    cost: float | None = None
    """Dollars, where the agent states its own. It stands in for the price of the tokens."""
    messages: tuple[dict[str, Any], ...] = ()
    """The transcript of a conversation or a tool loop, in the form that a case's `input` takes."""
    id: str | None = None
    """The server's name for the response, by which a gateway's replays are told."""
    replayed: bool = False
    """The server, or another tool's log, says that it came from a cache."""
    turns: tuple["Reply", ...] = ()
    """In a conversation, the answer to each turn. `text` is then the last one's, and `calls` are all."""
    cache_write_tokens: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Spent:
    """What the calls to a judge about one rubric used."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Judgement(Spent):
    """What the judge said about one rubric."""

    rubric: str
    reason: str
    value: float
    score: str | None = None
    """The score's name; None for a yes (1) or a no (0)."""
    turn: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One draw of one case: a pass, a fail with a reason, or an error, which is missing evidence."""

    case: str
    index: int
    """Counts this case's draws from 0."""
    outcome: Outcome | None = None
    """None for a trial that has scores alone."""
    reason: str | None = None
    """Short and countable, such as `no tool call`."""
    detail: str | None = None
    """The particulars: the first differing path, a traceback, the server's message."""
    reply: Reply | None = None
    latency: float | None = None
    """Seconds taken by the last attempt at each step."""
    attempts: int = 1
    follow_up: bool = False
    """Drawn because of earlier results. It counts as evidence and stays out of every rate."""
    scores: dict[str, float] = field(default_factory=dict, hash=False)
    judgements: tuple[Judgement, ...] = ()
    judge_waste: tuple[Spent, ...] = ()
    """Calls to the judge that were paid for, and left no judgement."""
    turn: int | None = None
    """The turn of a conversation that failed, from 1."""
    round: int = 0
    """The round of `check --base` that drew it."""
    on_base: bool = False
    """Drawn from the base. The change's trial of the same case and index is its pair."""
    wording: str | None = None
    """The template that reworded the input. None for the case as written."""

    @property
    def gradable(self) -> bool:
        """Whether it holds a whole reply, which can be graded without a call to the agent."""
        return self.reply is not None and self.reply.stop != "unfinished"


@dataclass(frozen=True, slots=True)
class Grade:
    """A pass, or a fail with its cause. A user's grader may return one."""

    passed: bool | None = None
    """None for a grade that has scores alone."""
    reason: str | None = None
    """Short and countable, such as `no tool call`."""
    detail: str | None = None
    """The particulars, such as the first differing path and both values."""
    scores: dict[str, float] = field(default_factory=dict, hash=False)


def billed_tokens(usage: Mapping[str, float | None]) -> dict[str, Any]:
    """`Reply`'s counts, in which the input includes the cache's tokens, and the output includes reasoning.

    Anthropic leaves the first out, and Google and xAI the second. The total shows that, and so does a part
    that is larger than its whole.

    Args:
        usage: Any of `Reply`'s counts, `reasoning_tokens` and `total_tokens`.
    """
    known = {name: int(n) for name, n in usage.items() if n is not None and name.endswith("_tokens")}
    total, reasoning = known.pop("total_tokens", 0), known.pop("reasoning_tokens", 0)
    cache = known.get("cached_tokens", 0) + known.get("cache_write_tokens", 0)
    read, written = known.get("input_tokens"), known.get("output_tokens")
    unexplained = 0 if read is None else total - read - (written or 0)
    if read is not None and (cache > read or unexplained in (cache, cache + reasoning)):
        known["input_tokens"], unexplained = read + cache, unexplained - cache
    if written is not None:
        known["output_tokens"] += unexplained if unexplained > 0 else reasoning if reasoning > written else 0
    return known


def unpriced(trials: Iterable[Trial], price: "Price | None") -> list[str]:
    """The keys that `price` lacks for tokens that these trials were billed, and so counts too cheaply."""
    if price is None or price.cache_write is not None:
        return []
    written = any(t.reply and t.reply.cost is None and t.reply.cache_write_tokens for t in trials)
    return ["cache_write"] if written else []


def copies_among(trials: Sequence[Trial]) -> set[tuple[str, int]]:
    """The case and index of each trial whose reply a cache replayed from another trial of its case.

    A reply is a replay if it says so, or has the other's id. Some servers use few ids, or one, so ids are
    believed only where they recur within cases more than between them.
    """
    answered = [(trial, trial.reply) for trial in trials if trial.reply and trial.outcome != "error"]
    named = Counter((reply.id, trial.case) for trial, reply in answered if reply.id)
    users = Counter(name for name, _ in named)
    telling = {name for (name, _), uses in named.items() if uses > 1 and users[name] == 1}
    if len(telling) <= max(1, sum(cases > 1 for cases in users.values())):
        telling = set()
    if not telling and not any(reply.replayed for _, reply in answered):
        return set()
    alike: defaultdict[tuple[str, str], list[tuple[Trial, Reply]]] = defaultdict(list)
    for trial, reply in answered:
        alike[trial.case, repr((reply.text, reply.calls))].append((trial, reply))
    copies = set()
    for group in alike.values():
        seen: set[str | None] = set()
        for trial, reply in sorted(group, key=lambda pair: (pair[0].follow_up, pair[1].replayed)):
            if (seen and reply.replayed) or (reply.id in telling and reply.id in seen):
                copies.add((trial.case, trial.index))
            seen.add(reply.id)
    return copies
