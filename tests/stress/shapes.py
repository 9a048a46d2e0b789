"""Strategies for JSON that is nearly right: a real document, with some of its values replaced or taken out."""

import copy

from hypothesis import strategies as st

ANY_TEXT = st.text(st.characters() | st.sampled_from("\0\n\ud800\udc80\u2028"), max_size=12)
_EDGES = st.sampled_from([-1, 0, 2**31, 2**63 - 1, 2**63, -(2**63) - 1, 10**30, 10**400, 0.5, 1e308, "7", ""])
VALUES = st.recursive(
    _EDGES | st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "id"]), inner),
    max_leaves=3,
)


def places(value):
    """Each container and key in a document."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def with_each(document, name, value):
    """Return a copy of a document in which each field of this name has the value."""
    document = copy.deepcopy(document)
    for holder, key in list(places(document)):
        if key == name:
            holder[key] = value
    return document


@st.composite
def altered(draw, documents, matters=lambda key: True):
    document = copy.deepcopy(draw(documents))
    for _ in range(draw(st.integers(1, 4))):
        if found := [(holder, key) for holder, key in places(document) if isinstance(key, int) or matters(key)]:
            holder, key = found[draw(st.integers(0, len(found) - 1))]
            if draw(st.integers(0, 7)):
                holder[key] = draw(_EDGES | VALUES)
            else:
                del holder[key]
    return document
