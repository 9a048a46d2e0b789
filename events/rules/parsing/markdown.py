"""The blocks of a Markdown text, with their lines."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token


def parse_blocks(markdown: str) -> "list[Token]":
    """Parse Markdown into block tokens, leaving inline markup unparsed."""
    return _parser().parse(markdown)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # loading it takes a tenth of a command's time, and few need it

    return MarkdownIt("commonmark", {"maxNesting": 100}).disable(["inline", "html_block", "reference", "lheading"])
