"""Splits a change into edits, any of which can be applied without the others."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import SequenceMatcher, unified_diff
from itertools import pairwise, product, zip_longest
from pathlib import PurePosixPath
from typing import NamedTuple

from evalkit.results.repository import Repository
from evalkit.runner.trees import Source

MOST_CANDIDATES = 300

_LINE_END = r"(?<![\r\n])\r?\n"
_PROSE = _LINE_END + r"(?=[ \t\r]*\n|[ \t]*(?:[-*#]|\d+[.)]) )|(?<=[.!?])\r?\n"
"""Before a paragraph, a heading or an item of a list, or after a line that ends a sentence."""
_SETTINGS = _LINE_END + r"(?=[\r\n]*(?:[\w\"\[#]| {0,2}- ))"
"""Before an outermost key, table, comment or item."""
_BREAKS = {
    **dict.fromkeys(("", ".md", ".txt", ".prompt", ".j2", ".jinja"), _PROSE),
    **dict.fromkeys((".toml", ".yaml", ".yml"), _SETTINGS),
    ".jsonl": r"\n",
}
_JSON_OPENING = re.compile(r'\s*(?:\{\s*"\w+"\s*:\s*(?=\[\s*\{))?[\[{]')
_JSON_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|[\[{,]|(?<!\s)\s*[\]}]')
_MOST_BYTES, _MOST_PAIRS = 500_000, 400
_ALIKE = 0.5

Pair = tuple[str, str]
"""A stretch of a file, before and after."""


class Edit(NamedTuple):
    file: str
    part: int | None
    """Which of its file's stretches it changes. None for the whole file."""


class Edits:
    """The edits from one commit to another, or to the working tree.

    Args:
        new: None for the working tree.
        paths: The files that differ, from the repository's root.
    """

    def __init__(self, repository: Repository, old: str, new: str | None, paths: Iterable[str]) -> None:
        self._commits = old, new or repository.commit_of("HEAD") or old
        self._committed = new is not None
        self._files: dict[str, tuple[bytes | None, bytes | None]] = {}
        for path in sorted(paths):
            before = repository.read(old, path)
            after = repository.read(new, path) if new else _in_working_tree(repository, path)
            if before and after and not new and b"\r\n" in after and b"\r" not in before:
                before = before.replace(b"\n", b"\r\n")  # as git checks it out here
            self._files[path] = before, after
        self._parts = {path: _parts(path, *versions) for path, versions in self._files.items()}
        self.all = [Edit(path, part) for path, parts in self._parts.items() for part in _changed(parts)]
        if len(self.all) > MOST_CANDIDATES:
            self.all = [Edit(path, None) for path in self._files]

    def source(self, applied: Collection[int]) -> Source:
        """The old commit with these edits."""
        if self._committed and len(applied) == len(self.all):
            return Source(self._commits[1])
        edits = {self.all[number] for number in applied}
        # A submodule has no content to write, so it comes with the commit that points to it.
        moved = any(self._files[edit.file] == (None, None) for edit in edits)
        files = {path: self._content(path, edits) for path in self._files}
        kept = (
            path for path, (old, new) in self._files.items() if files[path] != old or (moved and old != new)
        )
        return Source(self._commits[moved], {path: files[path] for path in kept})

    def diff(self, numbers: Collection[int], *, undoing: bool = False) -> str:
        """What these edits add to all the others, as a patch. Empty if one is not of text."""
        chosen, patches = {self.all[number] for number in numbers}, []
        for path in sorted({edit.file for edit in chosen}):
            ends = self._content(path, set(self.all) - chosen), self._files[path][1]
            patches.append(_patch(path, *(ends[::-1] if undoing else ends)))
        return "".join(patches) if all(patches) else ""

    def label(self, number: int) -> str:
        """`prompt.md:12`, by its line in the new file."""
        file, part = self.all[number]
        if part is None:
            return file
        texts = [after for _, after in self._parts[file]]
        margin = texts[part].removesuffix(texts[part].lstrip(", \t\r\n")) or "\n"
        line = "".join([*texts[:part], margin]).count("\n")
        return f"{file}:{line}"

    def _content(self, path: str, edits: Collection[Edit]) -> bytes | None:
        if Edit(path, None) in edits or not self._parts[path]:
            return self._files[path][Edit(path, None) in edits]
        text = "".join(pair[Edit(path, part) in edits] for part, pair in enumerate(self._parts[path]))
        return text[1:].replace("\0,", "").replace("\0", "").encode()


