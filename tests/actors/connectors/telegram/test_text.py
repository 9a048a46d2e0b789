import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetlog.actors.connectors.telegram.splitting import REPEAT_MARK, split_post
from tests.support.servers.bot_api import check_text


def arrived(text, **options):
    """The parts, each checked as Telegram would check it."""
    parts = split_post(text, **options)
    for part in parts:
        check_text(part.text + REPEAT_MARK, msgspec.to_builtins(part.entities))
        assert len((part.text + REPEAT_MARK).encode("utf-16-le")) <= 2 * 4096
        assert len(part.entities) <= 100
    return parts


def styled(text):
    def cut(part, entity):
        return part.text.encode("utf-16-le")[2 * entity.offset :][: 2 * entity.length].decode("utf-16-le")

    return [(entity.type, cut(part, entity)) for part in arrived(text) for entity in part.entities]


def ink(text):
    return "".join(text.split())


@pytest.mark.parametrize(
    "text",
    [
        "😀" * 2100,
        "Use List<String> in __init__.py and <div>keep me</div>",
        "2*3*4 = a * b, *.py and *.js, **kwargs, src/**/*.py, /* comment */, f(*args, **kwargs)",
        r"C:\_tmp\*.txt &amp; &#42; snake_case_name",
        "[a relative link](docs/a.md) ![picture](https://example.com/a.png) a[1](2)",
        "1. one\n3. three\n   - nested\n\n> quoted\n\n---\n#hashtag",
        "https://example.com/a_b_c/~~x~~",
        "*\x85* **\u3000** ` ` [ ](https://example.com)",
    ],
)
def test_what_is_not_formatting_arrives_as_written(text):
    assert "".join(part.text for part in arrived(text)) == text


def test_markdown_becomes_entities_counted_in_utf16():
    text = "# Title\n😀 **bold `code`**, *slanted*, ~~gone~~ and [a link](https://example.com/x_(y))\n这是**重点**内容"
    assert styled(text) == [
        ("bold", "Title"),
        ("bold", "bold code"),
        ("code", "code"),
        ("italic", "slanted"),
        ("strikethrough", "gone"),
        ("text_link", "a link"),
        ("bold", "重点"),
    ]


@pytest.mark.parametrize("closing", ["\n```", ""])
def test_code_is_kept_whole_across_parts_even_if_its_fence_is_open(closing):
    code = "\n".join(f"    x_{number} = **kwargs * `y`" for number in range(400))
    found = styled(f"Here:\n```python\n{code}{closing}")
    assert {kind for kind, _ in found} == {"pre"}
    assert len(found) > 1
    assert "".join(text for _, text in found) == code


def test_a_table_keeps_its_columns():
    table = "| a | b |\n|---|---|\n| 1 | 2 |"
    assert styled(table) == [("pre", table)]


def test_no_entity_is_past_telegrams_count():
    assert styled("**b** " * 500) == [("bold", "b")] * 500


def test_a_huge_reply_comes_whole_as_a_file():
    _, file = split_post(text := "word " * 30_000)
    assert file.body.body == text.encode()


MARKUP = [
    "*",
    "**",
    "`",
    "```",
    "~~",
    "~~~",
    "_",
    "#",
    "# ",
    "[",
    "](https://a.b/c)",
    "|",
    "|-|",
    "> ",
    "- ",
    "\\",
    "<",
]
PIECES = st.sampled_from([*MARKUP, "\n", "\r\n", " ", "    ", "😀", "word"]) | st.text(max_size=5)
TEXTS = st.builds(
    lambda pieces, times: "".join(pieces) * times, st.lists(PIECES, max_size=40), st.sampled_from([1, 300])
)


@settings(max_examples=400, deadline=None)
@given(TEXTS.filter(lambda text: text.strip() and len(text) < 100_000))
def test_any_text_arrives_whole(text):
    assert ink("".join(part.text for part in arrived(text, markdown=False))) == ink(text)

    # As Markdown it may lose its markup, and a link's address or a fence's language may move into an entity.
    def bare(marked):
        return re.sub(r"[*`~#\[\]()]", "", ink(marked).replace("(https://a.b/c)", ""))

    shown = bare("".join(part.text for part in arrived(text)))
    if "```" in text or "~~~" in text:
        without_languages = iter(bare(re.sub(r"(?<=```|~~~)\s*?[^\r\n]*", "", text, flags=re.ASCII)))
        remaining = iter(shown)
        assert all(letter in remaining for letter in without_languages)
    else:
        assert shown == bare(text)
