"""Converts Markdown to Telegram's entities. Only markup that becomes formatting is removed; the rest stays."""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct, field

_BLOCKS = MarkdownIt("commonmark").enable("table").disable(["inline", "html_block", "reference", "lheading"])
# CommonMark's own inline rules would eat parts of __init__.py, 2*3*4, List<String>, C:\_tmp and &amp;.
_INLINE = re.compile(
    r"""
      (?<![`\\])(?P<ticks>`{1,3})(?P<code>[^`].{0,2000}?)(?<!`)(?P=ticks)(?!`)
    | (?<![\w!\]])\[(?P<text_link>[^\[\]]{1,500})\]\((?P<url>https?://[\w-]+\.(?:[^\s()]|\([^\s()]*\)){1,2000})\)
    | https?://[^\s*`]+
    | (?<![\w*/\\])\*\*(?P<bold>[^\s*/](?:.{0,1000}?[^\s/])??)\*\*(?![\w*/])
    | (?<![\w*/\\])\*(?P<italic>[^\s*/.,)"'](?:[^*]{0,1000}[^\s*/.(])?)\*(?![\w*/])
    | (?<![\w~])~~(?P<strikethrough>[^\s~](?:[^~]{0,1000}[^\s~])?)~~(?![\w~])
    """,
    re.VERBOSE | re.ASCII,
)
_STYLES = ("code", "text_link", "bold", "italic", "strikethrough")
_FENCE_OPENING = re.compile(r"\s*+(?:`{3,}+|~{3,}+)\s*+(?P<language>[\w+#.-]{0,30})\s*")
_HEADING = re.compile(r"#{1,6} +(?=\S)")


class StyleSpan(Struct, frozen=True):
    """A stretch of text in one style."""

    kind: str
    start: int  # in characters
    stop: int
    url: str | None = None
    language: str | None = None


class TelegramStyledText(Struct):
    """Plain text that is being built, with the spans that style it."""

    fragments: list[str] = field(default_factory=list)
    spans: list[StyleSpan] = field(default_factory=list)
    length: int = 0

    @property
    def text(self) -> str:
        return "".join(self.fragments)

    def write(self, text: str, kind: str | None = None, language: str | None = None) -> None:
        if kind:
            self.spans.append(StyleSpan(kind, self.length, self.length + len(text), language=language))
        self.fragments.append(text)
        self.length += len(text)

    def write_markdown(self, markdown: str) -> None:
        lines = re.split(r"\r\n?|\n", markdown)
        number = 0
        blocks = {token.map[0]: token for token in _BLOCKS.parse(markdown) if token.map and _is_special(token)}
        while number < len(lines):
            self.write("\n" if number else "")
            block = blocks.get(number)
            stop = block.map[1] if block and block.map else number + 1
            self._block(block, lines[number:stop])
            number = stop

    def _block(self, block: Token | None, lines: list[str]) -> None:
        if block is None:
            self._inline(lines[0])
        elif block.type == "heading_open":
            heading = _HEADING.match(lines[0])
            self._inline(lines[0][heading.end() if heading else 0 :], "bold" if heading else None)
        elif block.type == "fence" and (opening := _FENCE_OPENING.fullmatch(lines[0])) and block.content.strip():
            is_closed = len(lines) > 2 and not lines[-1].strip().strip(block.markup[0])
            is_closed = is_closed and len(lines[-1].strip()) >= len(block.markup)
            self.write("\n".join(lines[1 : -1 if is_closed else None]), "pre", opening["language"] or None)
        else:
            self.write("\n".join(lines), "pre")

    def _inline(self, line: str, kind: str | None = None, url: str | None = None) -> None:
        start = self.length
        done = 0
        for found in _INLINE.finditer(line):
            # Markup around nothing but white space stays as written, or nothing would be visible.
            if style := next((name for name in _STYLES if (found[name] or "").strip()), None):
                self.write(line[done : found.start()])
                done = found.end()
                if style == "code":
                    self.write(found[style], style)
                else:
                    self._inline(found[style], style, found["url"])
        self.write(line[done:])
        if kind:
            self.spans.append(StyleSpan(kind, start, self.length, url))


def _is_special(token: Token) -> bool:
    return token.type in ("fence", "code_block", "table_open", "heading_open")
