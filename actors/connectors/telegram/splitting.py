"""Splits a post into the messages that send it: texts that fit Telegram's limits, then its files."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from msgspec import Struct

from fleetlog.actors.connectors.telegram.markdown import StyleSpan, TelegramStyledText
from fleetlog.actors.connectors.telegram.updates import TelegramEntity, utf16_length
from fleetlog.events.text import Attachment

REPEAT_MARK = "\n\n(This may be a repeat.)"
MAX_UNITS = 4096 - len(REPEAT_MARK)
_MAX_ENTITIES = 90  # Telegram ignores those past about a hundred
# At twenty messages a minute, anything longer would hold up its whole group.
_MAX_CHARACTERS = 100_000


class TelegramTextChunk(Struct, frozen=True):
    """As much of a post's text as fits one message."""

    text: str
    entities: tuple[TelegramEntity, ...] = ()


def split_post(
    text: str, files: tuple[Attachment, ...] = (), *, markdown: bool = True, signature: str | None = None
) -> list[TelegramTextChunk | Attachment]:
    """Split a post into parts, each of which is sent with one call."""
    styled = TelegramStyledText()
    if len(text) > _MAX_CHARACTERS:
        files = (Attachment.of("reply.md", text.encode(errors="replace")), *files)
        text = f"This has {len(text):,} characters, so it comes as a file."
    if signature:
        styled.write(signature, "bold")
        styled.write(":\n")
    if markdown:
        styled.write_markdown(text)
    else:
        styled.write(text)
    return [*_split(styled), *files] or [TelegramTextChunk("(An empty reply.)")]


def _split(styled: TelegramStyledText) -> Iterator[TelegramTextChunk]:
    text = styled.text
    spans = sorted(styled.spans, key=lambda span: (span.start, -span.stop))
    start = 0
    while start < len(text):
        spans = [span for span in spans if span.stop > start]
        latest = max(spans[_MAX_ENTITIES].start, start + 1) if len(spans) > _MAX_ENTITIES else len(text)
        stop = _cut(text, start, latest)
        inside = spans[: bisect_left(spans, stop, key=lambda span: span.start)]
        if text[start:stop].strip():  # Telegram refuses a message that is only white space
            entities = (_entity(text, span, start, stop) for span in inside)
            yield TelegramTextChunk(text[start:stop], tuple(entity for entity in entities if entity.length))
        start = stop


def _cut(text: str, start: int, latest: int) -> int:
    """Return where the chunk from `start` ends: by `latest`, and after a paragraph, a line or a word if possible."""
    window = text[start : min(latest, start + MAX_UNITS)]
    window = window[: bisect_right(range(1, len(window) + 1), MAX_UNITS, key=lambda size: utf16_length(window[:size]))]
    if start + len(window) < len(text):
        for gap in ("\n\n", "\n", " "):
            if (found := window.rfind(gap, len(window) // 2)) > 0:
                return start + found + len(gap)
    return start + len(window)


def _entity(text: str, span: StyleSpan, start: int, stop: int) -> TelegramEntity:
    first, last = max(span.start, start), min(span.stop, stop)
    return TelegramEntity(
        span.kind, utf16_length(text[start:first]), utf16_length(text[first:last]), span.url, span.language
    )
