"""A model's Markdown, for a terminal."""

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import RenderableType
from rich.markdown import Markdown
from rich.text import Text

from fleetlog.cli.output import harmless

# With HTML on, rich would drop whatever looks like a tag, such as the end of List<String>.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_LONGEST = 100_000
_DEEPEST = 15  # the parser silently drops what lies deeper than 20


def rendered(text: str) -> RenderableType:
    tokens = _PARSER.parse(harmless(text)) if len(text) <= _LONGEST else []
    if not tokens or max(token.level for token in tokens) > _DEEPEST:
        return Text(harmless(text))
    found = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    found.parsed = [*map(_tamed, tokens)]
    return found


def _tamed(token: Token) -> Token:
    """Entities and %-escapes are decoded as they are parsed, and can spell a control character."""
    token.content = harmless(token.content)
    token.type = "hardbreak" if token.type == "softbreak" else token.type
    for child in token.children or ():
        _tamed(child)
    return token
