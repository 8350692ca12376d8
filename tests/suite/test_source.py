import sys
from pathlib import Path
from types import ModuleType

import pytest

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.suite.yardstick import graded_by

FILES = {
    "marks.py": '''\
import helpers
from helpers import tidy as clean

LIMIT = 40
BANNED = {"sorry"}
BANNED.add("cannot")
text = "The agent's prompt"


def answer(case):
    return helpers.greet() + text


def is_short(words):
    return len(words) <= LIMIT


def check(case, reply):
    """Brief and sure."""
    from late import weigh

    text = clean(reply.text)  # lower case
    return is_short(helpers.split(text)) and not BANNED & set(text.split()) and weigh(text)
''',
    "helpers.py": "def tidy(text):\n    return text.lower()\ndef split(text):\n    return text.split()\n"
    "def greet():\n    return 'Hello'\n",
    "late.py": "def weigh(text):\n    return True\n",
}


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("and not BANNED", "or not BANNED", True),
        ("<= LIMIT", "< LIMIT", True),
        ("LIMIT = 40", "LIMIT = 41", True),
        ('"cannot"', '"never"', True),
        ("text.lower()", "text.upper()", True),
        ("return text.split()", "return [text]", True),
        ("return True", "return False", True),
        ("Brief and sure.", "Other words.", False),
        ("  # lower case", "\n", False),
        ("helpers.greet() + text", "text", False),
        ("The agent's prompt", "Another prompt", False),
        ("'Hello'", "'Hi'", False),
    ],
)
def test_a_graders_source_is_all_that_it_uses_and_nothing_else(folder, old, new, counts):
    def yardstick(files):
        for name, source in files.items():
            Path(name).write_text(source)
        return graded_by([Case(id="a", expect={"grader": "marks:check"})], Config())["grader marks:check"]

    edited = {name: source.replace(old, new) for name, source in FILES.items()}
    assert edited != FILES
    assert (yardstick(FILES) != yardstick(edited)) is counts


def test_an_edit_to_a_notebooks_grader_or_its_helper_is_seen(folder, monkeypatch):
    def yardstick(cell, limit):
        source = (
            f"def short(text): return len(text) < {limit}\ndef check(_, reply): return short(reply.text)\n"
        )
        Path(cell).write_text(source)  # stands for the kernel's record of a cell
        monkeypatch.setitem(sys.modules, "kernel", kernel := ModuleType("kernel"))
        exec(compile(source, cell, "exec"), vars(kernel))
        return graded_by([Case(id="a", input="Hello", expect={"grader": "kernel:check"})], Config())

    assert yardstick("cell-1.py", 40) == yardstick("cell-2.py", 40) != yardstick("cell-3.py", 50)
