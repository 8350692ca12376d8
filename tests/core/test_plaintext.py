import re

from hypothesis import given, strategies as st

from evalkit.core.plaintext import inert, one_line, wrapped

markup = st.lists(
    st.sampled_from(["::", "#", "[", "vso", "error", " ", "\n", "\r", "\x1b", "\x9b", "\u202e"])
)


@given(markup.map("".join))
def test_inert_text_holds_no_escape_code_and_no_runner_command(text):
    assert not re.search(r"[\r\x1b\x9b\u202e]|^\s*::|##(vso)?\[", inert(text), re.MULTILINE)


@given(st.text(), st.integers(1, 40))
def test_one_line_is_one_line_within_its_width(text, width):
    shown = one_line(text, width)
    assert len(shown) <= width
    assert len(shown.splitlines()) <= 1


def test_wrapping_keeps_a_command_on_one_line():
    command = "`evalkit baseline --runs 5 --restart why`"
    lines = wrapped("word " * 18 + command, first="Next: ").splitlines()
    assert lines[1] == " " * 6 + command
