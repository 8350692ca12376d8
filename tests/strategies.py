"""Inputs for property tests."""

from hypothesis import strategies as st

scalars = st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.text(max_size=8)


def json_values(keys=None):
    keys = st.text("abc xyz", max_size=4) if keys is None else keys
    return st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=8,
    )


@st.composite
def damaged(draw, data):
    """The bytes of a sound file, with a stretch cut out, doubled or overwritten."""
    start = draw(st.integers(0, len(data)))
    end = draw(st.integers(start, min(len(data), start + 40)) | st.just(len(data)))
    marks = st.sampled_from([b"", b'"', b"{", b"]", b"\n", b",", b"null", b"<", b"&", b"*", b"\x00", b"\xff"])
    return data[:start] + draw(marks | st.just(data[start:end] * 2)) + data[end:]
