"""The text that a run's model streams: the position of each delta, and what is left of it if the run is cut off."""

from fleetlog.events.live import TextDelta, TextDeltaPosition
from fleetlog.events.log.masking import SecretMasker


class StreamedText:
    """The latest block of text of one run."""

    def __init__(self) -> None:
        self.is_unfinished = False  # it has come only as deltas, and no step has it yet
        self._pieces: list[str] = []
        self._block = -1
        self._position = TextDeltaPosition(0, 0)

    def add(self, delta: TextDelta) -> TextDeltaPosition:
        """Take in a delta, and return the position by which the relay puts it in order."""
        if delta.block == self._block:
            self._position = TextDeltaPosition(self._position.series, self._position.number + 1)
        else:
            self._position = TextDeltaPosition(self._position.series + 1, 0)
        if delta.block != self._block or not self.is_unfinished:
            self._pieces = []
        self._pieces.append(delta.text)
        self._block = delta.block
        self.is_unfinished = True
        return self._position

    def finish(self, whole: str) -> None:
        """Take in a whole block, in place of its deltas."""
        self._pieces = [whole]
        self.is_unfinished = False

    def latest(self) -> str:
        """Return the block's text. A word that was cut off is dropped, since half of a secret is not masked."""
        text = "".join(self._pieces)
        if self.is_unfinished:
            text = SecretMasker().mask_chunk(text)[0]
            text = text if text[-1:].isspace() else "".join(text.rsplit(maxsplit=1)[:-1])
        return text.strip()
