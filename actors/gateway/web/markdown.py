"""A model's Markdown as a tree that the page builds element by element, so that no text is ever parsed as HTML."""

from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_PARSER = MarkdownIt("commonmark", {"html": False, "linkify": True}).enable(["table", "strikethrough", "linkify"])
# Link an address only if it has a scheme, or prices.py would become a link.
_PARSER.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # type: ignore[union-attr]
_MAX_CHARACTERS = 100_000


def markdown_tree(text: str) -> list[Any]:
    """Parse Markdown into nodes. A node is a string, or a list of a tag, its attributes and its children."""
    return _parsed(text) if len(text) <= _MAX_CHARACTERS else [["pre", {}, text]]


@lru_cache(maxsize=256)
def _parsed(text: str) -> list[Any]:
    try:
        return _children_of(SyntaxTreeNode(_PARSER.parse(text)), 0)
    except RecursionError:
        return [["pre", {}, text]]


def _children_of(parent: SyntaxTreeNode, depth: int) -> list[Any]:
    if depth > 40:
        raise RecursionError
    return [found for node in parent.children for found in _nodes(node, _children_of(node, depth + 1))]


def _nodes(node: SyntaxTreeNode, children: list[Any]) -> list[Any]:
    match node.type:
        case "text":
            return [node.content]
        case "softbreak" | "hardbreak":
            return [["br", {}]]
        case "code_inline":
            return [["code", {}, node.content]]
        case "fence" | "code_block":
            return [["pre", {}, node.content.removesuffix("\n")]]
        case "link" | "image":
            # An image is only linked to: loading it would tell another site what is being read.
            address = str(node.attrs.get("href") or node.attrs.get("src") or "")
            if address.lower().startswith(("https://", "http://", "mailto:")):
                return [["a", {"href": address}, *(children or [address])]]
            return [*children, f" ({address})"]
        case "ordered_list":
            return [["ol", {"start": node.attrs.get("start", 1)}, *children]]
    return children if node.hidden or not node.tag else [[node.tag, {}, *children]]
