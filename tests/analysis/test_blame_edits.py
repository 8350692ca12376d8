import json
import subprocess
import tomllib
from itertools import combinations

import pytest
from hypothesis import given, strategies as st

from evalkit.analysis.blame.edits import Edits


class Files:
    """Stands for a repository whose commits `old` and `new` hold one file."""

    def __init__(self, **versions):
        self.versions = versions

    def read(self, commit, path):
        return self.versions[commit]


def edits_of(name, old, new):
    return Edits(Files(old=old.encode(), new=new.encode()), "old", "new", [name])


def variants(name, old, new):
    """The file's text under each subset of the edits."""
    edits = edits_of(name, old, new)
    numbers = range(len(edits.all))
    subsets = (some for size in range(len(numbers) + 1) for some in combinations(numbers, size))
    return {some: edits._content(name, {edits.all[one] for one in some}).decode() for some in subsets}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_each_paragraph_of_a_prompt_is_an_edit_even_beside_another(end):
    old = "You help\ncustomers.\n\nAlways confirm the order number.\n"
    new = "You help\ncustomers.\n\nBe kind.\n\nAlways confirm the order's number.\n\nNever\nrefund.\n"
    old, new = old.replace("\n", end), new.replace("\n", end)
    found = variants("system.md", old, new)
    assert (found[()], found[0, 1, 2]) == (old, new)
    assert found[(0,)] == old.replace("Always", f"Be kind.{end}{end}Always")
    assert found[(2,)] == old + f"{end}Never{end}refund.{end}"
    assert [edits_of("system.md", old, new).label(one) for one in range(3)] == [
        f"system.md:{line}" for line in (4, 6, 8)
    ]


def test_a_paragraph_added_at_the_top_is_one_edit():
    assert variants("p.txt", "Be brief.", "Be kind.\n\nBe brief.").keys() == {(), (0,)}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("wrap", [list, lambda tools: {"tools": tools}])
def test_each_tool_is_an_edit_and_every_variant_is_json(indent, wrap):
    def tool(name, about="Does it, [or] not.", **more):
        return {"name": name, "description": about, "parameters": {"type": "object", **more}}

    old = [tool("find"), tool("cancel"), tool("refund")]
    new = [tool("cancel", 'Says "no".', required=["id"]), tool("refund"), tool("help")]
    found = variants("tools.json", *(json.dumps(wrap(tools), indent=indent) for tools in (old, new)))
    assert len(found) == 2**3
    assert all(json.loads(text) for text in found.values())
    assert json.loads(found[(1,)]) == wrap([old[0], new[0], old[2]])
    assert json.loads(found[0, 2]) == wrap([old[1], *new[1:]])


def test_each_setting_is_an_edit():
    found = variants(
        "evalkit.toml", 'model = "a"\ntemperature = 0\n', 'model = "b"\ntrials = 2\ntemperature = 1\n'
    )
    assert tomllib.loads(found[(2,)]) == {"model": "a", "temperature": 1}
    assert len(found) == 2**3


def test_code_goes_by_the_hunk():
    assert variants("a.py", "a\nb\nc\nd\n", "A\nB\nc\nD\n")[(0,)] == "A\nB\nc\nd\n"


TEXTS = st.lists(st.sampled_from([*'\n\n\n[]{}," a', "\r\n", "One.", "- b", "k = 1", "é"]), max_size=14).map(
    "".join
)


@given(st.sampled_from(["a.md", "a.json", "a.toml", "a.yaml", "a.py"]), TEXTS, TEXTS)
def test_no_edit_gives_the_old_file_and_all_give_the_new(name, old, new):
    edits = edits_of(name, old, new)
    assert (edits._content(name, ()), edits._content(name, edits.all)) == (old.encode(), new.encode())


@pytest.mark.parametrize("name", ["a b.md", "dir/é.txt"])
@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_git_applies_the_patch_that_undoes_one_edit(tmp_path, name, end):
    old, new = f"One.{end or ' '}", f"One.\n\nTwo.\n\nThree.{end}"
    (file := tmp_path / name).parent.mkdir(exist_ok=True)
    file.write_bytes(new.encode())
    edits = edits_of(name, old, new)
    (guilty,) = (one for one in range(len(edits.all)) if "+Three" in edits.diff([one]))
    subprocess.run(
        ["git", "apply"], input=edits.diff([guilty], undoing=True).encode(), cwd=tmp_path, check=True
    )
    assert file.read_text().split() == ["One.", "Two."]
