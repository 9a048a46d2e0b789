"""Free text, which events point to and never contain."""

import re
from typing import Self

from msgspec import Struct

MAX_ATTACHED_BYTES = 50 * 10**6


class Text:
    """A row of the log's `texts` table or, before its append, the bytes that will become one.

    A stored text is written `ID:SIZE:DIGEST`. The digest is salted, so it says nothing once the row is erased.
    """

    __slots__ = ("body", "ref")

    def __init__(self, ref: str, body: bytes | None = None) -> None:
        self.ref = ref
        self.body = body

    @classmethod
    def of(cls, content: str | bytes) -> Self:
        return cls("", content.encode(errors="replace") if isinstance(content, str) else content)

    @property
    def id(self) -> int:
        return int(self.ref.partition(":")[0])

    @property
    def size(self) -> int:
        """The length in bytes."""
        return len(self.body) if self.body is not None else int(self.ref.split(":")[1])

    def __reduce__(self) -> tuple[type[Self], tuple[str, bytes | None]]:
        return type(self), (self.ref, self.body)  # several times faster than pickle's way with slots

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Text) and (self.ref, self.body) == (other.ref, other.body)

    def __hash__(self) -> int:
        return hash((self.ref, self.body))

    def __repr__(self) -> str:
        return f"Text({self.ref!r})" if self.body is None else f"Text.of({self.body!r})"


class Attachment(Struct, frozen=True):
    name: str  # safe as a file's name, in a prompt and in a header
    body: Text

    @classmethod
    def of(cls, name: str, body: bytes) -> Self:
        return cls(re.sub(r"[^\w.-]+", "_", name)[-60:].lstrip(".-") or "file", Text.of(body))
