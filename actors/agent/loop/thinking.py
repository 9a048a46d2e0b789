"""Takes out the reasoning that some models write at the start of their text, between `<think>` tags."""

from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkingFilter:
    """A filter for one streamed text. A tag further into the text is left, since it may be an example."""

    def __init__(self) -> None:
        self._place: Literal["start", "thinking", "after", "answer"] = "start"
        self._held = ""  # what may be the first part of a tag

    def feed(self, piece: str) -> str:
        """Take the next piece, and return what can be shown by now."""
        text = self._held + piece
        self._held = ""
        if self._place == "start":
            if text.lstrip().startswith(_OPEN):
                self._place = "thinking"
            elif _OPEN.startswith(text.lstrip()):
                self._held = text
                return ""
            else:
                self._place = "answer"
                return text.lstrip("\n")
        if self._place == "thinking":
            thought, closed, text = text.partition(_CLOSE)
            if not closed:
                self._held = thought[-len(_CLOSE) :]
                return ""
            self._place = "after"
        if self._place == "after" and (text := text.lstrip()):
            self._place = "answer"
        return text

    def flush(self) -> str:
        """Return what was held back and, now that the text has ended, is no tag."""
        return self._held.lstrip() if self._place == "start" else ""


def without_thinking(text: str) -> str:
    """Return a whole text as it was shown while it streamed."""
    shown = ThinkingFilter()
    return shown.feed(text) + shown.flush()
