"""Two texts with the words marked in which they differ. They are compared whole, and only then folded."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, takewhile
from operator import eq

Span = tuple[str, str]
"""A mark and its text. `del` was there before, `ins` is new, `mark` is a wrong argument, and "" is plain."""

_SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|(?=\n)|\Z)", re.DOTALL)
# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"\s*(?:[^\W\u2e80-\U0010ffff]+|\S)|\s+")
_EDIT = re.compile(r"((?:-.*\n?)*)((?:\+.*\n?)*)((?:[^-+\n].*\n?|\n)*)")
_LONG_LINE = 160
_MOST_PAIRS = 4_000_000
_LEAST_SHARED = 0.3
_SHORT_TEXT = 1000
_CONTEXT = 150
_MOST_SHOWN = 30_000


def compared(before: str, after: str) -> tuple[list[Span], list[Span]]:
    """Both texts, marked. Sentences are matched first, so that a long text costs little."""
    old: list[Span] = []
    new: list[Span] = []
    for block in _aligned(_SENTENCE.findall(before), _SENTENCE.findall(after)):
        pairs = list(_aligned(*map(_WORD.findall, block))) if block[0] != block[1] else [block]
        if sum(2 * len(was) for was, now in pairs if was == now) < _LEAST_SHARED * len("".join(block)):
            pairs = [block]  # the few words that two unrelated passages share are noise
        for was, now in pairs:
            old += [("", was)] if was == now else _marked(was, "del")
            new += [("", now)] if was == now else _marked(now, "ins")
    return _joined(old), _joined(new)


def _aligned(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Stretches that stand in each other's place. Past a size, all between the shared ends is one."""
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    was, now = old[start : len(old) - end], new[start : len(new) - end]
    yield "".join(old[:start]), "".join(new[:start])
    if (pairs := len(was) * len(now)) > _MOST_PAIRS:
        yield "".join(was), "".join(now)
    else:
        # Passing over common words is quicker, but finds no match in a text that repeats itself.
        for _, a, b, c, d in SequenceMatcher(None, was, now, autojunk=pairs > _MOST_PAIRS / 8).get_opcodes():
            yield "".join(was[a:b]), "".join(now[c:d])
    yield "".join(old[len(old) - end :]), "".join(new[len(new) - end :])


def _shared(old: list[str], new: list[str]) -> int:
    """How many items both start with."""
    return sum(1 for _ in takewhile(bool, map(eq, old, new)))


def _marked(text: str, mark: str) -> list[Span]:
    words = text.lstrip() or text
    return [("", text.removesuffix(words)), (mark, words)]


def _joined(spans: Sequence[Span]) -> list[Span]:
    runs = groupby((span for span in spans if span[1]), key=lambda span: span[0])
    return [(mark, "".join(text for _, text in run)) for mark, run in runs]


def of_patch(patch: str) -> Iterator[tuple[str, list[Span]]]:
    """Each file's name and lines in a diff such as git writes, with those that it removes and adds marked."""
    for text in filter(None, re.split(r"^(?=diff --git )", patch, flags=re.MULTILINE)):
        head = re.match(r"diff --git .* b/(.*)\n(?:(?:.*\n)*?(?=@@))?", text)
        spans: list[Span] = []
        for removed, added, same in _EDIT.findall(text[head.end() if head else 0 :]):
            # In a line as long as a paragraph, the one word that changed would be lost.
            is_prose = removed and added and max(map(len, added.split("\n"))) > _LONG_LINE
            old, new = compared(removed, added) if is_prose else ([("del", removed)], [("ins", added)])
            spans += [*old, *new, ("", same)]
        yield head[1] if head else "", _joined(spans)


def folded(spans: Sequence[Span]) -> Iterator[tuple[str, str, str, str]]:
    """Each span's mark, start, middle and end. The middle is what a long text hides until it is opened."""
    is_short, shown = sum(len(text) for _, text in spans) <= _SHORT_TEXT, 0
    for at, (mark, text) in enumerate(spans):
        if shown > _MOST_SHOWN:
            yield "", "", "".join(rest for _, rest in spans[at:]), ""
            return
        kept = _SHORT_TEXT // 2 if mark or len(spans) == 1 else _CONTEXT
        if is_short or len(text) <= 3 * kept:
            yield mark, text, "", ""
        else:
            yield mark, text[:kept], text[kept:-kept], text[-kept:]
        shown += min(len(text), 3 * kept)
