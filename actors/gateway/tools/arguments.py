"""Arguments that several tools take."""

from typing import Annotated

from msgspec import Meta

Count = Annotated[int, Meta(ge=1, le=500)]
Search = Annotated[str, Meta(description='Words, "a phrase", prefix*, AND, OR, NOT.')]
Time = Annotated[str, Meta(description="ISO, or such as in 2 hours or tomorrow at 9am, in the fleet's time zone.")]
Tags = tuple[str, ...] | str


def split_tags(tags: Tags | None) -> tuple[str, ...]:
    """Return tags as a tuple, whether they came as a list or as a text with commas."""
    return tuple(filter(str.strip, tags.split(","))) if isinstance(tags, str) else tags or ()
