"""Makes the prompt from a case's `input` and `metadata`, with a Jinja template."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import read_text

if TYPE_CHECKING:
    from jinja2 import Template

_VARIABLES = "Write {{ input }} for the case's input, and {{ metadata.NAME }} for its metadata."


def prompted(case: Case, template: str | None) -> Case:
    """The case as it is sent: the last user message of its input, or of each turn, goes through the template.

    Raises:
        EvalkitError: The template asks for something that this case lacks.
    """
    if template is None:
        return case
    if not case.turns:
        return replace(case, input=_filled(template, case, case.input, 1))
    turns = (
        replace(turn, input=_filled(template, case, turn.input, number))
        for number, turn in enumerate(case.turns, 1)
    )
    return replace(case, turns=tuple(turns))


def reworded(case: Case, wording: str | None) -> Case:
    """The case with its user's first words put another way. Later turns stay as they are."""
    if wording is None or not case.turns:
        return prompted(case, wording)
    first = prompted(replace(case, turns=case.turns[:1]), wording).turns
    return replace(case, turns=(*first, *case.turns[1:]))


def opening_words(case: Case) -> str | None:
    """The text that a template or a wording gets as `input`, at the first turn. None if it is not text."""
    sent = case.turns[0].input if case.turns else case.input
    asked = [sent] if isinstance(sent, str) else [one.get("content") for one in sent if one["role"] == "user"]
    return asked[-1] if asked and isinstance(asked[-1], str) else None


def read_template(path: Path, cases: Iterable[Case]) -> str:
    """A template's text, once it is known to serve every case."""
    from jinja2 import TemplateSyntaxError, meta

    text = read_text(path, limits.SUITE_BYTES).strip()
    try:
        variables = meta.find_undeclared_variables(compiled(text).environment.parse(text))
    except TemplateSyntaxError as error:
        raise FileError(
            path, f"is not a Jinja template ({error.message}). {_VARIABLES}", error.lineno
        ) from None
    except (RecursionError, SyntaxError):
        raise FileError(path, "nests its tags too deeply. Flatten it.") from None
    if not variables:
        raise FileError(path, f"has no variable, so every case would be asked the same. {_VARIABLES}")
    for case in cases:
        try:
            prompted(case, text)
        except EvalkitError as error:
            raise FileError(path, str(error)) from None
    return text


def _filled(template: str, case: Case, sent: str | list[dict[str, Any]], turn: int) -> Any:
    if not isinstance(sent, str):
        asked = [at for at, message in enumerate(sent) if message["role"] == "user"]
        if not asked or not isinstance(text := sent[asked[-1]].get("content"), str):
            raise _unfit(case, "its input has no last user message of plain text", "Give it one.")
        filled = sent[asked[-1]] | {"content": _filled(template, case, text, turn)}
        return [*sent[: asked[-1]], filled, *sent[asked[-1] + 1 :]]
    try:
        return compiled(template).render(
            case.metadata | {"input": sent, "metadata": case.metadata, "turn": turn}
        )
    except Exception as error:  # a template's expressions may raise anything
        cure = f"{_VARIABLES} For one that some cases lack, add | default('')."
        raise _unfit(case, one_line(str(error), 200), cure) from None


def _unfit(case: Case, problem: str, cure: str) -> EvalkitError:
    return EvalkitError(f"cannot be filled in for case '{one_line(case.id, 80)}': {problem}. {cure}")


@lru_cache(maxsize=64)
def compiled(text: str) -> "Template":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Environment(ImmutableSandboxedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            """`metadata.items` is the case's own `items`, and not the method of a dict."""
            own = isinstance(obj, dict) and attribute in obj
            return obj[attribute] if own else super().getattr(obj, attribute)

    return Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True).from_string(text)
