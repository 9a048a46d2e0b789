"""A model's Markdown, for a terminal."""

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import RenderableType
from rich.markdown import Markdown
from rich.text import Text

from fleetlog.cli.output import escape_controls

# With HTML on, rich would drop whatever looks like a tag, such as the end of List<String>.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_MAX_CHARACTERS = 100_000
_MAX_DEPTH = 15  # the parser silently drops what lies deeper than 20


def render_markdown(text: str) -> RenderableType:
    """Render Markdown for rich, or return it as plain text if it is too long or too deeply nested."""
    tokens = _PARSER.parse(escape_controls(text)) if len(text) <= _MAX_CHARACTERS else []
    if not tokens or max(token.level for token in tokens) > _MAX_DEPTH:
        return Text(escape_controls(text))
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = [*map(_sanitised, tokens)]
    return markdown


def _sanitised(token: Token) -> Token:
    """Escape a token's control characters, and keep its line breaks.

    Entities and %-escapes are decoded as they are parsed, and can spell a control character.
    """
    token.content = escape_controls(token.content)
    if token.type == "softbreak":
        token.type = "hardbreak"
    for child in token.children or ():
        _sanitised(child)
    return token
