import re

from hypothesis import given, strategies as st

from evalkit.runner.providers.wire import ToolNames

NAMES = st.text("a._é", min_size=1, max_size=3) | st.text("a.", min_size=1, max_size=3).map(
    lambda end: "x" * 63 + end
)


@given(st.sets(NAMES, max_size=12))
def test_every_name_is_sent_in_a_form_that_the_apis_take_and_comes_back_as_itself(own):
    names = ToolNames(own)
    for name in own:
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", names.sent(name))
        assert names.own(names.sent(name)) == name


def test_names_change_as_little_as_they_can():
    names = ToolNames(["math.gcd", "a.b", "a_b"])
    assert (names.sent("math.gcd"), names.sent("a_b"), names.own("made_up")) == ("math_gcd", "a_b", "made_up")
