"""The check that a reply is JSON which fits a schema. Imported only for a suite that has one."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from pydantic_core import from_json
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from evalkit.core.reading import too_deep
from evalkit.core.trials import Grade, Reply
from evalkit.suite.expectations.examples import schema_example
from evalkit.suite.expectations.matching import matches, seconds_allowed
from evalkit.suite.expectations.patterns import ExpectError, as_json, shorten, spell_path
from evalkit.suite.expectations.texts import TextCheck

_QUICK_LENGTH = 2000
_REFERENCE = re.compile(r'"\$(ref|dynamicRef|recursiveRef)"')


@dataclass(frozen=True)
class FitsSchema(TextCheck):
    schema: dict[str, Any]
    validator: Validator
    key_patterns: tuple[str, ...]
    refers: bool
    """Whether it has a reference, through which the work can double at each level of a reply."""

    def fault(self, reply: Reply) -> Grade | None:
        text = reply.text
        if (self.refers or len(text) > _QUICK_LENGTH) and not seconds_allowed.get():
            raise TimeoutError
        try:
            value = from_json(text.encode(errors="replace"), allow_inf_nan=False)
        except ValueError as error:
            return Grade(False, "not JSON", f"{error}, in {shorten(as_json(text))}")
        if too_deep(value):
            return Grade(False, "wrong JSON", "nested past the limit")
        # jsonschema searches keys in several places, so each search is first shown to end.
        for pattern in self.key_patterns:
            for key in {key for part in _objects(value) for key in part}:
                matches(re.compile(pattern), key)
        try:
            worst = best_match(self.validator.iter_errors(value))
        except RecursionError:
            raise ExpectError("'expect.schema' refers to itself without end. Correct its '$ref'.") from None
        if worst is None:
            return None
        where = spell_path(tuple(worst.absolute_path)) or "reply"
        return Grade(False, "wrong JSON", f"{where}: {shorten(worst.message)}")

    def example(self) -> str:
        return as_json(schema_example(self.schema))

    def __str__(self) -> str:
        return f"JSON that fits the schema {as_json(self.schema)}"


def parse_schema(raw: object) -> FitsSchema:
    if not isinstance(raw, dict):
        raise ExpectError('\'expect.schema\' should be a JSON Schema, such as {"type": "object"}.')
    return _checked(json.dumps(raw))


@lru_cache(maxsize=1024)
def _checked(text: str) -> FitsSchema:
    """Checking a schema is slow, and the cases of a suite tend to share a few."""
    schema = json.loads(text)
    named = isinstance(schema.get("$schema"), str)
    dialect = validator_for(schema, default=Draft202012Validator) if named else Draft202012Validator
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        where, why = spell_path(("expect", "schema", *error.absolute_path)), shorten(error.message)
        raise ExpectError(f"'{where}' is not valid JSON Schema: {why}. Correct it.") from None
    # Left to its default registry, jsonschema would download whatever a `$ref` names.
    registry: Registry[Any] = Registry()
    resource = Resource.from_contents(schema, default_specification=DRAFT202012)
    key_patterns = tuple(_key_patterns(resource, registry.resolver_with_root(resource)))
    # With `$schema` left in, a reference to the root would go back to the dialect's own `pattern`.
    root = {key: value for key, value in schema.items() if key != "$schema"}
    validator = extend(dialect, {"pattern": _pattern})(root, registry=registry)  # type: ignore[no-untyped-call]
    return FitsSchema(schema, validator, key_patterns, refers=bool(_REFERENCE.search(text)))


def _pattern(validator: Validator, pattern: str, value: object, schema: object) -> Iterator[ValidationError]:
    if isinstance(value, str) and not matches(re.compile(pattern), value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _objects(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _objects(part)


def _key_patterns(resource: Resource[Any], resolver: Any) -> Iterator[str]:
    """Those of the schema and of each one inside it, whose references are checked on the way."""
    own = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in (own[key] for key in ("$ref", "$dynamicRef") if key in own):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError):
            problem = f"'expect.schema' refers to {shorten(as_json(reference))}, which is not inside it."
            raise ExpectError(f"{problem} Nothing is fetched: put that schema under '$defs'.") from None
    yield from own.get("patternProperties", ())
    for part in resource.subresources():
        yield from _key_patterns(part, resolver.in_subresource(part))
