"""Counts every billed token in a log, whichever way its vendor adds them up."""

from typing import Any

from evalkit.core.trials import Reply


def billed(
    text: str,
    *,
    input_tokens: float | None = None,
    output_tokens: float | None = None,
    cached_tokens: float | None = None,
    cache_write_tokens: float | None = None,
    reasoning_tokens: float | None = None,
    total_tokens: float | None = None,
    **others: Any,
) -> Reply:
    """A reply whose input includes the cache's tokens, and whose output includes reasoning.

    Anthropic leaves the first out, and Google and xAI the second. The total shows that, and so does a part
    that is larger than its whole.
    """
    cache, reasoning = (cached_tokens or 0) + (cache_write_tokens or 0), reasoning_tokens or 0
    unexplained = (total_tokens or 0) - (input_tokens or 0) - (output_tokens or 0)
    if input_tokens is not None and (cache > input_tokens or unexplained in (cache, cache + reasoning)):
        input_tokens, unexplained = input_tokens + cache, unexplained - cache
    if output_tokens is not None and input_tokens is not None and unexplained > 0:
        output_tokens += unexplained
    elif output_tokens is not None and reasoning > output_tokens:
        output_tokens += reasoning
    return Reply(
        text,
        input_tokens=_whole(input_tokens),
        output_tokens=_whole(output_tokens),
        cached_tokens=_whole(cached_tokens),
        cache_write_tokens=_whole(cache_write_tokens),
        **others,
    )


def _whole(amount: float | None) -> int | None:
    return None if amount is None else int(amount)
