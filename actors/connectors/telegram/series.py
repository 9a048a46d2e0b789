"""Finds the updates that are one message to their sender: an album, or a paste that Telegram has cut into parts."""

from collections.abc import Iterator

from msgspec.structs import replace

from fleetlog.actors.connectors.telegram.updates import TelegramMessage, TelegramUpdate, utf16_length

_LONGEST_MESSAGE = 4096
_SHORTEST_CUT = _LONGEST_MESSAGE // 2  # some clients cut at the last paragraph or word after this
_PASTE_GAP_S = 2


def series_of(updates: list[TelegramUpdate]) -> list[str | None]:
    """Return the name of each update's album or paste, or None for one that stands alone."""
    names: list[str | None] = []
    cut: dict[object, tuple[str, int]] = {}  # each sender's paste that may go on, and the time of its last part
    for message in (update.message for update in updates):
        if not message:
            names.append(None)
            continue
        sender = (message.chat.id, message.thread, message.author, message.forward_origin)
        name, date = cut.pop(sender, (None, 0))
        if not message.text or message.date - date > _PASTE_GAP_S:
            name = None
        if utf16_length(message.text) >= _SHORTEST_CUT:
            name = name or f"{message.chat.id}/paste/{message.message_id}"
            cut[sender] = name, message.date
        names.append(f"{message.chat.id}/{message.media_group_id}" if message.media_group_id else name)
    return names


def with_paste_joined(messages: list[TelegramMessage]) -> list[TelegramMessage]:
    """Return a paste as the one message that it was. An album stays as it is."""
    if len(messages) == 1 or messages[0].media_group_id:
        return messages
    return [replace(messages[0], text="".join(_pieces(messages)), entities=())]


def _pieces(messages: list[TelegramMessage]) -> Iterator[str]:
    for message in messages[:-1]:
        yield message.full_text
        if _LONGEST_MESSAGE not in (len(message.text), utf16_length(message.text)):
            yield "\n"  # it was cut at white space, which Telegram drops
    yield messages[-1].full_text
