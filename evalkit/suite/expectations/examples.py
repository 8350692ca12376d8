"""Makes up a text that meets a regular expression or a JSON Schema, for the scripted model."""

import math
import re
import string
from typing import Any

_ALPHABET = string.ascii_letters + string.digits + " " + string.punctuation + "\n"
_PARSER = vars(re)["_parser"]
"""The only parser that reads Python's dialect exactly. It has no public name."""
_LONGEST = 10_000

_MOST_VALUES = 200
"""Bounds the work on a schema that is recursive, or asks for huge lists."""


def regex_example(pattern: str) -> str:
    """A short match. One that hangs on look-arounds or conditions may be missed."""
    return _spell(_PARSER.parse(pattern), {})


def _spell(parts: Any, groups: dict[int, str]) -> str:
    return "".join(_spell_part(str(kind), value, groups) for kind, value in parts)[:_LONGEST]


def _spell_part(kind: str, value: Any, groups: dict[int, str]) -> str:
    match kind:
        case "LITERAL":
            return chr(value)
        case "NOT_LITERAL":
            return "b" if chr(value) in "aA" else "a"
        case "ANY":
            return " "
        case "IN":
            return _member(value)
        case "BRANCH":
            return _spell(value[1][0], groups)
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            least, most, body = value
            once = _spell(body, groups)
            # `.*` gives a space, which keeps apart the words on either side of it.
            times: int = min(most, 1) if once == " " and not least else least
            return once * min(times, _LONGEST // (len(once) or 1))
        case "SUBPATTERN":
            groups[value[0]] = _spell(value[3], groups)
            return groups[value[0]]
        case "ATOMIC_GROUP":
            return _spell(value, groups)
        case "ASSERT":
            return _spell(value[1], groups)
        case "GROUPREF":
            return groups.get(value, "")
    return ""


def _member(items: list[tuple[Any, Any]]) -> str:
    """A character of a class such as `[a-f\\d]` or `[^,]`."""
    kind, value = items[0]
    if str(kind) in ("LITERAL", "RANGE"):
        return chr(value if str(kind) == "LITERAL" else value[0])
    alone = _PARSER.SubPattern(_PARSER.State(), [(_PARSER.IN, items)])
    return next(iter(vars(re)["_compiler"].compile(alone).findall(_ALPHABET)), "")


def schema_example(schema: dict[str, Any]) -> Any:
    """A small value. The schema's own `examples` come first, and `not` or `if` may be missed."""
    return _Sampler(schema).value(schema)


class _Sampler:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root, self._left = root, _MOST_VALUES

    def value(self, schema: Any) -> Any:
        self._left -= 1
        if not isinstance(schema, dict) or self._left < 0:
            return None
        if "const" in schema:
            return schema["const"]
        if listed := schema.get("examples") or schema.get("enum"):
            return listed[0]
        if (merged := self._merged(schema)) is not None:
            return self.value(merged)
        return self._of_type(schema)

    def _merged(self, schema: dict[str, Any]) -> dict[str, Any] | None:
        """The schema with its reference, its `allOf` and its first alternative folded in, if it has any."""
        parts = [*schema.get("allOf", ()), *schema.get("anyOf", ())[:1], *schema.get("oneOf", ())[:1]]
        if "$ref" in schema:
            parts.append(self._look_up(schema["$ref"]))
        if not parts:
            return None
        merged = {
            key: value for key, value in schema.items() if key not in ("allOf", "anyOf", "oneOf", "$ref")
        }
        for part in filter(lambda part: isinstance(part, dict), parts):
            required = [*merged.get("required", ()), *part.get("required", ())]
            properties = merged.get("properties", {}) | part.get("properties", {})
            merged |= part | (
                {"required": required, "properties": properties} if required or properties else {}
            )
        return merged

    def _look_up(self, reference: str) -> Any:
        target: Any = self._root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return target

    def _of_type(self, schema: dict[str, Any]) -> Any:
        kind = schema.get("type", "array" if "items" in schema else "object")
        match kind[0] if isinstance(kind, list) else kind:
            case "object":
                properties = schema.get("properties", {})
                return {key: self.value(properties.get(key)) for key in schema.get("required", ())}
            case "array":
                first = schema.get("prefixItems", [])
                more = min(int(schema.get("minItems", 0)), _MOST_VALUES) - len(first)
                return [self.value(item) for item in [*first, *[schema.get("items")] * more]]
            case "string" if "pattern" in schema:
                return regex_example(schema["pattern"])
            case "string":
                return "text".ljust(min(int(schema.get("minLength", 0)), 10_000), "s")[
                    : schema.get("maxLength")
                ]
            case "integer" | "number":
                return _number(schema)
            case "boolean":
                return True
        return None


def _number(schema: dict[str, Any]) -> float:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is not None and high is not None:
        middle = (low + high) / 2
    else:
        middle = low + 1 if low is not None else high - 1 if high is not None else 1
    step = schema.get("multipleOf", 1 if schema["type"] != "number" else None)
    number: float = math.ceil(middle / step) * step if step else middle
    return number
