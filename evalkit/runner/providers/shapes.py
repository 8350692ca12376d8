"""The shapes of a service's own API: the `body` that it takes, and where its `reply` holds each part."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jmespath
from jinja2 import Template, TemplateSyntaxError, meta
from jmespath.exceptions import JMESPathError

from evalkit.core.cases import Case
from evalkit.core.errors import SetupError
from evalkit.core.faults import sort_response
from evalkit.core.plaintext import one_line
from evalkit.core.reading import suggest, too_deep
from evalkit.core.trials import Reply
from evalkit.runner.providers.answers import REPLY_KEYS, json_in, read_output, reply_keys_in, reply_of
from evalkit.runner.providers.wire import Json
from evalkit.suite.template import compiled

_EXPRESSION = re.compile(r"\{\{((?:(?!\}\}).)+)\}\}")
_OF_THE_CASE = {"id", "input", "message", "messages", "metadata"}


class Body:
    """A table of templates. It is filled in before it becomes JSON, so no text can leave its string."""

    def __init__(self, table: Json) -> None:
        self.variables: set[str] = set()
        self._jinja = compiled("").environment.overlay(finalize=_as_text, keep_trailing_newline=True)
        try:
            self._fill = self._compile(table)
        except TemplateSyntaxError as error:
            raise SetupError(
                f"`body` holds text that is no Jinja template ({error.message}). Mend it."
            ) from None
        if not self.variables & _OF_THE_CASE:
            raise SetupError(
                '`body` would ask every case the same. Write it as in { message = "{{ input }}" }.'
            )

    def filled(self, values: Json) -> Json:
        try:
            return dict(self._fill(values))
        except Exception as error:  # a template's expressions may raise anything
            case, problem = one_line(values["id"], 80), one_line(str(error), 200)
            raise SetupError(
                f"`body` cannot be filled in for case '{case}': {problem}. "
                f"It may use {', '.join(values)}. For a value that some cases lack, add | default('')."
            ) from None

    def _compile(self, value: object) -> Callable[[Json], Any]:
        if isinstance(value, dict):
            fields = {name: self._compile(item) for name, item in value.items()}
            return lambda values: {name: fill(values) for name, fill in fields.items()}
        if isinstance(value, list):
            items = [self._compile(item) for item in value]
            return lambda values: [fill(values) for fill in items]
        if not isinstance(value, str):
            return lambda _: value
        self.variables |= meta.find_undeclared_variables(self._jinja.parse(value))
        if alone := _EXPRESSION.fullmatch(value):  # it keeps its type, so that messages stay a list
            evaluate = self._jinja.compile_expression(alone[1], undefined_to_none=False)
            return lambda values: json.loads(json.dumps(evaluate(values), default=str))
        template: Template = self._jinja.from_string(value)
        return template.render


def _as_text(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


class ReplyPaths:
    """A JMESPath expression for each of `Reply`'s keys. With none, a reply is read as a command's is."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        for key in paths.keys() - REPLY_KEYS:
            raise SetupError(f"`reply` has the unknown key '{one_line(key, 80)}'. {suggest(key, REPLY_KEYS)}")
        if paths and not paths.keys() & {"text", "calls", "messages"}:
            raise SetupError('`reply` does not say where the answer is. Add that, as in text = "answer".')
        try:
            self._paths = {key: jmespath.compile(path) for key, path in paths.items()}
        except JMESPathError as error:
            raise SetupError(f"`reply` holds a path that is not JMESPath. Mend it. {error}") from None

    def read(self, text: str, media_type: str, case: Case) -> Reply:
        streamed = media_type == "text/event-stream"
        pieces = list(_events(text)) if streamed else [text]
        values = list(map(json_in, pieces))
        for piece, value in zip(pieces, values, strict=True):
            if isinstance(value, dict) and value.get("error"):
                raise sort_response(200, piece)
        if self._paths:
            return reply_of(self._picked([value for value in values if not too_deep(value)], text), case)
        if streamed:
            return reply_of(_stream_as_it_is(pieces, values, text), case)
        is_json_string = media_type == "application/json" and isinstance(values[0], str)
        return reply_of({"text": values[0]}, case) if is_json_string else read_output(text, case)

    def _picked(self, values: list[Any], text: str) -> Json:
        found = {key: self._matches(key, values) for key in self._paths}
        stated = _joined([{key: match} for key in found for match in found[key]])
        for key in found:
            unsaid = key == "text" and stated.get("calls")  # a reply that calls a tool may have no words
            if not (found[key] or unsaid or self._matches(key, _with_nulls_marked(values))):
                path = self._paths[key].expression
                spare = {"text": "''", "calls": "`[]`", "messages": "`[]`"}.get(key, "`0`")
                raise SetupError(
                    f"`reply.{key}` is '{path}', which matches nothing in this reply. Correct it or, if a "
                    f'reply may lack it, write "{path} || {spare}".\n{text}'
                )
        return {"text": ""} | stated

    def _matches(self, key: str, values: list[Any]) -> list[Any]:
        try:
            return [match for value in values if (match := self._paths[key].search(value)) is not None]
        except JMESPathError as error:
            raise SetupError(f"`reply.{key}` does not fit the reply. Correct it. {error}") from None


def _with_nulls_marked(value: Any) -> Any:
    """JMESPath gives null both for a key that is missing and for one that holds null, which is a match."""
    if isinstance(value, dict):
        return {key: _with_nulls_marked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nulls_marked(item) for item in value]
    return "" if value is None else value


def _events(stream: str) -> Iterator[str]:
    """The data of each server-sent event."""
    for event in re.sub(r"\r\n?", "\n", stream).split("\n\n"):
        data = "\n".join(lines := re.findall(r"^data(?:: ?(.*))?$", event, re.MULTILINE))
        if re.search(r"^event: ?error$", event, re.MULTILINE):
            raise sort_response(200, f"an error event: {data}")
        if lines and data != "[DONE]":
            yield data


def _stream_as_it_is(pieces: list[str], values: list[Any], text: str) -> Json:
    """Each event is a piece of plain text, or else JSON: a string, or an object with `Reply`'s keys."""
    if not any(isinstance(value, dict) and value for value in values):
        parts = [{"text": one} for one in (values if all(type(v) is str for v in values) else pieces)]
    else:
        parts = [{"text": value} if type(value) is str else value for value in values]
    stated = reply_keys_in(_joined([part for part in parts if isinstance(part, dict)]))
    if stated is None:
        cure = 'Say where its events hold it, as in reply = { text = "delta" }.'
        raise (
            SetupError(f"The service's stream has no text. {cure}\n{text}")
            if pieces
            else sort_response(200, text)
        )
    return stated


def _joined(parts: list[Json]) -> Json:
    """Pieces of text are joined, calls and messages are collected, and of the rest the last one stands."""
    whole: Json = {}
    for key, value in (item for part in parts for item in part.items() if item[1] is not None):
        if key == "text":
            whole[key] = whole.get(key, "") + (value if isinstance(value, str) else json.dumps(value))
        elif key in ("calls", "messages"):
            whole.setdefault(key, []).extend(value if isinstance(value, list) else [value])
        else:
            whole[key] = value or whole.get(key, value)
    return whole