def _changed(parts: list[Pair]) -> Sequence[int | None]:
    changed: list[int | None] = [at for at, (before, after) in enumerate(parts) if before != after]
    return changed or [None]


def _in_working_tree(repository: Repository, path: str) -> bytes | None:
    file = repository.root / path
    if file.is_symlink():
        return os.fsencode(file.readlink())
    return file.read_bytes() if file.is_file() else None


def _text(content: bytes | None) -> str | None:
    """None for what is not text, or is too long to compare quickly."""
    try:
        text = (content or b"").decode()
    except UnicodeDecodeError:
        return None
    return None if "\0" in text or len(text) > _MOST_BYTES else text


def _parts(path: str, before: bytes | None, after: bytes | None) -> list[Pair]:
    """Both versions in stretches, each the same or one edit. Empty for a file that is one edit as a whole."""
    if not ((was := _text(before)) and (now := _text(after))):
        return []
    suffix = PurePosixPath(path).suffix.lower()
    old, new = _pieces(was, suffix), _pieces(now, suffix)
    parts: list[Pair] = []
    for tag, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal" or suffix not in (*_BREAKS, ".json"):  # code goes by the hunk
            parts.append(("".join(old[a:b]), "".join(new[c:d])))
            continue
        for place, pair in enumerate(_paired(old[a:b], new[c:d])):
            if place and pair[0].split() == pair[1].split():  # only its spacing has changed
                pair = (parts[-1][0] + pair[0], parts.pop()[1] + pair[1])
            parts.append(pair)
    return parts


def _pieces(text: str, suffix: str) -> list[str]:
    """Each begins with what parts it from the one before, so that any can follow any other.

    The first gets a line break, and the first item of JSON a NUL and a comma. `_content` takes these out.
    """
    text = "\n" + text
    if suffix == ".json" and (opening := _JSON_OPENING.match(text)):
        text, cuts, depth = f"{opening[0]}\0,{text[opening.end() :]}", [], 0
        for token in _JSON_TOKEN.finditer(text, opening.end()):
            depth += (token[0][-1] in "[{") - (token[0][-1] in "]}")
            if depth < 0 or (depth == 0 and token[0] == ","):
                cuts.append(token.start())
            if depth < 0:
                break
    else:
        breaks = re.finditer(_BREAKS.get(suffix, r"\n") + r"|\n\Z", text)
        cuts = [found.end() - 1 for found in breaks]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)]) if start < end]


def _paired(old: list[str], new: list[str]) -> Iterator[Pair]:
    """Each piece beside the one that it became, in order. The likest two are matched first."""
    places = product(range(len(old)), range(len(new))) if len(old) * len(new) <= _MOST_PAIRS else ()
    likeness = {(a, b): SequenceMatcher(None, _words(old[a]), _words(new[b])).ratio() for a, b in places}
    if max(likeness.values(), default=0) < _ALIKE:
        yield from zip_longest(old, new, fillvalue="")
        return
    a, b = max(likeness, key=likeness.__getitem__)
    yield from (*_paired(old[:a], new[:b]), (old[a], new[b]), *_paired(old[a + 1 :], new[b + 1 :]))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)[:200]


def _patch(path: str, before: bytes | None, after: bytes | None) -> str:
    if (old := _text(before)) is None or (new := _text(after)) is None:
        return ""
    tab = "\t" * (" " in path)  # which tells git where the name ends
    was, now = (
        "/dev/null" if before is None else f"a/{path}{tab}",
        "/dev/null" if after is None else f"b/{path}{tab}",
    )
    lines = unified_diff(re.findall(r".*\n|.+", old), re.findall(r".*\n|.+", new), was, now)
    body = "".join(line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n" for line in lines)
    mode = "new file mode 100644\n" * (before is None) + "deleted file mode 100644\n" * (after is None)
    return f"diff --git a/{path} b/{path}\n{mode}{body}" if before != after else ""
