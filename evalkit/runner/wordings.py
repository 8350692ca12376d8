"""Other ways to ask a case, none of which should matter. They tell a broken case from a borderline one."""

import json
import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from evalkit.core.cases import Case
from evalkit.core.config import DEFAULT_FILE, Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Run
from evalkit.core.trials import Reply
from evalkit.suite.template import opening_words, reworded

_GREETINGS = ("", "Hi. ", "Hello! ", "Hi there, ", "Good day. ", "Hello,\n\n")
_QUOTED = ("{{ input }}", '"{{ input }}"', "“{{ input }}”")
_THANKS = ("", " Thanks.", " Thank you!", "\n\nMany thanks.", "\nThanks in advance.")
_REFERENCES = ("", "\n\n(message ref. NUMBER)", "\n\n[msg NUMBER]")
"""Each says that it is the message's own number, or an agent might take it for an order's."""
_MIXES = tuple(
    "".join(parts)
    for parts in product(_GREETINGS, _QUOTED, _THANKS, _REFERENCES)
    if sum(part not in ("", _QUOTED[0]) for part in parts) >= 2  # one alone hardly moves a case
)
_NOT_PROSE = re.compile(r"[!-~]*|<.*>|```.*```|/\w.*", re.DOTALL)
"""An id or an address, markup, a block of code, or a slash command."""


def can_reword(case: Case, under: Run | Config) -> bool:
    """Whether it opens with a person's words. A critical case is always held to its own."""
    text = (opening_words(case) or "").strip()
    if not under.wordings or case.critical or _NOT_PROSE.fullmatch(text):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return any(map(str.isalpha, text))
    return False


def rewordable(run: Run) -> set[str]:
    """The ids of the cases that could be asked in other words, by what the run's file holds."""
    return {case.id for case in run.cases if can_reword(case, run)}


def wordings_for(case: Case, run: Run) -> list[str]:
    """A case's wordings, in the order in which every side gets them. Empty if it cannot be reworded."""
    if not can_reword(case, run):
        return []
    dice = random.Random(f"{run.name}/{case.id}")
    if isinstance(run.wordings, bool):
        wordings = [mix.replace("NUMBER", str(dice.randrange(10_000, 100_000))) for mix in _MIXES]
    else:
        wordings = list(dict.fromkeys(run.wordings))
    dice.shuffle(wordings)
    return wordings


def next_wording(wordings: Sequence[str], used: Iterable[str | None]) -> str | None:
    """The first of those least used, so that a resumed side fills its gaps and stays in step."""
    return min(wordings, key=Counter(used).__getitem__, default=None)


def as_written(reply: Reply, sent: Case, written: Case) -> Reply:
    """The reply with the case's own words in its transcript, which the graders and the judge read."""
    asked, own = opening_words(sent) or "", opening_words(written) or ""

    def restored(message: dict[str, Any]) -> dict[str, Any]:
        if message.get("role") != "user" or not isinstance(said := message.get("content"), str):
            return message
        return message | {"content": said.replace(asked, own)}  # an agent may have put more around it

    return replace(reply, messages=tuple(map(restored, reply.messages)))


def check_wordings(config: Config, cases: Sequence[Case]) -> None:
    """A wording of the user's that cannot be filled in would stop a check halfway."""
    if isinstance(config.wordings, bool):
        return
    for wording, case in product(config.wordings, [case for case in cases if can_reword(case, config)]):
        try:
            reworded(case, wording)
        except EvalkitError as error:
            problem = f"the wording '{one_line(wording, 80)}' {error}"
            raise FileError(config.file or DEFAULT_FILE, problem) from None
