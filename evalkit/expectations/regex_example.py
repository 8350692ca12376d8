"""Makes up a text that a regular expression matches, so that the scripted model can answer rightly."""

import re
import string
from typing import Any

_ALPHABET = string.ascii_letters + string.digits + " " + string.punctuation + "\n"
_CLASSES = {
    "DIGIT": r"\d",
    "SPACE": r"\s",
    "WORD": r"\w",
    "NOT_DIGIT": r"\D",
    "NOT_SPACE": r"\S",
    "NOT_WORD": r"\W",
}
_LONGEST = 10_000


def regex_example(pattern: str) -> str:
    """A short match. One that hangs on look-arounds or conditions may be missed."""
    # The parser of `re` is the only one that reads Python's dialect exactly, and has no public name.
    return _spell(vars(re)["_parser"].parse(pattern), {})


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
    wanted = str(kind) != "NEGATE"
    return next((char for char in _ALPHABET if any(_holds(*item, char) for item in items) == wanted), "")


def _holds(kind: Any, value: Any, char: str) -> bool:
    match str(kind):
        case "LITERAL":
            return char == chr(value)
        case "RANGE":
            return ord(char) in range(value[0], value[1] + 1)
        case "CATEGORY":
            return bool(re.match(_CLASSES[str(value).removeprefix("CATEGORY_")], char))
    return False
